"""Collapses items with the same labels into weighted patterns, in one canonical order."""

from typing import NamedTuple

import numpy as np

from blindspot_pp.aggregation.engine.kernel import IMPOSSIBLE
from blindspot_pp.labels.encoding import encode, sort_order
from blindspot_pp.labels.table import Labels

_KEY_BITS = 62


class ItemPriors(NamedTuple):
    """Log priors that single items have, on top of the class shares."""

    row: np.ndarray  # per item or pattern, its row of `table`, or -1 if it has none
    table: np.ndarray  # (row, class)

    @classmethod
    def certain(cls, known: np.ndarray, n_classes: int) -> "ItemPriors":
        """For items whose class is `known`, or else -1."""
        return cls(known, np.float32(IMPOSSIBLE) * (1 - np.eye(n_classes, dtype=np.float32)))

    def padded(self) -> np.ndarray:
        """The table with rows of zeros after it, for -1 and so that its shape seldom changes."""
        n_rows = 1 << len(self.table).bit_length()
        return np.pad(self.table, [(0, n_rows - len(self.table)), (0, 0)]).astype(np.float32)


class Patterns(NamedTuple):
    """The labelled items as the kernel sees them, those with the most entries first."""

    start: np.ndarray  # per pattern, its first entry in `cell` and `count`
    size: np.ndarray  # per pattern, how many entries it has
    weight: np.ndarray  # per pattern, how many items it stands for
    priors: ItemPriors | None
    cell: np.ndarray
    count: np.ndarray | None  # type: ignore[assignment]
    of_item: np.ndarray  # per item, its pattern, or -1 if it has no label

    def within(self, span: slice | np.ndarray) -> "Patterns":
        """Some of the patterns, with just their own entries, one pattern after another."""
        size = self.size[span]
        start = np.cumsum(size) - size
        entry = np.repeat(self.start[span] - start, size) + np.arange(size.sum())
        count = None if self.count is None else self.count[entry]
        own = np.arange(len(size))
        priors = _priors_of(self.priors, span)
        return Patterns(start, size, self.weight[span], priors, self.cell[entry], count, own)

    def one_by_one(self) -> "Patterns":
        """Each item as a pattern of its own."""
        each = np.repeat(np.arange(len(self.size)), self.weight.astype(np.intp))
        return self._replace(
            start=self.start[each],
            size=self.size[each],
            weight=np.ones(len(each)),
            priors=_priors_of(self.priors, each),
        )


def find_patterns(labels: Labels, priors: ItemPriors | None = None) -> Patterns:
    """The patterns of `labels`. Only items with the same prior share one."""
    n_items = len(labels.items)
    size = np.diff(labels.offsets).astype(np.int32)
    weight = np.ones(n_items, np.float32) if labels.weights is None else labels.weights
    items = np.flatnonzero(size)
    keys = _pattern_keys(labels, items, priors)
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
        _priors_of(priors, member),
        labels.cell,
        labels.count,
        of_item,
    )


def _priors_of(priors: ItemPriors | None, chosen: slice | np.ndarray) -> ItemPriors | None:
    return priors and ItemPriors(priors.row[chosen], priors.table)


def _pattern_keys(
    labels: Labels, items: np.ndarray, priors: ItemPriors | None
) -> np.ndarray | None:
    """One integer per item that spells out its count in every cell, if the counts fit in one.

    When they do not, there are so many possible patterns that few items would share one.
    """
    n_cells = len(labels.annotators) * len(labels.classes)
    if n_cells > _KEY_BITS:
        return None
    most = np.ones(n_cells, dtype=np.int32 if labels.count is None else labels.count.dtype)
    if labels.count is not None:
        np.maximum.at(most, labels.cell, labels.count)
    radix = np.hstack([len(priors.table) if priors else 0, most]).astype(np.int64) + 1
    if np.log2(radix).sum() > _KEY_BITS:
        return None
    digits = np.cumprod(radix)[:-1][labels.cell]
    if labels.count is not None:
        digits *= labels.count
    keys = np.add.reduceat(digits, labels.offsets[items])
    return keys + priors.row[items] + 1 if priors else keys
