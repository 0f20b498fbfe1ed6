"""The pair engines and the Fourier engine inside a program.

The `engines` form a `block`. Each follows a `script` of commands in device memory, through its own `dma`.
"""
