"""The gradient of a field on each triangle of a mesh, whose nodes pass through a window on the chip.

The problem is that of Lenormand, Goubier, Cudennec and Charles, "Data management model to program irregular
compute kernels on FPGA: application to heterogeneous distributed system".
"""
