"""The order of stages in each pipeline and refresh. Flows run them as tasks, and commands inline."""
