"""From a sheet with one row per item to a `Grid`, and from there to `Responses`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from blindspot_pp.labels.checks.grid import Grid
from blindspot_pp.labels.columns import usual_column
from blindspot_pp.labels.encoding import Coded
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.gathering import code_labels
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet
from blindspot_pp.notices import listing

_ROW_NAMES = ("", "Unnamed: 0")  # as R and pandas save them, and as pandas reads them back


def id_columns(sheet: Sheet, options: Options) -> list[str]:
    if options.item is not None:
        return [sheet.require(name) for name in several(options.item)]
    if (usual := usual_column(sheet.names, "item")) is not None:
        return [str(usual)]
    is_row_names = sheet.names[0] in _ROW_NAMES and cells.has_values(sheet.read(0))
    return sheet.names[:1] if is_row_names else []


def read_grid(sheet: Sheet, options: Options) -> Grid:
    """The columns named as annotators, or else all but the ids."""
    id_names = id_columns(sheet, options)
    names = [sheet.require(name) for name in several(options.annotator)]
    if not names:
        names = [name for name in sheet.names if name not in (*_ROW_NAMES, *id_names)]
        _check_all_named(sheet)
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"the columns of labels need distinct names; got [{listing(names, 20)}]. For a file "
            "with no header, pass --format mace or --format snorkel"
        )
    position = {name: index for index, name in reversed(list(enumerate(sheet.names)))}
    codes, values = code_labels(cells.stacked([sheet.read(position[n]) for n in names]), sheet)
    codes = codes.reshape(len(names), len(codes) // len(names))
    grid = Grid(names, codes, values, np.arange(codes.shape[1]), sheet.place, sheet.notes)
    filled = grid.filled_rows()
    if not id_names:  # a row of empty cells is an item with no label, unless only such rows follow
        return grid.only_rows(np.logical_or.accumulate(filled[::-1])[::-1])
    column = cells.joined([sheet.read(position[name]) for name in id_names])
    ids = cells.code_ids(column, sheet.kind)
    if (nameless := filled & (ids.codes < 0)).any():
        raise ValueError(f"{grid.place(nameless.argmax())} has no item id; fill it in")
    return replace(grid, ids=ids).only_rows(ids.codes >= 0)


def grid_labels(grid: Grid) -> Responses:
    """Each filled cell, as a label by its column's annotator."""
    columns, rows = np.nonzero(grid.codes >= 0)
    names = cells.code_ids(pa.chunked_array([grid.names], pa.string()), "text")
    annotator = Coded(names.codes.astype(np.int32)[columns], names.values)
    return grid_responses(grid, rows, annotator, Coded(grid.codes[columns, rows], grid.values))


def grid_responses(
    grid: Grid, rows: np.ndarray, annotator: Coded | None, label: Coded
) -> Responses:
    ids = pd.RangeIndex(len(grid.rows)) if grid.ids is None else grid.ids.values[grid.ids.codes]
    if ids.has_duplicates:
        row = ids.duplicated().argmax()
        raise ValueError(
            f"{grid.place(row)} repeats the item {listing([ids[row]])}; give each item one "
            "row, or name the columns that together identify it with --item"
        )
    return Responses(
        Coded(rows, ids),
        annotator,
        label,
        lambda response: grid.place(rows[response]),
        in_order=True,
        numbered=grid.ids is None,
    )


def _check_all_named(sheet: Sheet) -> None:
    for index, name in enumerate(sheet.names[1:], 1):
        if name or sheet.kind == "typed":
            continue
        if (filled := cells.code_cells(sheet.read(index)).codes >= 0).any():
            raise ValueError(
                f"column {index + 1} has no name, but {sheet.place(int(filled.argmax()))} fills "
                "it; name it, or pass --format mace if the file has no header"
            )
