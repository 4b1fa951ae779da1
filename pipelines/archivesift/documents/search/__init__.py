"""Full-text search, and ranking by a collecting policy."""
