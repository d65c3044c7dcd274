"""From bytes to a `Sheet`: one module, and one library, per kind of file."""
