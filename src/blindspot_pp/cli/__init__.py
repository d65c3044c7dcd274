"""The `blindspot-pp` command: argument parsing and printing only."""

from blindspot_pp.cli.app import main

__all__ = ["main"]
