"""A store of chunks, and the port through which a kernel reads and writes it for itself."""
