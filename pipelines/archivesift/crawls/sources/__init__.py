"""Readers for directories, WARC, ARC, WACZ, zip and tar, on disk or in object storage."""
