"""Krippendorff's alpha."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from blindspot_pp.labels.inputs import as_labels
from blindspot_pp.labels.merging import counts_of
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import listing

Level = Literal["nominal", "ordinal", "interval"]


def krippendorff_alpha(
    labels: Any, level: Level = "nominal", *, classes: Iterable[Hashable] | None = None
) -> float:
    """How far annotators agree beyond chance: 1 is always, and 0 is no more than by chance.

    `labels` is anything that `aggregate` takes. With `level="ordinal"` the order of the classes
    counts, and with `"interval"` their numeric values. An annotator's repeats on one item share
    one voice. It is NaN if no item has two annotators, or if their labels are all the same.
    """
    data = as_labels(labels, classes)
    if data.choices:
        raise ValueError("for several choices per answer, pass each of labels.choices in turn")
    if level == "ordinal" and not data.has_order:
        raise ValueError(
            f"the ordinal level needs an order, and the classes ({listing(data.classes)}) are only "
            "sorted by letter; declare it with classes=, or with an ordered Categorical"
        )
    coincidences = _coincidences(data)
    totals = coincidences.sum(axis=0)
    distance = _distances(level, data.classes, totals)
    by_chance = totals @ distance @ totals
    if not by_chance > 0:
        return np.nan
    return float(1 - (totals.sum() - 1) * np.sum(coincidences * distance) / by_chance)


def _coincidences(data: Labels) -> np.ndarray:
    """(class, class): pairs of labels on one item, weighted so that each voice counts once."""
    n_classes, label = len(data.classes), data.label
    share = counts_of(data).astype(float)
    voices = data.per_item
    repeated = None
    if not data.pooled:
        annotator = data.annotator
        opens_voice = np.ones(len(label) + 1, dtype=bool)
        opens_voice[1:-1] = annotator[1:] != annotator[:-1]
        opens_voice[data.offsets] = True
        if data.count is not None or not opens_voice.all():
            repeated = np.flatnonzero(opens_voice)
            share /= np.repeat(np.add.reduceat(share, repeated[:-1]), np.diff(repeated))
            voices = np.diff(np.searchsorted(repeated, data.offsets))
    weight = (
        (voices > 1) / np.maximum(voices - 1, 1) * (1 if data.weights is None else data.weights)
    )
    weighted = share * np.repeat(weight, np.diff(data.offsets))

    def pairs_within(edges: np.ndarray) -> np.ndarray:
        shape = len(edges) - 1, n_classes
        plain, scaled = (sparse.csr_array((v, label, edges), shape) for v in (share, weighted))
        return (plain.T @ scaled).toarray()

    own = (
        np.diag(np.bincount(label, weighted, n_classes))
        if repeated is None
        else pairs_within(repeated)
    )
    return pairs_within(data.offsets) - own


def _distances(level: str, classes: pd.Index, totals: np.ndarray) -> np.ndarray:
    if level == "nominal":
        return 1 - np.eye(len(classes))
    if level == "ordinal":
        place = np.cumsum(totals) - totals / 2
    elif level != "interval":
        raise ValueError(f"level must be 'nominal', 'ordinal' or 'interval'; got {level!r}")
    elif pd.api.types.is_numeric_dtype(classes):
        place = classes.to_numpy(dtype=float)
    else:
        raise ValueError(
            f"the interval level needs numbers as classes, not {listing(classes)}; "
            "declare their order with classes= and use level='ordinal'"
        )
    return np.subtract.outer(place, place) ** 2
