"""The entry points of archivesift: Prefect flows and the command line."""
