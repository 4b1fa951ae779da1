"""Loads PDFs from crawls and directories: scanning, text extraction, link matching and deduplication."""
