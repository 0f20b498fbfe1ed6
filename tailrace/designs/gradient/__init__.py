"""The gradient of a field on each triangle of a mesh, whose nodes pass through a sliding window.

The problem and the window are those of Lenormand, Goubier, Cudennec and Charles, "Data management model to
program irregular compute kernels on FPGA: application to heterogeneous distributed system".
"""
