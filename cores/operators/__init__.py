"""Floating-point operators, as plain functions from words to words.

A *correctly rounded* operator gives the nearest value of the format, ties to even. A *faithful* one
gives one of the two values around the exact result. The faithful ones all compute an approximation
within `faithful_error` of the exact result and round that; their comments share out this error.
"""
