"""Wide and grouped tables: one row per item or pattern, and one column per annotator."""

from dataclasses import replace

import numpy as np

from blindspot_pp.labels.checks import wide
from blindspot_pp.labels.checks.derived import without_derived_columns, without_derived_rows
from blindspot_pp.labels.checks.grid import Grid
from blindspot_pp.labels.checks.spellings import neat, whole_number
from blindspot_pp.labels.columns import COUNT_NAMES, usual_column
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.gathering import declared_order
from blindspot_pp.labels.files.layouts.grid import grid_labels, id_columns, read_grid
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet
from blindspot_pp.notices import listing


def layout_by_item(sheet: Sheet, options: Options) -> str | None:
    """The layout of a table with no label column, where its names or its cells prove one."""
    if options.weights is not None:
        return "grouped"
    if several(options.annotator):
        return "wide"
    ids = id_columns(sheet, options)
    names = [name for name in sheet.names if name and name not in ids]
    if sum(map(wide.is_numbered_annotator, names)) >= 2:
        return "grouped" if sheet.find(*COUNT_NAMES) else "wide"
    if len(names) < 2 or any(usual_column([name], "annotator") for name in names):
        return None
    grid = replace(read_grid(sheet, options), notes=[])
    grid = without_derived_columns(without_derived_rows(grid.without(wide.not_annotators(grid))))
    numbers = [whole_number(value) for value in grid.used()]
    if numbers and all(number is not None and number >= 0 for number in numbers):
        raise ValueError(
            "its cells are whole numbers, which may be labels or counts of votes; pass --format "
            "wide if each column is an annotator, --format counts if each is a class, or name the "
            "columns of a long table with --item, --annotator and --label"
        )
    return "wide" if ids and len(grid.names) > 1 and not wide.unlike_the_rest(grid) else None


def read_wide(sheet: Sheet, options: Options) -> Responses:
    if options.weights is not None:
        return read_grouped(sheet, options)
    if options.annotator is None:
        wide.refuse_counts(sheet.names)
    return _labels(sheet, read_grid(sheet, options), options)[1]


def read_grouped(sheet: Sheet, options: Options) -> Responses:
    name = sheet.require(*([options.weights] if options.weights else COUNT_NAMES))
    chosen = several(options.annotator)
    whole = read_grid(sheet, replace(options, annotator=[*chosen, name] if chosen else None))
    whole = without_derived_rows(whole.only_rows(whole.filled_rows()))
    grid, responses = _labels(sheet, whole.without([name]), options)
    counts = whole.only(name).only_rows(np.isin(whole.rows, grid.rows))
    weights = counts.counts()[0]
    if (uncounted := counts.codes[0] < 0).any():
        raise ValueError(f"{counts.place(int(uncounted.argmax()))} has no count in {name!r}")
    if not weights.any():
        raise ValueError(f"there are no labels: every count in the column {name!r} is 0")
    return replace(responses, weights=weights)


def _labels(sheet: Sheet, whole: Grid, options: Options) -> tuple[Grid, Responses]:
    is_chosen = options.annotator is not None
    missing = None if options.missing is None else several(options.missing)
    grid = wide.labels_only(whole, missing, options.classes, is_chosen)
    if grid.ids is not None and whole.ids is None:  # which are read as ids are, not as labels
        ids = cells.code_ids(sheet.column(whole.names[0]).take(grid.rows), sheet.kind)
        grid = replace(grid, ids=ids)
    if grid.ids is None and sheet.kind != "typed" and not is_chosen:
        _check_has_header(whole)
    classes = declared_order(list(map(sheet.column, grid.names))) if sheet.kind == "typed" else None
    return grid, replace(grid_labels(grid), classes=classes)


def _check_has_header(grid: Grid) -> None:
    labels = set(grid.used())
    numberings = ([str(i + start) for i in range(len(grid.names))] for start in (0, 1))
    if grid.names not in numberings and all(neat(name) in labels for name in grid.names):
        raise ValueError(
            f"the first row ({listing(grid.names)}) looks like labels, not a header; pass "
            "--format mace for a file with no header, or list the columns with --annotator"
        )
