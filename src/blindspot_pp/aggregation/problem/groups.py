"""Reads which group, such as a system, each item belongs to."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.labels.encoding import Coded, encode, index_of
from blindspot_pp.notices import listing, warn


def item_groups(by: Any, items: pd.Index) -> Coded:
    """Per item the position of its group, or -1 with a warning if it has none."""
    if isinstance(by, Mapping):
        by = pd.Series(list(by.values()), index=index_of(by))
    elif isinstance(by, str) and items.nlevels > 1 and by in items.names:
        by = pd.Series(items.get_level_values(by), items)
    if not isinstance(by, pd.Series):
        raise TypeError(
            f"by must be a mapping or a Series from item to group, not a {type(by).__name__}; from "
            'a table, take table.set_index("item")["system"]'
        )
    by = by.dropna()
    is_first = ~by.index.duplicated()
    first = by[is_first]
    if not is_first.all():
        disputed = first.to_numpy()[first.index.get_indexer(by.index)] != by.to_numpy()
        if disputed.any():
            raise ValueError(
                f"by gives more than one group to {listing(by.index[disputed].unique(), 3)}; if "
                "the systems answered the same prompts, an item is a prompt and a system together"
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
