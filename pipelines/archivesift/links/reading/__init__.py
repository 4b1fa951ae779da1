"""Finds the links and their cited dates in lists, sheets and documents."""
