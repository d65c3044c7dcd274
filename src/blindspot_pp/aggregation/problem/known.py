"""Reads known classes, such as gold labels, and matches them to the items."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.labels.encoding import class_codes, index_of
from blindspot_pp.notices import listing, warn


def known_classes(truth: Any, items: pd.Index, classes: pd.Index, what: str) -> np.ndarray:
    """Per item, the position of the class that the mapping `truth` gives it, or -1."""
    codes = coded_truth(truth, classes, what)
    known, found = match_items(codes, items)
    require_found(codes.index, found, items, what)
    return known


def coded_truth(truth: Any, classes: pd.Index, what: str) -> pd.Series:
    """The position of each known class, by item id."""
    truth = as_series(truth)
    if not isinstance(truth, pd.Series):
        raise TypeError(
            f"{what} must be a mapping or a Series from item to class, not a {type(truth).__name__}"
        )
    truth = truth.dropna()
    value, distinct = pd.factorize(truth)
    codes = pd.Series(class_codes(classes, distinct.tolist(), f"{what} class")[value], truth.index)
    first, disputed = once_each(codes)
    if len(disputed):
        raise ValueError(f"{what} gives more than one class to {listing(disputed)}; keep one")
    return first


def as_series(values: Any) -> Any:
    """A mapping as a Series, with its keys and values unchanged. Anything else stays as it is."""
    if not isinstance(values, Mapping):
        return values
    return pd.Series(list(values.values()), index_of(values), dtype=object)


def once_each(values: pd.Series) -> tuple[pd.Series, pd.Index]:
    """The first value of each id, and the ids that also have another."""
    first = values[~values.index.duplicated()]
    differs = first.to_numpy()[first.index.get_indexer(values.index)] != values.to_numpy()
    return first, values.index[differs].unique()


def match_items(codes: pd.Series, items: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """Per item its code or -1, and per code whether its item is there."""
    position = items.get_indexer(codes.index)
    found = position >= 0
    known = np.full(len(items), -1, dtype=np.int16)
    known[position[found]] = codes.to_numpy()[found]
    return known, found


def require_found(ids: pd.Index, found: np.ndarray, items: Any, what: str) -> None:
    """Warn about the `ids` that were not `found`, or refuse them if none was."""
    if found.all():
        return
    problem = (
        f"{np.count_nonzero(~found):,} of the {len(ids):,} items in {what} "
        f"({listing(ids[~found], 3)}) are not among the items ({listing(items, 3)})"
    )
    if not found.any():
        raise ValueError(f"{problem}; check that the ids have the same type and spelling")
    warn(f"{problem}, and are not used")
