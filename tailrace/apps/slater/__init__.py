"""The files and the commands of the design `slater`."""
