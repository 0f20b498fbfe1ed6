"""Turn a NumPy formula into portable, fully pipelined Verilog in any number format."""
