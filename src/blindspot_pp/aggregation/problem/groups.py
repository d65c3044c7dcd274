"""Reads which group, such as a system, each item belongs to."""

from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.aggregation.problem.known import as_series, once_each
from blindspot_pp.labels.encoding import Coded, encode
from blindspot_pp.notices import listing, warn


def item_groups(by: Any, items: pd.Index) -> Coded:
    """Per item the position of its group, or -1 with a warning if it has none."""
    by = as_series(by)
    if isinstance(by, str) and items.nlevels > 1 and by in items.names:
        by = pd.Series(items.get_level_values(by), items)
    if not isinstance(by, pd.Series):
        raise TypeError(
            f"by must be a mapping or a Series from item to group, not a {type(by).__name__}; from "
            'a table, take table.set_index("item")["system"]'
        )
    first, disputed = once_each(by.dropna())
    if len(disputed):
        raise ValueError(
            f"by gives more than one group to {listing(disputed, 3)}; if the systems answered the "
            "same prompts, an item is a prompt and a system together"
        )
    position = first.index.get_indexer(items)
    found = position >= 0
    if not found.all():
        problem = f"by gives no group to {np.sum(~found):,} of the {len(items):,} items"
        problem += f" ({listing(items[~found], 3)})"
        if not found.any():
            raise ValueError(
                f"{problem}; check that its ids ({listing(by.index, 3)}) have the same type and "
                "spelling"
            )
        warn(f"{problem}, which are left out")
    codes, groups = encode(first.iloc[position[found]])
    group = np.full(len(items), -1)
    group[found] = codes
    return Coded(group, groups.set_names("group"))
