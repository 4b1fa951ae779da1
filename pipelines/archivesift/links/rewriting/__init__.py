"""Writes copies of documents, with a memento added to each link."""
