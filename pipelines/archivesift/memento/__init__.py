"""The Memento protocol: URIs, TimeMaps, the archive list and a rate-limited client."""
