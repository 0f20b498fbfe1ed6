"""Host program of `supercap`: electrode charges of a supercapacitor at constant potential."""
