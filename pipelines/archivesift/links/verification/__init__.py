"""Checks that a capture shows the cited page, and searches the archives for one that does."""
