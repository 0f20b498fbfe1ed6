"""NumPy, SciPy and mpmath references. They share no code with the hardware that they judge."""
