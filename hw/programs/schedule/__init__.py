"""Give each operation of a program a cycle and an operator, for straight-line code and for loops."""
