"""Programs, kernels and designs on a card of AMD's Vitis."""
