"""`Sheet`: the named columns of one file, whatever it was saved as."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from blindspot_pp.labels.columns import USUAL_NAMES, plain_name, require_column
from blindspot_pp.labels.files.options import Options, several

HEAD_ROWS = 40  # the header is among this many rows
_MOST_EMPTY_CELLS = 10**7
_ASIDE = re.compile(r"(^|[\W_])(comment|feedback|note|remark|time|timing|duration)s?($|[\W_\d])")
_TRUTH_NAMES = ("truth", "gold", "groundtruth", "truelabel", "goldlabel", "trueclass", "golden")


class Shape(NamedTuple):
    """What a format fixes about a table."""

    header: bool = True
    delimiters: str = ",;\t|"
    quoted: bool = True
    blank_lines_count: bool = False


@dataclass(frozen=True)
class Sheet:
    """Columns are read when asked for, so that unused ones cost little."""

    names: list[str]
    read: Callable[[int], pa.ChunkedArray]
    place: Callable[[int], str]
    """Where the user finds a row, such as "line 12"."""
    kind: Literal["text", "workbook", "typed"]
    """Text and workbooks hold only text. Parquet, JSON and arrays keep their own types."""
    notes: list[str] = field(default_factory=list)
    """The choices made in reading it, for the user to check."""
    unended: tuple[str, ...] = ()
    """The last cell, if no line end shows that it is whole."""
    values: Callable[[str], list[Any]] | None = None
    """A column's nested values, where `read` gives them as text."""

    def find(self, *wanted: str) -> str | None:
        """The column with one of these names, exactly or else apart from case and spacing."""
        for name in wanted:
            if name in self.names:
                return name
            alike = [other for other in self.names if _bare(other) == _bare(name)]
            if len(alike) == 1:
                return alike[0]
        return None

    def require(self, *wanted: str) -> str:
        return str(require_column(self.names, self.find(*wanted) or wanted[0]))

    def column(self, *wanted: str) -> pa.ChunkedArray:
        return self.read(self.names.index(self.require(*wanted)))

    def optional(self, *wanted: str) -> pa.ChunkedArray | None:
        return None if self.find(*wanted) is None else self.column(*wanted)

    def records(self, *names: str) -> list[dict[str, Any]]:
        """The rows with their nested values, in those of `names` that exist."""
        present = [name for name in dict.fromkeys(names) if name in self.names] or self.names[:1]
        columns = map(self.values or (lambda name: self.column(name).to_pylist()), present)
        return [dict(zip(present, row, strict=True)) for row in zip(*columns, strict=True)]


def check_not_hollow(n_rows: int, n_columns: int, n_filled: int) -> None:
    """A few stray values can span a table that is too large to hold."""
    if n_rows * n_columns > max(_MOST_EMPTY_CELLS, 100 * n_filled):
        raise ValueError(
            f"it spans {n_rows:,} rows and {n_columns:,} columns, nearly all empty; delete any "
            "stray cells far from the table, or save it with one row per label"
        )


def find_header(rows: Sequence[Sequence[str]], options: Options) -> int:
    """Which of a table's first rows names its columns. A title or export details may come first."""
    # The first cell does not count: R and pandas leave it empty above the row names.
    filled = [sum(bool(cell.strip()) for cell in row[1:]) for row in rows]
    fullest = filled.index(max(filled))
    for index, row in enumerate(rows):
        if roles_named(row, options) >= (1 if index == fullest else 2):
            return index
    return fullest


def roles_named(row: Sequence[str], options: Options) -> int:
    """For how many of item, annotator and label the row has a column name."""
    names = {plain_name(cell) for cell in row}
    return sum(
        not names.isdisjoint([*first, *second, *map(plain_name, several(getattr(options, role)))])
        for role, (first, second) in USUAL_NAMES.items()
    )


def is_aside(name: str) -> bool:
    """Whether a column is named like a comment box or a timing."""
    return _ASIDE.search(name.casefold()) is not None


def is_truth(name: str) -> bool:
    return plain_name(name) in _TRUTH_NAMES


def _bare(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").split())
