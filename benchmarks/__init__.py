"""The measurements behind the figures in docs/. Each module's `main` prints Markdown."""
