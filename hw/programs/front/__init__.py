"""The front end: an interpreter of a function's syntax tree, which leaves a routine behind.

What is known at compile time is an ordinary Python object, and Python evaluates it. What is known only at run
time is one of `objects`, and each operation on it adds statements to the `builder`.
"""
