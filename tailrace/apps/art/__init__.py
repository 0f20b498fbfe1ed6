"""The host program of the design `art`."""
