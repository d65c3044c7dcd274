"""Lists and mappings with one group of labels per item."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from blindspot_pp.labels.encoding import (
    Coded,
    encode_answers,
    encode_ids,
)
from blindspot_pp.labels.layouts.rows import Classes, Rows, distinct_ids
from blindspot_pp.notices import listing


def grouped_rows(items: pd.Index, groups: list[Any], classes: Classes) -> Rows:
    """Rows from one group per item: a sequence of pooled labels, or {annotator: label}."""
    kinds = {type(group): group for group in groups}
    for group in kinds.values():
        if not is_list_like(group, allow_sets=False):
            raise TypeError(
                f"each item needs a list of labels or a mapping from annotator to label; got "
                f"{listing([group])}. For one label per item, wrap each in a list"
            )
    named = any(issubclass(kind, Mapping) for kind in kinds)
    if named and not all(isinstance(group, Mapping) or not len(group) for group in groups):
        raise TypeError(
            "some items map annotators to labels and others only list labels; use one form for all"
        )
    sizes = np.fromiter(map(len, groups), dtype=np.int64, count=len(groups))
    item = Coded(np.repeat(np.arange(len(groups), dtype=np.int32), sizes), distinct_ids(items))
    labels = (
        _flatten(group.values() for group in groups if len(group)) if named else _flatten(groups)
    )
    annotator = encode_ids(_flatten(groups), "annotator") if named else None
    return Rows(item, annotator, encode_answers(labels, classes), ordered=classes is not None)


def _flatten(groups: Iterable[Iterable[Any]]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(groups), dtype=object)
