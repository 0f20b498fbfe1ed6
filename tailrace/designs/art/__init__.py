"""The diffuse radiation field on a mesh, by parallel rays through an array of processing elements.

The method and the array are those of Kobayashi et al., "GPU–FPGA-accelerated Radiative Transfer Simulation
with Inter-FPGA Communication".
"""
