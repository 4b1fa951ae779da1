"""Looks up one URI: selects archives, queries them, and caches and records the results."""
