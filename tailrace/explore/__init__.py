"""Error against area, over number formats."""
