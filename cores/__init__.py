"""Number formats, the word graph with its scheduler, and arithmetic operators."""
