"""Evaluates a classifier on held-out labels."""
