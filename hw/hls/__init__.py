"""Trace a Python function, optimise its graph, and lower it onto cores."""
