"""Catalogue records, and the exports that deliver them to a repository."""
