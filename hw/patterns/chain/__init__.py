"""What the pair engines and the Fourier engine share.

Each has a systolic chain of lanes, past which records stream from on-chip memory. `commands` fill the
memories, store a schedule and start it; the replies are sums. `engine` is the interface of one, `core` the
hardware around its chain, and `jobs` the work that a host plans for it.
"""
