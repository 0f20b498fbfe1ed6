"""The host's side of the design `jacobi`."""
