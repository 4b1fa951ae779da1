"""Predicts which archives hold a URI, and selects the ones to ask."""
