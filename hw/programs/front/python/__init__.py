"""The Python language: expressions, statements, calls and control flow."""
