"""The host side of `spgemm`."""
