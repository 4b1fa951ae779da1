"""Link checking: looks up one URI or a file of URIs with the server's router, cache and rate limits."""
