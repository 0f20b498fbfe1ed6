"""The halo router: a DMA engine that copies blocks of memory to the same addresses of a device's neighbours.

`coprocessor` has its calls and their cost, and `core` the hardware.
"""
