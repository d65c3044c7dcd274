"""From cells to text and to integer codes, without ever changing an id."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from blindspot_pp.labels.checks.spellings import SPACES, text
from blindspot_pp.labels.encoding import Coded, encode, recode

FORMULA_START = r"['\s]*[=+\-@\t\r]"  # the writer puts one more apostrophe before this
PLAIN_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_(), float: pa.float64()}


def column_of(values: Sequence[Any]) -> pa.ChunkedArray:
    """Python values as a column: of their own type if they share a simple one, or else as text."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.chunked_array([pa.repeat("", len(values))])
    if len(kinds) == 1 and (kind := PLAIN_TYPES.get(kinds.pop())) is not None:
        with suppress(OverflowError):
            return pa.chunked_array([pa.array(values, kind)])
    return pa.chunked_array([pa.array(map(text, values), pa.string())])


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not (pa.types.is_string(column.type) or pa.types.is_integer(column.type)):
        column = column_of([text(value) for value in column.to_pylist()])
    column = column.cast(pa.string())
    return column.fill_null("") if column.null_count else column


def stacked(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """The columns end to end."""
    if len({column.type for column in columns}) > 1:
        columns = [as_text(column) for column in columns]
    return pa.chunked_array([part for column in columns for part in column.chunks], columns[0].type)


def joined(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """One id from several columns, such that different rows keep different ids."""
    if len(columns) == 1:
        return columns[0]
    parts = [pc.replace_substring_regex(as_text(part), r"[|\\]", r"\\\0") for part in columns]
    ids = pc.binary_join_element_wise(*parts, " | ")
    return pc.if_else(pc.equal(ids, " | " * (len(columns) - 1)), "", ids)


def keyed(key: pa.ChunkedArray, part: pa.ChunkedArray) -> pa.ChunkedArray:
    """The id of a part of an assignment, or none where the assignment has none."""
    return pc.if_else(pc.equal(as_text(key), ""), "", joined([key, part]))


def mapped(column: pa.ChunkedArray, change: Callable[[Any], Any]) -> pa.ChunkedArray:
    """The column with `change` made to each filled cell."""
    codes, values = code_cells(column)
    changed = column_of([*map(change, values.tolist()), None])
    return changed.take(np.where(codes < 0, len(values), codes))


def one_id(parts: Sequence[Any]) -> Any:
    """The id that `joined` makes of these values."""
    if len(parts) == 1:
        return parts[0]
    return " | ".join([text(part).replace("\\", "\\\\").replace("|", "\\|") for part in parts])


def only_choice(value: Any) -> Any:
    """A list of one choice as that choice, and an empty one as no label."""
    return next(iter(value), None) if isinstance(value, list) and len(value) < 2 else value


def is_one_of(column: pa.ChunkedArray, *words: str) -> np.ndarray:
    """Per row, whether the cell is one of the lower-case words, apart from case and spaces."""
    codes, values = code_cells(column)
    return np.array([text(v).strip().casefold() in words for v in values.tolist()] + [False])[codes]


def has_values(column: pa.ChunkedArray) -> bool:
    return len(_dictionary(column)[1]) > 0


def code_cells(column: pa.ChunkedArray) -> Coded:
    """Code a column by its distinct values, in order of appearance. A blank cell is missing."""
    codes, values = _dictionary(column)
    return Coded(codes, pd.Index(values.to_pandas()))


def code_ids(column: pa.ChunkedArray, kind: str) -> Coded:
    """Code ids. Text becomes integers only if every id is written as an integer would be."""
    numbers = column if pa.types.is_integer(column.type) else None
    if kind != "typed" and numbers is None:
        numbers = plain_integers(column)
    if numbers is not None and not numbers.null_count:
        codes, ids = encode(numbers.to_numpy())
        return Coded(codes, ids if ids.dtype == np.uint64 else ids.astype(np.int64))
    codes, ids = _dictionary(column)
    if kind != "typed" and pa.types.is_string(ids.type):
        ids = _tidy_ids(ids) if kind == "text" else ids
        ids = ids if (numbers := plain_integers(ids)) is None else numbers.cast(pa.int64())
    return Coded(codes, pd.Index(ids.to_pandas()))


def plain_integers(texts: pa.ChunkedArray | pa.Array) -> Any:
    """The cells as integers, or None if that would lose anything, as it would for `007`."""
    if not pa.types.is_string(texts.type):
        return None
    for kind in pa.int32(), pa.int64():
        with suppress(pa.ArrowInvalid):
            texts[:1].cast(kind)  # a cast reads a whole chunk before it fails
            numbers = texts.cast(kind)
            break
    else:
        return None
    doubtful = pc.unique(texts.filter(pc.less(texts, "1")))  # these start with 0 or a minus
    return numbers if doubtful.cast(pa.int64()).cast(pa.string()).equals(doubtful) else None


def tidy(texts: pa.Array | pa.ChunkedArray) -> Any:
    """Cells of a text table, less outer spaces and the apostrophe that disarms a formula."""
    texts = pc.utf8_trim(texts, SPACES)
    if pc.any(pc.starts_with(texts, "'")).as_py():
        texts = pc.replace_substring_regex(texts, f"^'({FORMULA_START})", r"\1")
    return texts


def concatenate(parts: Sequence[Coded]) -> Coded:
    """Coded columns end to end. Values of different types are compared as text."""
    if len(parts) == 1:
        return parts[0]
    values = [part.values for part in parts if len(part.values)] or [parts[0].values]
    if len({index.dtype for index in values}) > 1:
        values = [index_text(index) for index in values]
    new_code, distinct = values[0].append(values[1:]).factorize()
    ends = np.cumsum([len(part.values) for part in parts])
    pieces = zip(parts, np.split(new_code, ends[:-1]), strict=True)
    return Coded(np.concatenate([recode(part.codes, new) for part, new in pieces]), distinct)


def index_text(values: pd.Index | Iterable[Any]) -> pd.Index:
    if isinstance(values, pd.Index) and values.inferred_type in ("string", "integer"):
        return values.astype(str)
    return pd.Index([text(value) for value in values], dtype=str)


def _dictionary(column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        column = as_text(column)
    if pa.types.is_large_string(column.type) or pa.types.is_string_view(column.type):
        column = column.cast(pa.string())
    if not len(column):
        return np.empty(0, np.int32), pa.array([], pa.string())
    chunks = column.dictionary_encode().chunks
    values = chunks[-1].dictionary
    codes = np.concatenate([chunk.indices.fill_null(-1).to_numpy() for chunk in chunks])
    if pa.types.is_string(values.type):
        blank = pc.or_(pc.equal(values, ""), pc.utf8_is_space(values))
    else:
        blank = values.is_null(nan_is_null=True)
    kept = ~blank.to_numpy(zero_copy_only=False)
    return recode(codes, np.where(kept, np.cumsum(kept) - 1, -1)), values.filter(kept)


def _tidy_ids(ids: pa.Array) -> pa.Array:
    """Tidy each id, unless that would make it another id."""
    tidied = tidy(ids)
    if tidied.equals(ids):
        return ids
    return pc.if_else(tidied.to_pandas().duplicated(keep=False).to_numpy(), ids, tidied)
