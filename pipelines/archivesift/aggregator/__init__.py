"""The Memento aggregator: it routes lookups with a model, rate-limits them and records the results."""
