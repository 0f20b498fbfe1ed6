"""What goes around a design's AXI ports: for a board with a serial line, and for an accelerator card."""
