"""One host program a design: read the input, drive the device, write the results."""
