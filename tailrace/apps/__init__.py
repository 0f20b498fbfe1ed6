"""For each design, the files that it reads and writes, and its commands `run`, `plan` and `explore`."""
