"""Rows and columns that someone computed from the labels, such as a majority or a mean.

The contents decide. A name that stands out only lowers the evidence that is needed, since in a
small table an annotator may match a summary by chance.
"""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.labels.checks.grid import MOST_VALUES, Grid
from blindspot_pp.labels.checks.spellings import folded, number, text
from blindspot_pp.labels.encoding import MAX_CLASSES, are_used, is_fixed_by

SUMMARY_WORD = (
    r"(?i)(?:^|[\W_])(?:majority|plurality|consensus|final|aggregated?|mode|mean|average|avg|"
    r"median|sum|totals?|all|overall|min|max|agreement|n|sd|std)(?:$|[\W_])"
)
_EDGE = 8  # summaries are among this many first or last columns, or last rows
_SAMPLE_CELLS, _SAMPLE_ROWS = 200_000, 2_000
# A flawless annotator would still contradict the vote where it is wrong. Never to do so is telling
# at odds of 1 in 7, or of 1 in 50 for a column that is named like the rest.
_TELLING, _TELLING_IF_NAMED_ALIKE = np.log([7, 50])


def without_derived_columns(grid: Grid) -> Grid:
    """Leave out each column that is the vote of the others, their mean, or the like."""
    n_rows = min(_SAMPLE_ROWS, max(100, _SAMPLE_CELLS // max(1, len(grid.names))))
    sample = grid.codes[:, :: 1 + grid.codes.shape[1] // n_rows]
    if len(np.unique(sample)) >= 2 * MAX_CLASSES:  # scores, of which a few rows tell enough
        sample = sample[:, : MAX_CLASSES // len(sample)]
    used, codes = np.unique(np.hstack([-1, sample.ravel()]), return_inverse=True)
    if len(grid.names) < 3 or not 1 < len(used) <= 2 * MAX_CLASSES:
        return grid
    form, forms = pd.Index(map(folded, grid.values[used[1:]].tolist())).factorize(sort=True)
    codes = np.hstack([-1, form])[codes[1:]].reshape(sample.shape)
    numbers = _numbers([{"true": 1, "false": 0}.get(form, form) for form in forms])
    order, found = list(range(len(grid.names))), set[int]()
    for side in order, order[::-1]:
        for at in range(max(2, len(side) - _EDGE), len(side)):
            column, others = side[at], [other for other in side[:at] if other not in found]
            names = [grid.names[other] for other in others]
            if len(others) > 1 and _is_derived(
                codes[column], codes[others], numbers, grid.names[column], names
            ):
                found.add(column)
    return grid.skipping([grid.names[at] for at in sorted(found)], " computed from the others")


def without_derived_rows(grid: Grid) -> Grid:
    """Leave out the last rows that sum up the columns above them."""
    n_rows = len(grid.rows)
    first = max(2, n_rows - _EDGE)
    if len(grid.values) > MOST_VALUES or first >= n_rows:
        return grid
    numbers = _numbers(grid.values.tolist())
    is_used = np.append(are_used(grid.codes[:, :first], len(grid.values)), True)
    found: list[int] = []
    for row in range(first, n_rows):
        if _sums_up(grid, row, found[0] if found else row, numbers, is_used):
            found.append(row)
        elif not found:
            is_used[grid.codes[:, row]] = True
    if found:
        places = ", ".join(map(grid.place, found))
        grid.notes.append(f"skipped {places}, computed from the rows above")
    return grid.only_rows(~np.isin(np.arange(n_rows), found))


def without_totals(grid: Grid, counts: np.ndarray) -> Grid:
    """Leave out the columns and the last row of a table of `counts` that are computed from it."""
    last = counts[:, -1:]
    if counts.shape[1] > 1 and np.array_equal(last.ravel(), counts[:, :-1].sum(axis=1)):
        caption = grid.ids and grid.ids.values[grid.ids.codes[-1]]
        if counts.shape[1] > 3 or _names_a_summary(caption):
            grid.notes.append(f"skipped {grid.place(-1)}, which holds totals")
            grid, counts = grid.only_rows(grid.rows < grid.rows[-1]), counts[:, :-1]
    sample = counts[:, :: 1 + counts.shape[1] // _SAMPLE_ROWS]
    for at in [*range(max(1, len(counts) - 3), len(counts)), 0]:
        others = sample[:at] if at else sample[1:]
        is_telling = len(others) > 1 and np.count_nonzero((others > 0).sum(axis=0) > 1) > 2
        if len(others) and (is_telling or _names_a_summary(grid.names[at])):
            summaries = [others.sum(axis=0)]
            if _names_a_summary(grid.names[at]) or sample.shape[1] > _EDGE:
                summaries += [others.max(axis=0), others.argmax(axis=0)]
            if sample[at].any() and any(np.array_equal(sample[at], s) for s in summaries):
                grid = grid.skipping([grid.names[at]], " computed from the others")
                return without_totals(grid, np.delete(counts, at, axis=0))
    return grid


def _is_derived(
    column: np.ndarray, others: np.ndarray, numbers: np.ndarray, name: Any, names: list[Any]
) -> bool:
    answered = (others >= 0).any(axis=0)
    rows = answered & (column >= 0)
    if rows.sum() < max(2, answered.sum() / 2):
        return False
    column, others = column[rows], others[:, rows]
    tally = _tally(others, len(numbers) - 1)
    second, top = np.sort(np.pad(tally, [(0, 0), (1, 0)]), axis=1)[:, -2:].T
    n_labels, is_clear = tally.sum(axis=1), top > second
    contested = is_clear & (top < n_labels)

    stems = [re.sub(r"(\d+|(?<=[\W_])\w)$", "#", folded(n)) for n in (name, *names)]

    def is_sure(tie_breaker: np.ndarray | None = None) -> bool:
        if len(others) < 3 or (others == column).all(axis=1).any():
            return False
        needed = _TELLING_IF_NAMED_ALIKE if stems[0] in stems[1:] else _TELLING
        return bool(_surprise(others, tally, is_clear, tie_breaker) >= needed)

    stands_out = _names_a_summary(name) and not all(map(_names_a_summary, names))
    breaks_pattern = len(set(stems[1:])) == 1 and stems[0] != stems[1]
    stands_out |= breaks_pattern and len(others) > 2 and contested.any()

    is_own = tally.sum(axis=0)[column] == 0
    if is_clear.any() and np.array_equal(column[is_clear], tally.argmax(axis=1)[is_clear]):
        marks_ties = contested.any() and is_own.any() and is_own[~is_clear].all()
        return bool(stands_out or (marks_ties and stems[0] not in stems[1:])) or is_sure(column)
    given = numbers[column]
    if np.isnan(given).any() or given.min() == given.max():
        return False
    has_own_values = is_own.any() and (len(column) > 3 or given.std() % 0.5)
    of_votes = [top, top / n_labels, 100 * top / n_labels, top == n_labels, n_labels]
    # A quick way out: any summary is the same for items that have the same labels.
    alike = top == n_labels
    if not is_fixed_by(tally.argmax(axis=1)[alike] * (len(others) + 1) + top[alike], column[alike]):
        return False
    middles, extremes = _summaries(numbers[others], axis=0)
    if stands_out or has_own_values:
        return any(_matches(given, summary) for summary in (*of_votes, *middles, *extremes))
    return any(_matches(given, summary) for summary in (*of_votes, *middles)) and is_sure()


def _tally(codes: np.ndarray, n_values: int, weights: np.ndarray | None = None) -> np.ndarray:
    """(row, value): how many of the columns give it, or the sum of their weights."""
    n_rows, width = codes.shape[1], n_values + 1
    slots = np.arange(n_rows) * width + codes % width
    each = None if weights is None else weights.repeat(n_rows)
    return np.bincount(slots.ravel(), each, n_rows * width).reshape(n_rows, width)[:, :-1]


def _surprise(
    others: np.ndarray, tally: np.ndarray, is_clear: np.ndarray, tie_breaker: np.ndarray | None
) -> float:
    """Minus the log of the chance that the truth is the vote of the `others` on every row.

    Ties count too, if `tie_breaker` settles all by one of the rules that people's tools use.
    """
    rows, n_values = np.arange(len(tally)), tally.shape[1]
    is_top = tally == tally.max(axis=1, keepdims=True)
    vote, uses, given = is_top.argmax(axis=1), tally.sum(axis=0), others >= 0
    right = (is_top / is_top.sum(axis=1, keepdims=True))[rows, others] * given
    accuracy = (right.sum(axis=1) + 1) / (given.sum(axis=1) + 2)
    n_wrong_values = max(np.count_nonzero(uses) - 1, 1)
    weights = np.log(n_wrong_values * accuracy / (1 - accuracy)).clip(0)
    odds = _tally(others, n_values, weights)
    odds = uses * np.exp(odds - odds.max(axis=1, keepdims=True))
    chance = (odds / odds.sum(axis=1, keepdims=True)).clip(1e-9)
    surprise = -np.log(chance[rows, vote])[is_clear].sum()

    first = others[(is_top[rows, others] & given).argmax(axis=0), rows]
    rules = vote, n_values - 1 - is_top[:, ::-1].argmax(axis=1), first
    if tie_breaker is not None and any(np.array_equal(tie_breaker, rule) for rule in rules):
        surprise += max(-np.log(chance[rows, tie_breaker])[~is_clear].sum() - np.log(len(rules)), 0)
    return surprise


def _sums_up(grid: Grid, row: int, n_above: int, numbers: np.ndarray, is_used: np.ndarray) -> bool:
    cells, above = grid.codes[:, row], grid.codes[:, :n_above]
    codes, values = grid.ids or (grid.codes[0], grid.values)
    caption = values[codes[row]] if codes[row] >= 0 else ""
    if grid.ids is None:
        if is_used[cells[0]] or not np.isnan(numbers[cells[0]]):
            caption = ""
        else:
            cells, above = cells[1:], above[1:]
    cells = cells[filled := cells >= 0]
    given = numbers[cells]
    is_own = ~is_used[cells] & np.isfinite(given)
    if not len(cells) or not (is_own.any() or _names_a_summary(caption)):
        return False
    above = above[filled]
    earlier = [text(values[code]) for code in codes[:n_above][-_EDGE:] if code >= 0]
    is_odd = bool(caption) and all(map(_has_digit, earlier)) and not _has_digit(text(caption))
    is_inexact = bool((given[is_own] % 0.5).any())

    labels = numbers[above]
    middles, extremes = _summaries(labels, axis=1)
    matches = any(_matches(given, s) for s in (*middles, *extremes, (above >= 0).sum(axis=1)))
    is_other_kind = np.isnan(labels).all() or ((given % 1).all() and not np.nansum(labels % 1))
    is_foreign = is_own.all() and len(cells) > 1 and is_other_kind
    if not is_own.any():
        tallies = (np.bincount(c[c >= 0], minlength=len(numbers)) for c in above)
        return is_odd and (
            matches or all(t[c] == t.max() for c, t in zip(cells, tallies, strict=True))
        )
    if _names_a_summary(caption):
        return True
    return bool((matches or is_foreign) and (is_odd or is_inexact or (matches and n_above > 9)))


def _summaries(numbers: np.ndarray, axis: int) -> tuple[list[Any], list[Any]]:
    """What people compute of numbers. A strict or lenient annotator may match the second kind."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of text, each is NaN
        mean = np.nanmean(numbers, axis)
        spreads = [np.nanstd(numbers, axis, ddof=ddof) for ddof in (0, 1)]
        middles = [mean, 100 * mean, np.round(mean), np.floor(mean + 0.5), *spreads]
        middles += [np.nanmedian(numbers, axis), np.nansum(numbers, axis) + 0 * mean]
        low, high = np.nanmin(numbers, axis), np.nanmax(numbers, axis)
    return middles, [low, high, high - low]


def _matches(given: np.ndarray, summary: np.ndarray) -> bool:
    """Whether they are equal, once the summary is rounded as the cells are."""
    places = next((n for n in range(1, 7) if np.allclose(given, given.round(n), 1e-6, 0)), None)
    return np.allclose(given, summary, 1e-5, 0.501 * 0.1**places if places else 0)


def _numbers(values: list[Any]) -> np.ndarray:
    """Each value as a number, and one more NaN for the code -1."""
    numbers = np.array([*map(number, values), np.nan])
    return np.where(np.abs(numbers) < 1e100, numbers, np.nan)


def _names_a_summary(name: Any) -> bool:
    return isinstance(name, str) and re.search(SUMMARY_WORD, name) is not None


def _has_digit(name: str) -> bool:
    return any(map(str.isdigit, name))
