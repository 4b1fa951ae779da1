"""Runs the `archivesift` command as `python -m archivesift_flows`."""

from archivesift_flows.cli.app import main

if __name__ == "__main__":
    main()
