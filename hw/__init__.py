"""Hardware built on the cores: the compiler, patterns, stream fabric and designs."""
