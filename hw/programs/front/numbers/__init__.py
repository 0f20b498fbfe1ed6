"""Operations on scalars: conversions, NumPy's ufuncs, and Python's own arithmetic."""
