"""CSV and its relatives. Arrow reads a regular table at speed, and `csv` reads any other."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import clevercsv
import pyarrow as pa
import pyarrow.csv

from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.sheet import HEAD_ROWS, Shape, Sheet, find_header
from blindspot_pp.notices import counted
from blindspot_pp.progress import progress

_SAMPLE_CHARACTERS = 2**15
_BATCH_ROWS = 2**15
_REVIEW_COLUMNS = ["approve", "reject"]  # MTurk ends its header with these, but its rows earlier


@dataclass(frozen=True)
class _Text:
    """UTF-8 bytes, how to split them, and how many lines come before the data."""

    data: bytes
    delimiter: str
    shape: Shape
    spaced: bool = False
    skipped: int = 0

    def lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.data), "utf-8", newline="")

    def rows(self, strict: bool = True) -> Iterator[tuple[int, int, list[str]]]:
        """Each row's first line, last line and cells."""
        reader = csv.reader(
            islice(self.lines(), self.skipped, None),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.shape.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )
        last = self.skipped
        try:
            for cells in reader:
                first, last = last + 1, self.skipped + reader.line_num
                if self.shape.blank_lines_count or len(cells) > 1 or "".join(cells).strip():
                    yield first, last, cells
        except csv.Error as error:
            raise ValueError(
                f"line {last + 1} has a quote that is not closed at the end of its cell ({error}); "
                "is the file cut short? A quote inside a quoted cell must be doubled"
            ) from None


def read_delimited(data: bytes, options: Options, shape: Shape) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))  # a cell may hold a document
    if (damage := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, damage) + 1
        raise ValueError(f"line {line} holds a NUL byte, so the file is damaged or is not text")
    text = _Text(data, shape.delimiters[0], shape)
    sample = "".join(islice(text.lines(), HEAD_ROWS))[:_SAMPLE_CHARACTERS]
    text = replace(text, delimiter=options.delimiter or _delimiter(sample, shape.delimiters))
    head = list(islice(text.rows(strict=False), HEAD_ROWS))
    if not head:
        raise ValueError("there are no labels: the file is empty")
    notes = []
    if shape.header:
        above = find_header([cells for *_, cells in head], options)
        if above:
            notes.append(f"skipped {counted(head[above][0] - 1, 'line')} above the header")
        first = head[above][2]
    else:
        first = next(cells for *_, cells in text.rows(strict=False) if cells)
    spaced = text.delimiter == " " or (len(first) > 1 and all(c[:1] == " " for c in first[1:]))
    text = replace(text, spaced=spaced)
    if shape.header:
        names = [name.strip() for name in next(islice(text.rows(strict=False), above, None))[2]]
        text = replace(text, skipped=head[above][1])
    else:
        names = [str(index) for index in range(len(first))]

    ragged = [name.casefold() for name in names if name][-2:] == _REVIEW_COLUMNS
    table = _regular_table(text, len(names), ragged) or _any_table(text, names, ragged)

    def place(row: int) -> str:
        return f"line {next(islice(text.rows(strict=False), row, None))[0]}"

    is_open = len(table) and not data.endswith((b"\n", b"\r", b'"'))
    last_cells = (table.columns[-1][-1].as_py(),) if is_open else ()
    return Sheet(names, table.column, place, "text", notes, unended=last_cells)


def _delimiter(sample: str, candidates: str) -> str:
    dialect = clevercsv.Detector().detect(sample, delimiters=list(candidates))
    return (dialect and dialect.delimiter) or candidates[0]


def _regular_table(text: _Text, width: int, ragged: bool) -> pa.Table | None:
    """The table, if each row is one line with the same number of cells."""
    has_quotes = text.shape.quoted and b'"' in text.data
    # Arrow lets an unclosed quote swallow the lines after it, and has no `skipinitialspace`.
    if width < 2 or (has_quotes and (text.spaced or text.data.count(b'"') % 2)):
        return None
    given = min(width, next((len(row[2]) for row in text.rows()), width)) if ragged else width
    start = len("".join(islice(text.lines(), text.skipped)).encode())
    names = [str(index) for index in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text.data)[start:],
            pyarrow.csv.ReadOptions(column_names=names[:given], block_size=2**22),
            pyarrow.csv.ParseOptions(
                delimiter=text.delimiter,
                quote_char='"' if has_quotes else False,
                newlines_in_values=has_quotes,
                ignore_empty_lines=not text.shape.blank_lines_count,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=names,
                include_missing_columns=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    pa.default_memory_pool().release_unused()
    return None if has_quotes and any(map(_has_line_break, table.columns[:given])) else table


def _has_line_break(column: pa.ChunkedArray) -> bool:
    contents = (chunk.buffers()[2].to_pybytes() for chunk in column.chunks)
    return any(b"\n" in content or b"\r" in content for content in contents)


def _any_table(text: _Text, names: list[str], ragged: bool) -> pa.Table:
    width = len(names)
    needed = 2 if ragged else max((i + 1 for i, name in enumerate(names) if name), default=0)

    def fitted() -> Iterator[list[str]]:
        for line, _, cells in text.rows():
            if len(cells) != width:
                if "".join(cells[width:] if len(cells) >= needed else cells).strip():
                    shown = text.delimiter.join(cells)[:60]
                    raise ValueError(
                        f"line {line} has {counted(len(cells), 'cell')} where {width} are expected "
                        f"({shown!r}); correct the line, put quotes around a cell that holds "
                        f"{text.delimiter!r}, or name another --delimiter"
                    )
                cells = (cells + [""] * width)[:width]
            yield cells

    rows = fitted()
    chunks: list[list[pa.Array]] = [[] for _ in names]
    with progress("Reading") as advance:
        while batch := list(islice(rows, _BATCH_ROWS)):
            for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
                column.append(pa.array(cells, pa.string()))
            advance()
    return pa.table([pa.chunked_array(column, pa.string()) for column in chunks], names)
