"""Joins a new batch of labels to the earlier ones."""

from dataclasses import replace

import numpy as np
import pandas as pd

from blindspot_pp.labels.encoding import Coded, in_order
from blindspot_pp.labels.layouts import Rows
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import listing, warn


def combine(old: Labels, new: Labels) -> Labels:
    """Both sets of labels, which have the same classes. Ids are matched by value.

    New items come after the old ones, unless both are sorted: then so is the whole.
    """
    if new.pooled and not old.pooled:
        raise ValueError(
            "the earlier labels name their annotators and the new ones do not; add the annotators, "
            "or aggregate all labels anew with pooled=True"
        )
    are_sorted = old.items.is_monotonic_increasing and new.items.is_monotonic_increasing
    items, old_item, new_item = _union(old.items, new.items, "item", sort=are_sorted)
    annotators, old_annotator, new_annotator = _union(
        old.annotators, new.annotators, "annotator", sort=True
    )
    item = np.concatenate([old_item[old.item], new_item[new.item]])
    annotator = np.concatenate([old_annotator[old.annotator], new_annotator[new.annotator]])
    is_shared = np.bincount(np.append(old_item, new_item)) > 1
    if is_shared.any() and not old.pooled:
        _warn_if_resent(item, annotator, is_shared[item], len(old.cell))

    weights = None
    if old.weights is not None or new.weights is not None:
        weights = np.ones(len(items), dtype=np.int64)
        for part, position in ((old, old_item), (new, new_item)):
            weights[position] *= 1 if part.weights is None else part.weights
        if (clash := is_shared & (weights != 1)).any():
            raise ValueError(
                f"the rows {listing(items[clash])} stand for several items each and are in both "
                "sets of labels; give the new rows ids of their own"
            )
    label = Coded(np.concatenate([old.label, new.label]), old.classes)
    count = np.concatenate([counts_of(old), counts_of(new)])
    by = None if old.pooled else Coded(annotator, annotators)
    combined = Labels.from_rows(Rows(Coded(item, items), by, label, count, weights, old.ordered))
    return replace(combined, n_missing=old.n_missing + new.n_missing, notes=old.notes + new.notes)


def with_items(labels: Labels, ids: pd.Index) -> Labels:
    """`labels` with any further `ids` as items that have no label."""
    if ids.isin(labels.items).all():
        return labels
    items, position, _ = _union(labels.items, ids, "item", labels.items.is_monotonic_increasing)
    sizes, weights = np.zeros(len(items) + 1, np.int64), None
    sizes[position + 1] = np.diff(labels.offsets)
    if labels.weights is not None:
        weights = np.ones(len(items), labels.weights.dtype)
        weights[position] = labels.weights
    choices = {choice: with_items(part, ids) for choice, part in labels.choices.items()}
    return replace(labels, items=items, offsets=sizes.cumsum(), weights=weights, choices=choices)


def numbered_on(old: Labels, new: Labels) -> Labels:
    """`new`, whose rows had no ids, as further items after those of `old`."""
    if old.items.dtype.kind not in "iu":
        raise ValueError(
            f"the earlier items have ids ({listing(old.items, 3)}) and the new rows have none; "
            "pass a mapping or a table with item ids"
        )
    return replace(new, items=new.items + int(old.items.max()) + 1)


def pooled(labels: Labels) -> Labels:
    """The same labels as one source."""
    if labels.pooled:
        return labels
    item, label = Coded(labels.item, labels.items), Coded(labels.label, labels.classes)
    rows = Rows(item, None, label, counts_of(labels), labels.weights, labels.ordered)
    return replace(Labels.from_rows(rows), n_missing=labels.n_missing, notes=labels.notes)


def counts_of(labels: Labels) -> np.ndarray:
    """Per entry, how often it was given."""
    return np.ones(len(labels.cell), np.int32) if labels.count is None else labels.count


def _union(
    old: pd.Index, new: pd.Index, role: str, sort: bool
) -> tuple[pd.Index, np.ndarray, np.ndarray]:
    """All ids, and where the old and the new ones are among them."""
    if {old.inferred_type, new.inferred_type} == {"string", "integer"}:
        raise TypeError(
            f"the earlier {role} ids ({listing(old, 3)}) and the new ones ({listing(new, 3)}) have "
            "different types, so they would never match; convert the new ones"
        )
    new_position = old.get_indexer(new)
    is_fresh = new_position < 0
    ids = old.append(new[is_fresh].set_names(old.names)) if is_fresh.any() else old
    new_position[is_fresh] = np.arange(len(old), len(ids))
    union = Coded(np.arange(len(ids), dtype=np.int32), ids)
    rank, ids = in_order(union) if sort else union
    return ids, rank[: len(old)], rank[new_position]


def _warn_if_resent(
    item: np.ndarray, annotator: np.ndarray, on_shared_item: np.ndarray, n_old: int
) -> None:
    """Labels sent twice, or ids used again for other items, would otherwise pass as repeats."""
    pair = (item[on_shared_item].astype(np.int64) << 32) + annotator[on_shared_item]
    earlier, later = np.split(pair, [np.count_nonzero(on_shared_item[:n_old])])
    n_again = np.count_nonzero(pd.Index(later).isin(earlier))
    if 2 * n_again > min(n_old, len(item) - n_old):
        warn(
            f"{n_again:,} of the new labels are from annotators who had labelled those items "
            "before, and count as repeats; pass only new labels, and give new items new ids"
        )
