"""Two-electron Slater integrals, by two cumulative Simpson sweeps and an outer sum.

`direct` has the architectures of Gillan, Steinke, Bock, Borchert, Spence and Scott, "Comparing the
implementation of two-dimensional numerical quadrature on GPU, FPGA and ClearSpeed systems to study electron
scattering by atoms". `factored` sweeps each inner integral once, for all the tuples that share it.
"""
