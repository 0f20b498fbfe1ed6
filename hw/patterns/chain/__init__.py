"""What the pair engines and the Fourier engine share.

Each has a systolic chain of lanes, past which records stream from on-chip memory. The host fills the
memories and stores a schedule by `commands`, starts it, and gets sums back. `engine` is what a host or a
forecast needs to know of one, and `core` is the hardware around the chain.
"""
