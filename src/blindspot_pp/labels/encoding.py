"""Turns users' ids and labels into integer codes, in one canonical order."""

from collections.abc import Hashable, Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blindspot_pp.notices import listing

MAX_CLASSES = 1_000
NAN_TEXT = ("nan", "NaN", "<NA>", "NaT")  # what a missing value becomes when it is made text
SURELY_CLASSES = 30  # up to this many values pass as classes even if none of them repeats
_GLANCE = 20_000
_TEXT_HINT = "is this column free text or an id rather than the label? For scores, use score."


class NotClassesError(ValueError):
    """The answers are free text, scores or drawings."""


class Coded(NamedTuple):
    """A column as positions in its distinct values. A missing value has code -1."""

    codes: np.ndarray
    values: pd.Index


def index_of(values: Iterable[Any], name: str | None = None) -> pd.Index:
    """An index of the narrowest type that changes no value. Tuples stay single ids."""
    objects = values if isinstance(values, np.ndarray) else np.fromiter(values, dtype=object)
    index = pd.Index(objects, name=name, dtype=objects.dtype, tupleize_cols=False)
    return index if index.inferred_type == "mixed-integer-float" else index.infer_objects()


def sort_order(values: pd.Index) -> np.ndarray:
    """Positions that sort `values`. Values that do not compare sort by type, then by spelling."""
    try:
        return values.argsort()
    except TypeError:
        return np.argsort([f"{type(value).__name__} {value!r}" for value in values])


