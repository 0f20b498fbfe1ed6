"""Jacobi's iteration for Laplace's equation, as a program on the stencil coprocessor.

The kernel and `paper` are those of Alt, Kenter and Plessl, "Evaluating oneAPI I/O Pipes in a Case Study of
Scaling a SYCL Jacobi Solver to multiple FPGAs". The other presets chain time steps.
"""
