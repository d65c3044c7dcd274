"""From a plain `Sheet` to `Responses`: long, wide and grouped tables, and matrices."""
