"""One self-contained page about compiled hardware."""
