"""Whole NumPy functions as hardware: control flow, loop nests, and arrays in device memory."""
