"""The HTML report: one page with its style, script and data inside."""
