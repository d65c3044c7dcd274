"""Tables of counts, and the matrices of Snorkel and MACE."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from blindspot_pp.labels.encoding import Coded
from blindspot_pp.labels.files import cells
from blindspot_pp.labels.files.grid import Grid, read_grid
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet, is_aside
from blindspot_pp.labels.files.spellings import folded, whole_number
from blindspot_pp.notices import warn

_TOTALS = ("total", "totals", "grand total", "sum", "all", "n")


def read_counts(sheet: Sheet, options: Options) -> Responses:
    grid = read_grid(sheet, options)
    if grid.ids is None and _is_text(grid, grid.names[0]):
        grid = read_grid(sheet, replace(options, item=grid.names[0]))
    grid = grid.skipping([name for name in grid.names if is_aside(name) and _is_text(grid, name)])
    grid = _without_totals(grid.blanked(several(options.missing)))
    counts = grid.counts()
    columns, rows = np.nonzero(counts)
    names = pa.array(grid.names, pa.string())
    names = cells.tidy(names) if sheet.kind == "text" else names
    classes = (cells.plain_integers(names) or names).to_pylist()
    responses = grid.responses(rows, None, Coded(columns, pd.Index(classes)))
    return replace(responses, count=counts[columns, rows], classes=classes)


def read_mace(sheet: Sheet, options: Options) -> Responses:
    grid = read_grid(sheet, options).blanked(several(options.missing))
    uses = np.bincount(grid.codes[grid.codes >= 0], minlength=len(grid.values))
    first = {code for code in grid.codes[:, :1].ravel().tolist() if code >= 0}
    only_there = bool(first) and first == set(np.flatnonzero(uses == 1).tolist())
    if only_there and len(grid.rows) > 3 and options.classes is None:
        raise ValueError(
            f"{grid.place(0)} looks like a title or a header, and MACE's files have none; "
            "remove it, pass --format wide, or list the --classes"
        )
    return grid.labels()


def read_snorkel(sheet: Sheet, options: Options) -> Responses:
    grid = read_grid(sheet if sheet.kind == "typed" else _with_header_if_any(sheet), options)
    grid = grid.blanked([-1, *several(options.missing)])
    expected = "Snorkel's classes run from 0, and -1 abstains; for other labels pass --format wide"
    grid.whole_numbers(0, -1, expected)
    return grid.labels()


def _is_text(grid: Grid, name: str) -> bool:
    values = grid.only(name).used()
    return bool(values) and all(re.search(r"[^\d\s.,+-]", value) for value in values)


def _without_totals(grid: Grid) -> Grid:
    """A last column or row that is called a total, and is one, holds no votes of its own."""
    counts = grid.counts()
    if folded(grid.names[-1]) in _TOTALS and np.array_equal(counts[-1], counts[:-1].sum(axis=0)):
        grid.sheet.notes.append(f"skipped the column {grid.names[-1]!r}, the sum of the others")
        grid = grid.without(grid.names[-1:])
    last = grid.ids and len(grid.rows) and folded(grid.ids.values[grid.ids.codes[-1]])
    if last in _TOTALS and np.array_equal(counts[:, -1], counts[:, :-1].sum(axis=1)):
        grid.sheet.notes.append("skipped the last row, the sum of the others")
        grid = grid.only_rows(grid.rows < grid.rows[-1])
    return grid


def _with_header_if_any(sheet: Sheet) -> Sheet:
    """Snorkel's matrix has no header, but pandas gives it one when it saves the matrix."""
    first = [
        cell.strip()
        for index in range(len(sheet.names))
        for cell in sheet.read(index)[:1].to_pylist()
    ]
    below = replace(
        sheet, names=first, read=lambda i: sheet.read(i)[1:], place=lambda row: sheet.place(row + 1)
    )
    if first == ["", *sheet.names[:-1]]:
        return below
    if first == sheet.names:
        if first[-1] not in read_grid(below, Options()).used():
            return below
        warn(
            f"the first row ({', '.join(first)}) is read as labels; if it is a header, pass "
            "--format wide --missing -1"
        )
    return below if all(whole_number(cell) is None for cell in first) else sheet
