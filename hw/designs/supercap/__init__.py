"""The Ewald-sum accelerator for electrode charges."""
