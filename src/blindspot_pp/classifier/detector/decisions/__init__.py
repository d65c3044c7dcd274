"""When to ask, and how often a mistake then gets through."""
