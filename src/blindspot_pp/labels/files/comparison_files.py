"""`read_comparisons`: from files to `Comparisons`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from blindspot_pp.labels.comparisons import Comparisons
from blindspot_pp.labels.encoding import Coded
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.containers.sources import Source, each_file, opened, read_sheet
from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.sheet import Shape


def read_comparisons(
    path: Source | Sequence[Source],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    **names: str | None,
) -> Comparisons:
    """Read one or several files of any kind that `read_labels` takes, with the same columns.

    `left`, `right`, `winner`, `annotator` and `prompt` name columns that have no usual name.
    """
    options = Options(sheet=sheet, encoding=encoding, delimiter=delimiter)
    sheets = []
    for source in each_file(path):
        with opened(source) as file:
            sheets.append((file.name, read_sheet(file, options, Shape())))
    first = sheets[0][1]
    for name, one in sheets:
        if sorted(one.names) != sorted(first.names):
            raise ValueError(f"{name} has other columns than {sheets[0][0]}; give them the same")
    ends = np.cumsum([len(one.read(0)) for _, one in sheets])

    def coded(some: Sequence[Any]) -> list[Coded]:
        column = cells.stacked([one.column(name) for name in some for _, one in sheets])
        # The first column and the second may differ in their spaces, and still name one item.
        column = cells.tidy(cells.as_text(column)) if first.kind == "text" else column
        codes, values = cells.code_ids(column, first.kind)
        return [Coded(part, values) for part in np.split(codes, len(some))]

    def place(row: int) -> str:
        at = int(np.searchsorted(ends, row, "right"))
        name, one = sheets[at]
        return f"{name}: {one.place(row - int(ends[at - 1]) if at else row)}"

    found = {role: name and first.require(name) for role, name in names.items()}
    read = Comparisons.from_columns(first.names, coded, place, found)
    return replace(read, notes=(*(note for _, one in sheets for note in one.notes), *read.notes))
