"""The command line. A command imports its stage lazily, so that `--help` stays fast."""
