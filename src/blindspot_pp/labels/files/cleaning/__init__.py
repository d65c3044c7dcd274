"""From cells to codes, and from the rows of several files to the votes that count."""
