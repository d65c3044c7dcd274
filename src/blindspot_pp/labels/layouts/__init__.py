"""Reduces each layout of labels in memory to coded rows of item, annotator and label."""

from blindspot_pp.labels.layouts.long import long_rows, refuse_unsigned
from blindspot_pp.labels.layouts.nested import grouped_rows
from blindspot_pp.labels.layouts.rows import Rows, choice_rows
from blindspot_pp.labels.layouts.wide import count_rows, wide_rows

__all__ = [
    "Rows",
    "choice_rows",
    "count_rows",
    "grouped_rows",
    "long_rows",
    "refuse_unsigned",
    "wide_rows",
]
