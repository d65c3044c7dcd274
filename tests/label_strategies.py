"""Hypothesis strategies for small tables of labels."""

import pandas as pd
from hypothesis import strategies as st


def long_tables(n_classes=3, n_items=8, n_annotators=4, max_size=40):
    row = st.tuples(*(st.integers(0, n - 1) for n in (n_items, n_annotators, n_classes)))
    return st.lists(row, min_size=1, max_size=max_size).map(
        lambda rows: pd.DataFrame(rows, columns=["item", "annotator", "label"])
    )
