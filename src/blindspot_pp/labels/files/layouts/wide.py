"""Wide and grouped tables: one row per item or pattern, and one column per annotator."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from blindspot_pp.labels.checks.spellings import NOT_AVAILABLE, folded, neat, whole_number
from blindspot_pp.labels.columns import USUAL_NAMES, plain_name, usual_column
from blindspot_pp.labels.files.layouts.grid import Grid, id_columns, read_grid
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet, is_aside, is_truth
from blindspot_pp.notices import listing

_WEIGHT_NAMES = ("n", "count", "freq", "frequency", "weight")
_NUMBERED_ANNOTATOR = re.compile(f"({'|'.join(USUAL_NAMES['annotator'][0])})(\\d+|[a-z])")
_MOST_VALUES = 20_000  # beyond this, a table's cells are no labels


def layout_by_item(sheet: Sheet, options: Options) -> str | None:
    """The layout of a table with no label column, where its names or its cells prove one."""
    if options.weights is not None:
        return "grouped"
    if several(options.annotator):
        return "wide"
    ids = id_columns(sheet, options)
    names = [name for name in sheet.names if name and name not in ids]
    numbered = [name for name in names if _NUMBERED_ANNOTATOR.fullmatch(plain_name(name))]
    if len(numbered) >= 2:
        return "grouped" if sheet.find(*_WEIGHT_NAMES) else "wide"
    if len(names) < 2 or any(usual_column([name], "annotator") for name in names):
        return None
    grid = read_grid(sheet, options)
    grid = grid.without(_not_annotators(grid))
    numbers = [whole_number(value) for value in grid.used()]
    if numbers and all(number is not None and number >= 0 for number in numbers):
        raise ValueError(
            "its cells are whole numbers, which may be labels or counts of votes; pass --format "
            "wide if each column is an annotator, --format counts if each is a class, or name the "
            "columns of a long table with --item, --annotator and --label"
        )
    return "wide" if ids and len(grid.names) > 1 and not _strangers(grid) else None


def read_wide(sheet: Sheet, options: Options) -> Responses:
    if options.weights is not None:
        return read_grouped(sheet, options)
    if options.annotator is None and (name := sheet.find(*_WEIGHT_NAMES)):
        raise ValueError(
            f"the column {name!r} may count the items like each row; pass --format "
            "grouped if it does, or list the annotators' columns with --annotator"
        )
    grid = _without_total(read_grid(sheet, options))
    return _settle_missing(_annotators_only(grid, options), options).labels()


def read_grouped(sheet: Sheet, options: Options) -> Responses:
    name = sheet.require(*([options.weights] if options.weights else _WEIGHT_NAMES))
    chosen = several(options.annotator)
    grid = read_grid(sheet, replace(options, annotator=[*chosen, name] if chosen else None))
    grid = _without_total(grid.only_rows(grid.filled_rows()))
    weights = grid.only(name).counts()[0]
    if (uncounted := grid.codes[grid.names.index(name)] < 0).any():
        raise ValueError(f"{grid.place(int(uncounted.argmax()))} has no count in {name!r}")
    if not weights.any():
        raise ValueError(f"there are no labels: every count in the column {name!r} is 0")
    responses = _settle_missing(_annotators_only(grid.without([name]), options), options).labels()
    return replace(responses, weights=weights)


def _without_total(grid: Grid) -> Grid:
    """An item may be called Total, but then its labels are like those of the other items."""
    if not grid.ends_with_total():
        return grid
    last = grid.codes[:, -1]
    own = grid.values[last[(last >= 0) & ~np.isin(last, grid.codes[:, :-1])]].tolist()
    is_total = any(whole_number(neat(value)) is not None for value in own)
    return grid.skipping_total() if is_total else grid


def _annotators_only(grid: Grid, options: Options) -> Grid:
    """Make sure that each column holds an annotator's labels, and not ids, notes or the truth."""
    if options.annotator is not None:
        return grid
    grid = grid.skipping(_not_annotators(grid))
    strangers = _strangers(grid)
    if grid.ids is None and strangers[:1] == grid.names[:1]:
        with_ids = read_grid(grid.sheet, replace(options, item=grid.names[0]))
        if with_ids.ids and len(with_ids.ids.values) == len(grid.rows) == len(with_ids.rows):
            grid.sheet.notes.append(f"took the item ids from the column {grid.names[0]!r}")
            grid = replace(grid.without(grid.names[:1]), ids=with_ids.ids)
            strangers = _strangers(grid)
    if strangers:
        raise ValueError(
            f"the values in {listing(strangers)} are unlike the other columns' labels; list the "
            "annotators' columns with --annotator, and name any --item or --weights column"
        )
    if grid.ids is None and grid.sheet.kind != "typed":
        labels = set(grid.used())
        numbered = grid.names in (
            [str(i + start) for i in range(len(grid.names))] for start in (0, 1)
        )
        if not numbered and all(neat(name) in labels for name in grid.names):
            raise ValueError(
                f"the first row ({listing(grid.names)}) looks like labels, not a header; pass "
                "--format mace for a file with no header, or list the columns with --annotator"
            )
    return grid


