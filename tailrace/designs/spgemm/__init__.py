"""The product of two sparse matrices, by Gustavson's rule: row i of C is the sum of a_ik times row k of B.

The problem and the store are those of Lenormand, Goubier, Cudennec and Charles, "Data management model to
program irregular compute kernels on FPGA: application to heterogeneous distributed system".
"""
