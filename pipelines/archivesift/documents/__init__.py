"""Classifies PDFs as in or out of a collection's scope."""
