"""`Labels`: who gave which label to which item, encoded once for every method."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.labels import layouts
from blindspot_pp.labels.encoding import Coded, class_codes, declared_classes
from blindspot_pp.labels.layouts import Rows
from blindspot_pp.notices import counted

POOLED = "pooled"  # the id of the one source of pooled labels
NO_LABELS = "there are no labels: the input is empty, or every label is missing"


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """A sparse table of labels. Build one with `from_long`, `from_wide` or `from_counts`.

    An *entry* is one distinct (item, annotator, label). Entries are sorted in that order, so the
    order of the input's rows and columns leaves no trace.
    """

    items: pd.Index
    """Item ids, in the order that results list them."""
    annotators: pd.Index
    """Annotator ids, sorted. Pooled labels have the one annotator "pooled"."""
    classes: pd.Index
    """The classes: sorted, or in the order they were declared."""
    offsets: np.ndarray
    """Item `i` owns the entries from `offsets[i]` up to `offsets[i + 1]`."""
    cell: np.ndarray
    """Per entry, `annotator * len(classes) + label`."""
    count: np.ndarray | None = None
    """Per entry, how often it was given. None when nothing repeats."""
    weights: np.ndarray | None = None
    """Per item, how many items it stands for. None when each stands for itself."""
    pooled: bool = False
    """Whether the annotators are unknown, so that all labels count as one source."""
    n_missing: int = 0
    """Rows of a long table whose label was missing."""
    choices: Mapping[Hashable, "Labels"] = field(default_factory=dict)
    """For several choices per answer, each class's yes/no labels. Otherwise empty."""
    notes: tuple[str, ...] = ()
    """What a reader left out or merged on the way."""

    @classmethod
    def from_long(
        cls,
        table: Any,
        item: Hashable | None = None,
        annotator: Hashable | None = None,
        label: Hashable | None = None,
        *,
        multi: bool = False,
        pooled: bool = False,
        classes: Iterable[Hashable] | None = None,
    ) -> "Labels":
        """Read a pandas, Polars or Arrow table with one row per label.

        Columns that are not named are found by their usual names. A table of only items and
        labels is pooled, as is any table with `pooled=True`. With `multi=True` a label cell may
        list several choices, and each class becomes a yes/no problem.
        """
        columns = layouts.long_table(table, item, annotator, label, pooled)
        if not multi:
            return cls.from_rows(layouts.long_rows(*columns, classes))
        picks, per_class = layouts.choice_rows(*columns, classes)
        choices = {choice: cls.from_rows(rows) for choice, rows in per_class}
        n_missing = next(iter(choices.values())).n_missing if choices else 0
        return replace(cls.from_rows(picks), choices=choices, n_missing=n_missing)

    @classmethod
    def from_wide(
        cls,
        table: Any,
        missing: Any = None,
        weights: Hashable | None = None,
        *,
        item: Hashable | None = None,
        classes: Iterable[Hashable] | None = None,
    ) -> "Labels":
        """Read a table or 2-D array with one row per item and one column per annotator.

        NaN and None are no label, as is `missing` (a value or a list of values). `weights` names
        the column that counts the items with that row's pattern. Ids come from the `item` column,
        a column with a usual name for items, or else the index.
        """
        rows = layouts.wide_rows(table, missing, weights, item, classes)
        return replace(cls.from_rows(rows), n_missing=0)

    @classmethod
    def from_counts(cls, table: Any, *, item: Hashable | None = None) -> "Labels":
        """Read pooled votes: one row per item, one column per class, a count in each cell."""
        return cls.from_rows(layouts.count_rows(table, item))

    @classmethod
    def from_rows(cls, rows: Rows, *, allow_empty: bool = False) -> "Labels":
        """Sort coded rows into entries. Every other constructor ends here."""
        annotators = pd.Index([POOLED]) if rows.annotator is None else rows.annotator.values
        n_classes = len(rows.label.values)
        n_cells = len(annotators) * n_classes
        if n_cells > np.iinfo(np.int32).max:
            raise ValueError(
                f"{len(annotators):,} annotators with {n_classes} classes are too many; "
                "is the annotator column really an id of the row?"
            )
        # One integer per row sorts several times faster than three columns do.
        cell_bits = n_cells.bit_length()
        fits_32 = len(rows.item.values) << cell_bits < 2**32
        key: Any = rows.item.codes.astype(np.uint32 if fits_32 else np.int64)
        key <<= cell_bits
        np.add(key, rows.label.codes, out=key, casting="unsafe")
        if rows.annotator is not None:
            first_cell = np.multiply(rows.annotator.codes, n_classes, dtype=np.int32)
            np.add(key, first_cell, out=key, casting="unsafe")
            del first_cell
        given = rows.label.codes >= 0
        n_missing = len(key) - int(np.count_nonzero(given))
        if n_missing == len(key) and not allow_empty:
            raise ValueError(NO_LABELS)
        if n_missing:
            key = key[given]
        key, count = _distinct(key, rows.times)
        item_starts = np.arange(len(rows.item.values) + 1, dtype=key.dtype) << cell_bits
        offsets = np.searchsorted(key, item_starts)
        key &= (1 << cell_bits) - 1
        return cls(
            items=rows.item.values.set_names("item") if rows.item.values.nlevels == 1
            else rows.item.values,
            annotators=annotators.set_names("annotator"),
            classes=rows.label.values.set_names("class"),
            offsets=offsets,
            cell=key.astype(np.int32),
            count=count,
            weights=rows.weights,
            pooled=rows.annotator is None,
            n_missing=n_missing,
        )  # fmt: skip

    @property
    def item(self) -> np.ndarray:
        """Per entry, its position in `items`."""
        return np.repeat(np.arange(len(self.items), dtype=np.int32), np.diff(self.offsets))

    @property
    def annotator(self) -> np.ndarray:
        """Per entry, its position in `annotators`."""
        return self.cell // len(self.classes)

    @property
    def label(self) -> np.ndarray:
        """Per entry, its position in `classes`."""
        return self.cell % len(self.classes)

    @property
    def per_item(self) -> np.ndarray:
        """How many labels each item has, repeats included."""
        if self.count is None:
            return np.diff(self.offsets)
        return np.diff(np.append(0, np.cumsum(self.count))[self.offsets])

    @property
    def n_labels(self) -> int:
        """How many labels there are, repeats and item weights included."""
        if self.weights is not None:
            return int(self.per_item @ self.weights)
        return len(self.cell) if self.count is None else int(self.count.sum())

    def votes(self) -> np.ndarray:
        """An item x class array of label counts."""
        shape = len(self.items), len(self.classes)
        slot = self.item.astype(np.int64) * shape[1] + self.label
        return np.bincount(slot, self.count, shape[0] * shape[1]).astype(np.int64).reshape(shape)

    def to_frame(self) -> pd.DataFrame:
        """The long table, with one row per label and no annotator column when pooled."""
        repeats = 1 if self.count is None else self.count
        columns = {
            "item": (self.items.to_flat_index(), self.item),
            "annotator": (self.annotators, self.annotator),
            "label": (self.classes, self.label),
        }
        if self.pooled:
            del columns["annotator"]
        return pd.DataFrame(
            {name: ids[np.repeat(codes, repeats)] for name, (ids, codes) in columns.items()}
        )

    def with_classes(self, classes: Iterable[Hashable]) -> "Labels":
        """The same labels over the declared classes, in their order."""
        declared = declared_classes(classes)
        if self.choices:
            if set(declared) != set(self.classes):
                raise ValueError("declare the classes in Labels.from_long(multi=True, classes=)")
            ordered = {choice: self.choices[choice] for choice in declared.tolist()}
            return replace(replace(self, choices={}).with_classes(declared), choices=ordered)
        if declared.tolist() == self.classes.tolist():
            return self
        label = self.label
        used = np.bincount(label, minlength=len(self.classes)) > 0
        new_code = np.zeros(len(used), dtype=np.int32)
        new_code[used] = class_codes(declared, self.classes[used].tolist(), "label")
        rows = Rows(
            Coded(self.item, self.items),
            None if self.pooled else Coded(self.annotator, self.annotators),
            Coded(new_code[label], declared),
            self.count,
            self.weights,
        )
        return replace(self.from_rows(rows), n_missing=self.n_missing, notes=self.notes)

    def __repr__(self) -> str:
        sizes = [
            counted(self.n_labels, "label"),
            counted(len(self.items), "item"),
            "pooled" if self.pooled else counted(len(self.annotators), "annotator"),
            counted(len(self.classes), "class"),
        ]
        return "\n".join([f"Labels({', '.join(sizes)})", *self.notes])


def _distinct(key: np.ndarray, count: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    """Sort the keys and merge equal ones. Keys that come with counts are distinct already."""
    in_order = (key[1:] >= key[:-1]).all()
    if count is not None:
        order = slice(None) if in_order else np.argsort(key)
        return key[order], count[order] if count.max() > 1 else None
    if not in_order:
        key.sort()
    is_first = np.ones(len(key), dtype=bool)
    np.not_equal(key[1:], key[:-1], out=is_first[1:])
    if is_first.all():
        return key, None
    if 2 * np.count_nonzero(is_first) < len(key):  # mostly repeats, as pooled labels are
        first = np.flatnonzero(is_first)
        return key[first], np.diff(first, append=len(key)).astype(np.int32)
    # Repeats are few in most data, so they are counted from their own positions.
    repeats = np.flatnonzero(~is_first)
    key = key[is_first]
    count = np.ones(len(key), dtype=np.int32)
    np.add.at(count, repeats - np.arange(1, len(repeats) + 1), np.int32(1))
    return key, count
