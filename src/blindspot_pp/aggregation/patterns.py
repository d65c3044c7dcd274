"""Collapses items with the same labels into weighted patterns, in one canonical order."""

from typing import NamedTuple

import numpy as np

from blindspot_pp.labels.encoding import encode, sort_order
from blindspot_pp.labels.table import Labels

_KEY_BITS = 62


class Patterns(NamedTuple):
    """The labelled items as the kernel sees them, those with the most entries first."""

    start: np.ndarray  # per pattern, its first entry in `cell` and `count`
    size: np.ndarray  # per pattern, how many entries it has
    weight: np.ndarray  # per pattern, how many items it stands for
    gold: np.ndarray  # per pattern, its known class or -1
    cell: np.ndarray
    count: np.ndarray | None  # type: ignore[assignment]
    of_item: np.ndarray  # per item, its pattern, or -1 if it has no label

    def within(self, span: slice) -> "Patterns":
        """Some of the patterns, with just their own entries, one pattern after another."""
        size = self.size[span]
        start = np.cumsum(size) - size
        entry = np.repeat(self.start[span] - start, size) + np.arange(size.sum())
        count = None if self.count is None else self.count[entry]
        own = np.arange(len(size))
        return Patterns(
            start, size, self.weight[span], self.gold[span], self.cell[entry], count, own
        )


def find_patterns(labels: Labels, gold: np.ndarray | None = None) -> Patterns:
    """The patterns of `labels`. `gold` holds each item's known class, or -1."""
    n_items = len(labels.items)
    size = np.diff(labels.offsets).astype(np.int32)
    gold = np.full(n_items, -1, dtype=np.int16) if gold is None else gold
    weight = np.ones(n_items, np.float32) if labels.weights is None else labels.weights
    items = np.flatnonzero(size)
    keys = _pattern_keys(labels, items, gold)
    if keys is not None:
        group, distinct = encode(keys)
        member = np.empty(len(distinct), dtype=np.intp)
        member[group] = items
        weight = np.bincount(group, weight[items])
    else:
        if not labels.items.is_monotonic_increasing:  # so that sums round the same in any order
            by_id = sort_order(labels.items)
            items = by_id[size[by_id] > 0]
        group, member, weight = np.arange(len(items)), items, weight[items]

    shortfall = size.max() - size[member]
    order = np.argsort(shortfall.astype(np.min_scalar_type(size.max())), kind="stable")
    rank = np.empty(len(order), dtype=np.int32)
    rank[order] = np.arange(len(order), dtype=np.int32)
    of_item = np.full(n_items, -1, dtype=np.int32)
    of_item[items] = rank[group]
    member = member[order]
    return Patterns(
        labels.offsets[member],
        size[member],
        weight[order],
        gold[member],
        labels.cell,
        labels.count,
        of_item,
    )


def _pattern_keys(labels: Labels, items: np.ndarray, gold: np.ndarray) -> np.ndarray | None:
    """One integer per item that spells out its count in every cell, if the counts fit in one.

    When they do not, there are so many possible patterns that few items would share one.
    """
    n_cells = len(labels.annotators) * len(labels.classes)
    if n_cells > _KEY_BITS:
        return None
    most = np.ones(n_cells, dtype=np.int32 if labels.count is None else labels.count.dtype)
    if labels.count is not None:
        np.maximum.at(most, labels.cell, labels.count)
    radix = np.hstack([len(labels.classes), most]).astype(np.int64) + 1
    if np.log2(radix).sum() > _KEY_BITS:
        return None
    digits = np.cumprod(radix)[:-1][labels.cell]
    if labels.count is not None:
        digits *= labels.count
    return np.add.reduceat(digits, labels.offsets[items]) + gold[items] + 1
