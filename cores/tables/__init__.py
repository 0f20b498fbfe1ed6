"""The one generator of function tables: piecewise polynomials to a stated error."""
