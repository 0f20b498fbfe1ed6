"""The electrostatics of a supercapacitor's electrodes, by Ewald sums and conjugate gradient.

`solver` is the algorithm. In `programs` it runs on the device, around `ewald_sum`, and `resident` has the
host functions for that. The other program computes a share of one product, and with it `shares` serves a
solver on the host. `electrodes` is what both ways have in common.

`published` has the kernels of Prouveur, Haefele, Kenter and Voss, "FPGA acceleration for HPC supercapacitor
simulations". `tabulated` computes the same in fixed point, with far less hardware a pair.
"""
