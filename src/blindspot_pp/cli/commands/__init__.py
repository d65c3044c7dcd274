"""One module per command, named after it, with a Typer function called `command`.

A module imports the library inside `command`, so that `--help` stays instant.
"""
