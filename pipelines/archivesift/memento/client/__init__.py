"""A rate-limited HTTP client for archives' TimeMaps, TimeGates, CDX APIs and mementos."""
