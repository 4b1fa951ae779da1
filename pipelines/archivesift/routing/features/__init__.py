"""Converts loaded lookups to a router's training data: URI features and outcomes."""
