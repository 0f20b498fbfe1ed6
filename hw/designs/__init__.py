"""The accelerators, one package each."""
