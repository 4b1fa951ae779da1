"""Fits, calibrates and publishes a collection's classifier, on demand or in a scheduled refresh."""
