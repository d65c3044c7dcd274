"""`Labels`: who gave which label to which item, encoded once for every method."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.labels import columns, layouts
from blindspot_pp.labels.encoding import (
    MAX_CLASSES,
    Coded,
    class_codes,
    declared_classes,
    encode_ids,
)
from blindspot_pp.labels.layouts import Rows
from blindspot_pp.notices import about_question, counted, listing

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
    """The classes: sorted, or in the order they were declared. For scores, those that occur."""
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
    ordered: bool = False
    """Whether the classes' order was declared, by `classes=` or an ordered Categorical."""

    @classmethod
    def from_long(
        cls,
        table: Any,
        item: Hashable | None = None,
        annotator: Hashable | None = None,
        label: Hashable | None = None,
        *,
        question: Hashable | None = None,
        weights: Hashable | None = None,
        multi: bool = False,
        pooled: bool = False,
        classes: Any = None,
    ) -> Any:
        """Read a pandas, Polars or Arrow table with one row per label.

        Columns that are not named are found by their usual names. A table of only items and
        labels is pooled, as is any table with `pooled=True`. `weights` names a column that says
        how often each label was given. With `multi=True` a label cell may list several choices,
        and each class becomes a yes/no problem.

        `question` names a column that tells several questions apart, and the result is then
        `Questions`. Each has its own classes, which `classes` may declare in a mapping.
        """

        def read(part: Any, classes: Any) -> Labels:
            names = item, annotator, label
            return cls.from_rows(
                layouts.long_rows(part, names, weights, pooled=pooled, multi=multi, classes=classes)
            )

        with python_spelling():
            if question is None:
                return read(table, classes)
            frame = columns.to_pandas(table)
            codes, names = encode_ids(
                frame[columns.require_column(frame.columns, question)], "question"
            )
            frame = frame.drop(columns=question)
            by_question = classes if isinstance(classes, Mapping) else dict.fromkeys(names, classes)
            if unknown := [name for name in by_question if name not in names]:
                raise ValueError(
                    f"classes names {listing(unknown)}, but the questions are {listing(names)}"
                )
            if not len(names):
                raise ValueError(NO_LABELS)
            found = Questions()
            for code in pd.unique(codes):
                name = names[[code]].tolist()[0]
                with about_question(name):
                    found[name] = read(frame[codes == code], by_question.get(name))
            return found.narrowed()

    @classmethod
    def from_wide(
        cls,
        table: Any,
        missing: Any = None,
        weights: Hashable | None = None,
        *,
        item: Hashable | None = None,
        annotator: Iterable[Hashable] | None = None,
        classes: Iterable[Hashable] | None = None,
    ) -> "Labels":
        """Read a table or 2-D array with one row per item and one column per annotator.

        NaN and None are no label, as is `missing` (a value or a list of values). `weights` names
        the column that counts the items with that row's pattern. Ids come from the `item` column,
        a column with a usual name for items, or else the index. `annotator` lists the annotators'
        columns; without it, a truth, remarks and columns computed from the others are left out.
        """
        with python_spelling():
            rows = layouts.wide_rows(table, missing, weights, item, annotator, classes)
        return replace(cls.from_rows(rows), n_missing=0)

    @classmethod
    def from_counts(cls, table: Any, *, item: Hashable | None = None) -> "Labels":
        """Read pooled votes: one row per item, one column per class, a count in each cell."""
        return cls.from_rows(layouts.count_rows(table, item))

    @classmethod
    def from_rows(cls, rows: Rows, *, allow_empty: bool = False) -> "Labels":
        """Sort coded rows into entries. Every other constructor ends here."""
        if rows.choices is not None:
            picks, per_class = layouts.choice_rows(rows, rows.choices)
            choices = {choice: cls.from_rows(yes_or_no) for choice, yes_or_no in per_class}
            n_missing = next(iter(choices.values())).n_missing
            return replace(cls.from_rows(picks), choices=choices, n_missing=n_missing)
        annotators = pd.Index([POOLED]) if rows.annotator is None else rows.annotator.values
        n_classes = len(rows.label.values)
        n_cells = len(annotators) * n_classes
        cell_type = np.int32 if n_cells <= np.iinfo(np.int32).max else np.int64
        are_scores = n_classes > MAX_CLASSES and n_cells * len(rows.item.values) < 2**61
        if cell_type is np.int64 and not are_scores:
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
            first_cell = np.multiply(rows.annotator.codes, n_classes, dtype=cell_type)
            np.add(key, first_cell, out=key, casting="unsafe")
            del first_cell
        given = rows.label.codes >= 0
        n_missing = len(key) - int(np.count_nonzero(given))
        times = rows.times
        if n_missing or (times is not None and not times.all()):
            given = given if times is None else given & (times > 0)
            key, times = key[given], times if times is None else times[given]
        if not len(key) and not allow_empty:
            raise ValueError(NO_LABELS)
        key, count = _distinct(key) if times is None else _counted(key, times)
        item_starts = np.arange(len(rows.item.values) + 1, dtype=key.dtype) << cell_bits
        offsets = np.searchsorted(key, item_starts)
        key &= (1 << cell_bits) - 1
        return cls(
            items=rows.item.values.set_names("item") if rows.item.values.nlevels == 1
            else rows.item.values,
            annotators=annotators.set_names("annotator"),
            classes=rows.label.values.set_names("class"),
            offsets=offsets,
            cell=key.astype(cell_type),
            count=count,
            weights=rows.weights,
            pooled=rows.annotator is None,
            n_missing=n_missing,
            notes=rows.notes,
            ordered=rows.ordered,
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
    def has_label(self) -> np.ndarray:
        """Per item, whether it has any label."""
        return self.offsets[1:] > self.offsets[:-1]

    @property
    def item_weights(self) -> np.ndarray:
        """How many items each row stands for."""
        return np.ones(len(self.items), dtype=np.int64) if self.weights is None else self.weights

    def answer_edges(self) -> np.ndarray:
        """Per entry, whether it is an annotator's first on its item, and True for the end."""
        annotator = self.annotator
        edges = np.ones(len(annotator) + 1, dtype=bool)
        edges[1:-1] = annotator[1:] != annotator[:-1]
        edges[self.offsets] = True
        return edges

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

    @property
    def has_order(self) -> bool:
        """Whether the order of the classes means something. Text has none until it is declared."""
        is_text = self.classes.inferred_type == "string"
        return self.ordered or not (
            is_text and self.classes.is_monotonic_increasing and len(self.classes) > 2
        )

    def votes(self) -> np.ndarray:
        """An item x class array of label counts."""
        shape = len(self.items), len(self.classes)
        slot = self.item.astype(np.int64) * shape[1] + self.label
        return np.bincount(slot, self.count, shape[0] * shape[1]).astype(np.int64).reshape(shape)

    def to_frame(self) -> pd.DataFrame:
        """The long table, with one row per label and no annotator column when pooled."""
        repeats = 1 if self.count is None else self.count
        parts = {
            "item": (self.items.to_flat_index(), self.item),
            "annotator": (self.annotators, self.annotator),
            "label": (self.classes, self.label),
        }
        if self.pooled:
            del parts["annotator"]
        return pd.DataFrame(
            {name: ids[np.repeat(codes, repeats)] for name, (ids, codes) in parts.items()}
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
            return self if self.ordered else replace(self, ordered=True)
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
            ordered=True,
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


class Questions(dict[Hashable, Labels]):
    """The labels of a job that asks several questions about each item, by question."""

    def narrowed(self) -> "Questions":
        """A question to which every answer is one choice needs no yes/no problem per class."""

        def plain(labels: Labels) -> Labels:
            answers = next(iter(labels.choices.values()), None)
            is_single = answers is not None and np.array_equal(answers.per_item, labels.per_item)
            return replace(labels, choices={}) if is_single else labels

        return Questions({name: plain(labels) for name, labels in self.items()})


@contextmanager
def python_spelling() -> Iterator[None]:
    """Files and frames share their messages, which name the command line's options."""
    try:
        yield
    except ValueError as error:
        if "--" in str(error):
            error.add_note(
                "In Python, each --option is a keyword of read_labels, which takes a table too."
            )
        raise


def _counted(key: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """`_distinct`, for keys that each stand for several."""
    if (key[1:] > key[:-1]).all():  # as from a table of counts
        return key, times.astype(np.int64, copy=False) if times.max(initial=0) > 1 else None
    often = times > 1
    repeated = key[often]
    key, count = _distinct(key)
    if len(repeated):
        count = np.ones(len(key), np.int64) if count is None else count.astype(np.int64)
        np.add.at(count, np.searchsorted(key, repeated), times[often].astype(np.int64) - 1)
    return key, count


def _distinct(key: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Sort the keys in place, and merge equal ones."""
    if not (key[1:] >= key[:-1]).all():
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
