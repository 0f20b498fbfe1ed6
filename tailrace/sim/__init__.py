"""Run generated Verilog in a simulator."""
