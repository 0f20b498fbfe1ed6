"""Bitstreams for boards, and host programs on a board behind a serial port or on Ethernet."""