def _not_annotators(grid: Grid) -> list[str]:
    """The truth, and remarks. An annotator may be called `feedback`, but then it gives labels."""
    asides = [name for name in grid.names if is_aside(name)]
    labels = set(grid.without(asides).used()) if asides else set()
    remarks = [name for name in asides if labels and labels.isdisjoint(grid.only(name).used())]
    return [name for name in grid.names if is_truth(name) or name in remarks]


def _strangers(grid: Grid) -> list[str]:
    """The columns that hold something other than the labels that the rest share."""
    values = grid.values
    forms = values if len(values) > _MOST_VALUES else pd.Index(map(folded, values.tolist()))
    form = forms.factorize()[0]
    used = [np.unique(form[np.flatnonzero(np.bincount(c + 1)[1:])]) for c in grid.codes]
    n_columns = np.bincount(np.concatenate([np.empty(0, int), *used]), minlength=len(values))
    if sum(len(found) > 0 for found in used) < 2:
        return []
    n_rows, strangers = len(grid.rows), []
    for name, codes, found in zip(grid.names, grid.codes, used, strict=True):
        n_own = int((n_columns[found] == 1).sum())
        # A rule may give one class that no other gives, but not to every item.
        shares_none = n_own == len(found) and (n_own > 1 or (n_rows > 2 and codes.min() >= 0))
        like_ids = n_own > max(2, n_rows / 2) or (n_own > 0 and len(found) == n_rows > 3)
        if (shares_none or like_ids) and not _NUMBERED_ANNOTATOR.fullmatch(plain_name(name)):
            strangers.append(name)
    return strangers


def _settle_missing(grid: Grid, options: Options) -> Grid:
    """`-1` and `NA` mean no label to some tools, and are classes to others."""
    if options.missing is not None:
        return grid.blanked(several(options.missing))
    used = grid.used()
    doubtful = [value for value in ("-1", *NOT_AVAILABLE) if value in used]
    if options.classes is not None:
        named = {folded(value) for value in several(options.classes)}
        doubtful = [value for value in doubtful if folded(value) not in named]
    elif doubtful:
        numeric = all(whole_number(value) is not None for value in used if value not in doubtful)
        has_gaps = bool((grid.codes < 0).any())
        if "-1" in doubtful or numeric == has_gaps:
            raise ValueError(
                f"it holds {doubtful[0]}, which may mean no label or be a class; say which with "
                f"--missing {doubtful[0]} or --classes"
            )
        if has_gaps:
            return grid
    if doubtful:
        grid.sheet.notes.append(f"read {listing(doubtful)} as no label; --classes can list it")
    return grid.blanked(doubtful)
