"""The host side of `gradient`."""
