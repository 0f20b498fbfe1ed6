"""The electrostatics of a supercapacitor's electrodes, by Ewald sums.

`published` is the accelerator of Prouveur, Haefele, Kenter and Voss, "FPGA acceleration for HPC
supercapacitor simulations". `tabulated` computes the same in fixed point, with far less hardware a pair.
"""
