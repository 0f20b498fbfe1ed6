"""The device around a program's engine: its memory system, its registers, and its AXI ports."""
