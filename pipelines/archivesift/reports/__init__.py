"""Reports: text, tables and charts that read the same in a terminal, in Prefect and in a browser."""
