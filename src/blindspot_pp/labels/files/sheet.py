"""`Sheet`: the named columns of one file, whatever it was saved as."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from blindspot_pp.labels.columns import USUAL_NAMES, plain_name, platform_of, require_column
from blindspot_pp.labels.files.options import Options, several

HEAD_ROWS = 40  # the header is among this many rows
FILE = "(file)"  # in files that are read as one sheet, the column of their names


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
    is_one_object: bool = False
    """Whether the file is one JSON object, and not a list."""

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

    def nested(self, name: str) -> list[Any]:
        return self.values(name) if self.values else self.column(name).to_pylist()

    def records(self, *names: str) -> list[dict[str, Any]]:
        """The rows with their nested values, in those of `names` that exist."""
        present = {name: found for name in names if (found := self.find(name))}
        rows = zip(*map(self.nested, present.values()), strict=True)
        return [dict(zip(present, row, strict=True)) for row in rows]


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
    if platform_of(row):
        return len(USUAL_NAMES)
    names = {plain_name(cell) for cell in row}
    return sum(
        not names.isdisjoint([*first, *second, *map(plain_name, several(getattr(options, role)))])
        for role, (first, second) in USUAL_NAMES.items()
    )


def _bare(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").split())
