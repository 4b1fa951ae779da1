"""Extracts text, metadata and layout from the bytes of a PDF."""
