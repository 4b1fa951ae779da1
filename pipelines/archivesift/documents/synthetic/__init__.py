"""Synthetic PDFs for the demo and tests. They are valid files, but support no claim of accuracy."""
