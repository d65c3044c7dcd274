"""Reads whatever a user passes as `labels`."""

import os
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.labels import columns, files
from blindspot_pp.labels.encoding import MAX_CLASSES, encode_labels, index_of
from blindspot_pp.labels.layouts import grouped_rows
from blindspot_pp.labels.table import Labels, Questions
from blindspot_pp.notices import listing


def as_labels(labels: Any, classes: Iterable[Hashable] | None = None) -> Labels:
    """`labels` in any accepted form, as `Labels` whose values can be classes."""
    data = as_answers(labels, classes)
    if len(data.classes) > MAX_CLASSES:
        encode_labels(data.classes.to_series())  # refuses them
    return data


def as_answers(labels: Any, classes: Iterable[Hashable] | None = None) -> Labels:
    """`as_labels`, with no limit on how many different numbers there are."""
    if isinstance(labels, Labels):
        return labels if classes is None else labels.with_classes(classes)
    if isinstance(labels, Questions):
        raise TypeError(
            f"these labels answer several questions ({listing(labels)}); pass one of them, as in "
            f"labels[{next(iter(labels))!r}]"
        )
    if isinstance(labels, str | os.PathLike):
        raise TypeError(f"to read the file {str(labels)!r}, call read_labels(path) first")
    if isinstance(labels, Mapping):
        _refuse_columns(labels)
        items, groups = index_of(labels), list(labels.values())
    elif isinstance(labels, pd.Series):
        items, groups = labels.index, labels.tolist()
    elif isinstance(labels, list | tuple):
        if labels and isinstance(labels[0], Mapping):
            _refuse_columns(labels[0])
        items, groups = pd.RangeIndex(len(labels)), list(labels)
    elif hasattr(labels, "ndim") and not hasattr(labels, "columns"):
        return Labels.from_wide(np.asanyarray(labels), classes=classes)
    elif columns.platform_of(columns.column_names(labels)):
        return files.read_labels(labels, classes=None if classes is None else list(classes))
    else:
        return Labels.from_long(labels, classes=classes)
    return Labels.from_rows(grouped_rows(items, groups, classes))


def _refuse_columns(mapping: Mapping[Hashable, Any]) -> None:
    """A long table held in plain containers would otherwise be misread without a sign."""
    if len(mapping) > 100:
        return
    names = {columns.plain_name(key) for key in mapping}
    if all(names.intersection(columns.USUAL_NAMES[role][0]) for role in ("item", "label")):
        raise TypeError(
            "the keys look like the columns of a long table; pass pandas.DataFrame(labels) instead"
        )
