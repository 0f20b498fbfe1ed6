"""Point sources, by the octree method of ARGOT."""
