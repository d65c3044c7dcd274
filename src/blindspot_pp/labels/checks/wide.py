"""Makes sure that each column of a wide table is an annotator, and each row an item."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.labels.checks.derived import without_derived_columns, without_derived_rows
from blindspot_pp.labels.checks.grid import MOST_VALUES, Grid
from blindspot_pp.labels.checks.spellings import NOT_AVAILABLE, folded, number, whole_number
from blindspot_pp.labels.columns import COUNT_NAMES, USUAL_NAMES, is_aside, is_truth, plain_name
from blindspot_pp.labels.encoding import Coded, are_used
from blindspot_pp.notices import listing

_NUMBERED_ANNOTATOR = re.compile(f"({'|'.join(USUAL_NAMES['annotator'][0])})(\\d+|[a-z])")


def labels_only(
    grid: Grid, missing: Iterable[Any] | None, classes: Iterable[Any] | None, is_chosen: bool
) -> Grid:
    """The grid less all that is no label. With `is_chosen`, the user has named its columns."""
    grid = without_derived_rows(grid if is_chosen else grid.skipping(not_annotators(grid)))
    if is_chosen:
        return settle_missing(grid, missing, classes)
    blanked = grid.blanked([*(missing or ()), *NOT_AVAILABLE])
    kept = set(without_derived_columns(blanked).names)
    grid = grid.without([name for name in grid.names if name not in kept])
    unlike = unlike_the_rest(grid, classes)
    if grid.ids is None and unlike[:1] == grid.names[:1] and _are_distinct(grid.codes[0]):
        grid.notes.append(f"took the item ids from the column {grid.names[0]!r}")
        grid = replace(grid.without(grid.names[:1]), ids=Coded(grid.codes[0], grid.values))
        return labels_only(grid, missing, classes, is_chosen)
    if unlike:
        raise ValueError(
            f"the values in {listing(unlike)} are unlike the other columns' labels; list the "
            "annotators' columns with --annotator, and name any --item or --weights column"
        )
    return settle_missing(grid, missing, classes)


def matrix_labels(
    grid: Grid, missing: Iterable[Any] | None, classes: Iterable[Any] | None, is_chosen: bool
) -> Grid:
    """A matrix's columns go by their positions, so one that is computed is emptied in its place."""
    grid = settle_missing(grid, missing, classes)
    kept = grid.names if is_chosen else without_derived_columns(grid).names
    if len(kept) == len(grid.names):
        return grid
    return replace(grid, codes=np.where(np.isin(grid.names, kept)[:, None], grid.codes, -1))


def refuse_counts(names: Iterable[Any]) -> None:
    for name in (name for name in names if plain_name(name) in COUNT_NAMES):
        raise ValueError(
            f"the column {name!r} may count the items like each row; pass --weights {name} or "
            "--format grouped if it does, or list the annotators' columns with --annotator"
        )


def is_numbered_annotator(name: Any) -> bool:
    return not isinstance(name, str) or bool(_NUMBERED_ANNOTATOR.fullmatch(plain_name(name)))


def not_annotators(grid: Grid) -> list[Any]:
    """The truth, and remarks. An annotator may be called `feedback`, but then it gives labels."""
    asides = [name for name in grid.names if is_aside(name)]
    labels = set(grid.without(asides).used()) if asides else set()
    remarks = [name for name in asides if labels and labels.isdisjoint(grid.only(name).used())]
    return [name for name in grid.names if is_truth(name) or name in remarks]


def unlike_the_rest(grid: Grid, classes: Iterable[Any] | None = None) -> list[Any]:
    """The columns that hold something other than the labels that the rest share."""
    if all(map(is_numbered_annotator, grid.names)):
        return []
    values = grid.values
    forms = values if len(values) > MOST_VALUES else pd.Index(map(folded, values.tolist()))
    form, forms = forms.factorize()
    used = [np.unique(form[are_used(column, len(values))]) for column in grid.codes]
    n_columns = np.bincount(np.concatenate([np.empty(0, int), *used]), minlength=len(forms))
    is_own = (n_columns == 1) & ~forms.isin([] if classes is None else list(map(folded, classes)))
    if sum(len(found) > 0 for found in used) < 2:
        return []
    n_rows, unlike = len(grid.rows), []
    for name, codes, found in zip(grid.names, grid.codes, used, strict=True):
        n_own = int(is_own[found].sum())
        # A rule may give one class that no other gives, but not to every item.
        shares_none = n_own == len(found) and (n_own > 1 or (n_rows > 2 and codes.min() >= 0))
        like_ids = n_own > max(2, n_rows / 2) or (n_own > 0 and len(found) == n_rows > 3)
        if (shares_none or like_ids) and not is_numbered_annotator(name):
            unlike.append(name)
    return _off_the_scale(grid) if len(unlike) > 1 and _are_numbers(values) else unlike


def _are_numbers(values: pd.Index) -> bool:
    return bool(np.isfinite(list(map(number, values[:100].tolist()))).mean() > 0.5)


def _off_the_scale(grid: Grid) -> list[Any]:
    """Scores seldom repeat, so only its range, or its counting the rows, sets a column apart."""
    some = grid.codes[:, :1_000]
    used, codes = np.unique(some, return_inverse=True)
    numbers = np.array([np.nan if code < 0 else number(grid.values[code]) for code in used])
    table = pd.DataFrame(numbers[codes].reshape(some.shape).T)
    middle, low, high = table.median(), table.min().median(), table.max().median()
    is_off = ~middle.between(2 * low - high, 2 * high - low) & (some >= 0).any(axis=1)
    counts_rows = (table.diff()[1:] == 1).all() & (len(table) > 3)
    return [name for name, off in zip(grid.names, is_off | counts_rows, strict=True) if off]


def _are_distinct(codes: np.ndarray) -> bool:
    return codes.min(initial=0) >= 0 and len(np.unique(codes)) == len(codes)


def settle_missing(
    grid: Grid, missing: Iterable[Any] | None, classes: Iterable[Any] | None
) -> Grid:
    """`-1` and `NA` mean no label to some tools, and are classes to others."""
    if missing is not None:
        return grid.blanked(missing)
    if len(grid.values) > MOST_VALUES:
        return grid
    used = [value for value in grid.used() if value not in NOT_AVAILABLE[1:]]
    is_signed = "-2" in used or any(value.startswith(("-0.", "-1.")) for value in used)
    doubtful = [value for value in ("-1", "NA")[is_signed:] if value in used]
    if classes is not None:
        named = set(map(folded, classes))
        doubtful = [value for value in doubtful if folded(value) not in named]
    elif doubtful:
        numeric = all(whole_number(value) is not None for value in used if value not in doubtful)
        has_gaps = bool((grid.codes < 0).any())
        if "-1" in doubtful or numeric == has_gaps:
            value = whole_number(doubtful[0]) or doubtful[0]
            raise ValueError(
                f"it holds {value}, which may mean no label or be a class; say which with "
                f"--missing {value} or --classes (in Python, missing={value!r})"
            )
        if has_gaps:
            return grid
    if doubtful:
        grid.notes.append(f"read {listing(doubtful)} as no label; --classes can list it")
    return grid.blanked(doubtful)
