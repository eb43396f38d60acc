"""One module a command, each with a `run` function that imports what it needs, so that `--help` stays quick."""
