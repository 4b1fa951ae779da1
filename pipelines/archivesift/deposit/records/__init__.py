"""Catalogue records: read from each PDF's pages, links and metadata, and corrected by people."""