def encode(column: pd.Series | pd.Index | np.ndarray) -> Coded:
    """Code a column by its sorted distinct values."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        categorical = pd.Categorical(column)
        return in_order(only_used(categorical.codes, categorical.categories))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i" and len(column):
        numbers = np.asarray(column)
        low, high = int(numbers.min()), int(numbers.max())
        if high - low <= 4 * len(numbers):  # close integers need no hashing
            shifted = np.subtract(numbers, low, dtype=np.int64) if low else numbers
            return only_used(shifted, pd.Index(np.arange(low, high + 1, dtype=np.int64)))
    try:
        codes, values = pd.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise TypeError(
            "a cell holds a list or a mapping where one value is expected; for several choices "
            "per answer use Labels.from_long(table, multi=True)"
        ) from error
    index = index_of(np.asarray(values)) if values.dtype == object else pd.Index(values)
    return in_order(Coded(codes, index))


def encode_ids(column: pd.Series | pd.Index | np.ndarray, role: str) -> Coded:
    """Code a column of ids, none of which may be missing."""
    coded = encode(column)
    if len(coded.codes) and coded.codes.min() < 0:
        rows = np.flatnonzero(coded.codes < 0)
        raise ValueError(
            f"{len(rows)} of the rows have no {role} id (at positions {listing(rows)}); "
            "fill them in or remove those rows"
        )
    return coded


def encode_labels(
    column: pd.Series | np.ndarray | Coded,
    classes: Iterable[Hashable] | None = None,
    missing: Iterable[Hashable] = (),
    has_gaps: bool = False,
) -> Coded:
    """Code labels by class: the declared `classes` in their order, or else those that occur."""
    codes, seen = column if isinstance(column, Coded) else encode(column)
    if len(seen) > MAX_CLASSES:
        raise NotClassesError(
            f"the labels have {len(seen):,} distinct values ({listing(seen, 3)}), and at most "
            f"{MAX_CLASSES:,} classes are supported; {_TEXT_HINT}"
        )
    classes = None if classes is None else declared_classes(classes)
    no_label = {*missing, *(text for text in NAN_TEXT if classes is None or text not in classes)}
    present = [value for value in seen.tolist() if value not in no_label]
    if classes is None:
        has_gaps |= len(present) < len(seen) or bool(len(codes) and codes.min() < 0)
        found = _classes_among(present, has_gaps)
        if len(found) > max(SURELY_CLASSES, np.count_nonzero(codes >= 0) / 2):
            raise NotClassesError(
                f"the labels have {len(found)} distinct values ({listing(found, 3)}) that hardly "
                f"repeat; {_TEXT_HINT} If they are classes, declare them with classes="
            )
    else:
        found = classes
    position = class_codes(found, present, "label")
    new_code = dict(zip(present, position, strict=True))
    return Coded(recode(codes, [new_code.get(value, -1) for value in seen.tolist()]), found)


def encode_answers(
    column: np.ndarray | Coded, classes: Iterable[Hashable] | None, has_gaps: bool = False
) -> Coded:
    """`encode_labels`, but numbers that cannot be classes are kept, since they may be scores."""
    coded = column if isinstance(column, Coded) else encode(column)
    try:
        return encode_labels(coded, classes, has_gaps=has_gaps)
    except NotClassesError:
        kind = coded.values.inferred_type
        if classes is not None or kind not in ("integer", "floating", "mixed-integer-float"):
            raise
    numbers = coded.values.to_numpy(int if kind == "integer" else float)
    if not np.isfinite(numbers).all():
        raise ValueError("the labels include infinity; remove it")
    return in_order(Coded(coded.codes, pd.Index(numbers)))


def declared_classes(classes: Iterable[Hashable]) -> pd.Index:
    """The user's classes as an index, in the user's order."""
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        raise TypeError(f"classes must be a list of the classes, not {classes!r}")
    index = index_of(sorted(classes, key=str) if isinstance(classes, set) else iter(classes))
    if len(set(index)) < len(index) or index.hasnans or not 0 < len(index) <= MAX_CLASSES:
        raise ValueError(
            f"classes must be 1 to {MAX_CLASSES:,} distinct values, none of them missing; "
            f"got [{listing(index)}]"
        )
    return index


def own_order(columns: Iterable[pd.Series]) -> pd.Index | None:
    """The categories of those columns that are ordered Categoricals, if there are any."""
    orders = [c.dtype.categories for c in columns if getattr(c.dtype, "ordered", False)]
    longest = max(orders, key=len, default=None)
    if any(not longest[longest.isin(order)].equals(order) for order in orders):  # type: ignore[index, union-attr]
        raise ValueError("the columns order their categories differently; declare the classes")
    return longest


def class_codes(classes: pd.Index, values: Iterable[Hashable], what: str) -> np.ndarray:
    """The position of each value among the classes, by Python equality, so 1 is 1.0 is True."""
    position = {value: code for code, value in enumerate(classes.tolist())}
    try:
        return np.array([position[value] for value in values], dtype=np.int32)
    except KeyError as error:
        raise ValueError(
            f"the {what} {listing(error.args)} is not one of the classes ({listing(classes)}); "
            "correct it, or list every class with classes="
        ) from None


def recode(codes: np.ndarray, new_code: Any) -> np.ndarray:
    """Replace each code `c` by `new_code[c]`, and leave -1 as it is."""
    if np.array_equal(new_code, np.arange(len(new_code))):
        return codes
    return np.hstack([new_code, -1]).astype(np.int32)[codes]


def _classes_among(values: list[Any], has_gaps: bool) -> pd.Index:
    """The classes that these distinct labels stand for."""
    kinds = {Real if isinstance(value, Real | np.bool_) else type(value): value for value in values}
    if len({str if issubclass(kind, str) else kind for kind in kinds}) > 1:
        raise TypeError(
            f"the labels mix types, such as {listing(kinds.values())}; convert them to one type, "
            "or declare them as different classes with classes="
        )
    if Real in kinds:
        if not np.isfinite(np.array(values, dtype=float)).all():
            raise ValueError(f"the labels include infinity ({listing(values)}); remove it")
        # Floats that only make room for NaN, and mixes such as 1, 1.0 and True, are integers.
        mixed = len({type(value) for value in values}) > 1
        if (has_gaps and isinstance(values[0], float)) or mixed:
            whole = all(value == int(value) for value in values)
            values = [int(value) if whole else float(value) for value in values]
        if set(values) <= {0, 1}:
            values = [type(values[0])(0), type(values[0])(1)]
    classes = index_of(dict.fromkeys(values))
    return classes[sort_order(classes)]


def are_used(codes: np.ndarray, n_values: int) -> np.ndarray:
    """Per value, whether a code points at it."""
    used = np.zeros(n_values + 1, dtype=bool)
    used[codes[..., :: 1 + codes.size // _GLANCE]] = True  # which finds all of a few classes
    if not used[:-1].all():
        used[codes] = True
    return used[:-1]


def only_used(codes: np.ndarray, values: pd.Index) -> Coded:
    """Drop the values that no code points at."""
    used = are_used(codes, len(values))
    if used.all():
        return Coded(codes, values)
    return Coded(recode(codes, np.cumsum(used) - 1), values[used])


def in_order(coded: Coded) -> Coded:
    """The same column, coded by its sorted values."""
    if coded.values.is_monotonic_increasing:
        return coded
    order = sort_order(coded.values)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return Coded(recode(coded.codes, rank), coded.values[order])


def is_fixed_by(groups: np.ndarray, codes: np.ndarray) -> bool:
    """Whether rows of the same group always have the same code."""
    per_group = np.zeros(groups.max(initial=0) + 2, dtype=codes.dtype)
    per_group[groups] = codes
    return np.array_equal(per_group[groups], codes)
