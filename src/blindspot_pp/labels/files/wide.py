"""Tables with one row per item: wide, grouped and counts, Snorkel's matrix and MACE's."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from blindspot_pp.labels.columns import USUAL_NAMES, plain_name, usual_column
from blindspot_pp.labels.encoding import Coded, recode
from blindspot_pp.labels.files import cells
from blindspot_pp.labels.files.answers import Answers, code_labels
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.sheet import Sheet
from blindspot_pp.labels.files.spellings import folded, neat, whole_number
from blindspot_pp.labels.layouts import MAX_COUNT
from blindspot_pp.notices import listing, warn

TRUTH_NAMES = ("truth", "gold", "groundtruth", "truelabel", "goldlabel", "trueclass", "golden")
_WEIGHT_NAMES = ("n", "count", "freq", "frequency", "weight")
_NUMBERED_ANNOTATOR = re.compile(f"({'|'.join(USUAL_NAMES['annotator'][0])})(\\d+|[a-z])")
_NOT_AVAILABLE = ("NA", "NaN", "nan")
_MOST_VALUES = 20_000  # beyond this, a table's cells are no labels


@dataclass(frozen=True)
class _Grid:
    """The cells of some columns, coded together."""

    sheet: Sheet
    names: list[str]
    codes: np.ndarray  # (column, row)
    values: pd.Index
    rows: np.ndarray  # each row's number in the sheet
    ids: Coded | None

    def without(self, names: list[str]) -> "_Grid":
        kept = [name not in names for name in self.names]
        return replace(
            self, names=list(np.compress(kept, self.names).tolist()), codes=self.codes[kept]
        )

    def place(self, row: int) -> str:
        return self.sheet.place(int(self.rows[row]))

    def used(self) -> list[str]:
        return [
            neat(value) for value in self.values[np.unique(self.codes[self.codes >= 0])].tolist()
        ]


def layout_by_item(sheet: Sheet, options: Options) -> str | None:
    """The layout of a table with no label column, where its names or its cells prove one."""
    if options.weights is not None:
        return "grouped"
    if several(options.annotator):
        return "wide"
    ids = _id_columns(sheet, options)
    names = [name for name in sheet.names if name and name not in ids]
    numbered = [name for name in names if _NUMBERED_ANNOTATOR.fullmatch(plain_name(name))]
    if len(numbered) >= 2:
        return "grouped" if plain_name(names[-1]) in _WEIGHT_NAMES else "wide"
    if len(names) < 2 or any(usual_column([name], "annotator") for name in names):
        return None
    grid = _grid(sheet, options)
    numbers = [whole_number(value) for value in grid.used()]
    if numbers and all(number is not None and number >= 0 for number in numbers):
        raise ValueError(
            "its cells are whole numbers, which may be labels or counts of votes; pass --format "
            "wide if each column is an annotator, --format counts if each is a class, or name the "
            "columns of a long table with --item, --annotator and --label"
        )
    return "wide" if ids and not _strangers(grid) else None


def read_wide(sheet: Sheet, options: Options) -> Answers:
    if options.weights is not None:
        return read_grouped(sheet, options)
    return _labels_in(_annotators_only(_grid(sheet, options), options), options)


def read_grouped(sheet: Sheet, options: Options) -> Answers:
    name = sheet.require(*([options.weights] if options.weights else _WEIGHT_NAMES))
    chosen = several(options.annotator)
    grid = _grid(sheet, replace(options, annotator=[*chosen, name] if chosen else None))
    weights = _counts(grid.without([other for other in grid.names if other != name]))[0]
    filled = (grid.codes >= 0).any(axis=0)
    if not filled.all():
        grid, weights = _only_rows(grid, filled), weights[filled]
    if (uncounted := grid.codes[grid.names.index(name)] < 0).any():
        raise ValueError(f"{grid.place(int(uncounted.argmax()))} has no count in {name!r}")
    if not weights.any():
        raise ValueError(f"there are no labels: every count in the column {name!r} is 0")
    answers = _labels_in(_annotators_only(grid.without([name]), options), options)
    return replace(answers, weights=weights)


def read_counts(sheet: Sheet, options: Options) -> Answers:
    grid = _grid(sheet, options)
    if grid.ids is None and len(grid.names) > 2:
        first = grid.values[grid.codes[0][grid.codes[0] >= 0]].tolist()
        if first and all(whole_number(neat(value)) is None for value in first):
            grid = _grid(sheet, replace(options, item=grid.names[0]))
    counts = _counts(grid)
    if grid.names[-1].casefold() in ("total", "sum", "all", "n") and (
        np.array_equal(counts[-1], counts[:-1].sum(axis=0))
    ):
        sheet.notes.append(f"skipped the column {grid.names[-1]!r}, the sum of the others")
        grid, counts = grid.without(grid.names[-1:]), counts[:-1]
    if len(grid.rows) > 2 and np.array_equal(counts[:, -1], counts[:, :-1].sum(axis=1)):
        last = "" if grid.ids is None else folded(grid.ids.values[grid.ids.codes[-1]])
        if last in ("total", "totals", "grand total", "sum", "all"):
            sheet.notes.append("skipped the last row, the sum of the others")
            grid, counts = _only_rows(grid, grid.rows < grid.rows[-1]), counts[:, :-1]
    columns, rows = np.nonzero(counts)
    names = pa.array(grid.names, pa.string())
    names = cells.tidy(names) if sheet.kind == "text" else names
    classes = (cells.plain_integers(names) or names).to_pylist()
    answers = _by_row(grid, rows, None, Coded(columns, pd.Index(classes)))
    return replace(answers, count=counts[columns, rows], classes=classes)


def read_mace(sheet: Sheet, options: Options) -> Answers:
    return _labels_in(_grid(sheet, options), options, doubt=False)


def read_snorkel(sheet: Sheet, options: Options) -> Answers:
    """Snorkel's matrix has no header, but pandas gives it one when it saves the matrix."""
    if sheet.kind != "typed":
        sheet = _with_header_if_any(sheet)
    grid = _grid(sheet, options)
    for code in np.unique(grid.codes).tolist():
        number = whole_number(neat(grid.values[code])) if code >= 0 else -1
        if number is None or number < -1:
            raise ValueError(
                f"{grid.place(int((grid.codes == code).any(axis=0).argmax()))} holds "
                f"{listing([grid.values[code]])}, but a Snorkel matrix holds classes from 0 up, "
                "and -1 to abstain; for other labels pass --format wide"
            )
    return _labels_in(_blank(grid, ["-1"]), options, doubt=False)


def _with_header_if_any(sheet: Sheet) -> Sheet:
    first = [
        cell.strip() for i in range(len(sheet.names)) for cell in sheet.read(i)[:1].to_pylist()
    ]
    below = replace(
        sheet, names=first, read=lambda i: sheet.read(i)[1:], place=lambda row: sheet.place(row + 1)
    )
    if first[1:] == sheet.names[:-1] and not first[0]:
        return below
    if first == sheet.names:
        if first[-1] not in _grid(below, Options()).used():
            return below
        warn(
            f"the first row ({', '.join(first)}) is read as labels; if it is a header, pass "
            "--format wide --missing -1"
        )
    return below if all(whole_number(cell) is None for cell in first) else sheet


def _id_columns(sheet: Sheet, options: Options) -> list[str]:
    if options.item is not None:
        return [sheet.require(name) for name in several(options.item)]
    if (usual := usual_column(sheet.names, "item")) is not None:
        return [str(usual)]
    # R and pandas save the row names under an empty name, which pandas reads back as "Unnamed".
    is_row_names = sheet.names[0] in ("", "Unnamed: 0") and len(cells.code_cells(sheet.read(0))[1])
    return sheet.names[:1] if is_row_names else []


def _grid(sheet: Sheet, options: Options) -> _Grid:
    id_names = _id_columns(sheet, options)
    names = [sheet.require(name) for name in several(options.annotator)]
    if not names:
        names = [name for name in sheet.names if name and name not in id_names]
        for index, name in enumerate(sheet.names[1:], 1):
            if not name and name not in id_names and sheet.kind != "typed":
                codes = cells.code_cells(sheet.read(index)).codes
                if (codes >= 0).any():
                    place = sheet.place(int((codes >= 0).argmax()))
                    raise ValueError(
                        f"column {index + 1} has no name, but {place} fills it; "
                        "name it, or pass --format mace if the file has no header"
                    )
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"the columns of labels need distinct names; got {listing(names, 20)}. For a file with "
            "no header, pass --format mace or --format snorkel"
        )
    position = {name: index for index, name in reversed(list(enumerate(sheet.names)))}
    codes, values = code_labels(cells.stacked([sheet.read(position[n]) for n in names]), sheet)
    codes = codes.reshape(len(names), len(codes) // len(names))
    grid = _Grid(sheet, names, codes, values, np.arange(codes.shape[1]), None)
    filled = (codes >= 0).any(axis=0)
    if not id_names:  # a row of empty cells is an item with no label, unless only such rows follow
        return _only_rows(grid, np.logical_or.accumulate(filled[::-1])[::-1])
    column = cells.joined([sheet.read(position[name]) for name in id_names])
    grid = replace(grid, ids=cells.code_ids(column, sheet.kind, "item"))
    assert grid.ids is not None
    if (nameless := filled & (grid.ids.codes < 0)).any():
        raise ValueError(f"{sheet.place(int(nameless.argmax()))} has no item id; fill it in")
    return _only_rows(grid, grid.ids.codes >= 0)


def _only_rows(grid: _Grid, kept: np.ndarray) -> _Grid:
    if kept.all():
        return grid
    ids = grid.ids and Coded(grid.ids.codes[kept], grid.ids.values)
    return replace(grid, codes=grid.codes[:, kept], rows=grid.rows[kept], ids=ids)


def _annotators_only(grid: _Grid, options: Options) -> _Grid:
    """Make sure that each column holds an annotator's labels, and not ids, notes or the truth."""
    if options.annotator is not None:
        return grid
    if truths := [name for name in grid.names if plain_name(name) in TRUTH_NAMES]:
        grid.sheet.notes.append(f"skipped the column {listing(truths)}, which is no annotator")
        grid = grid.without(truths)
    strangers = _strangers(grid)
    if grid.ids is None and strangers[:1] == grid.names[:1]:
        with_ids = _grid(grid.sheet, replace(options, item=grid.names[0]))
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


def _strangers(grid: _Grid) -> list[str]:
    """The columns whose values are mostly their own."""
    values = grid.values
    forms = values if len(values) > _MOST_VALUES else pd.Index(map(folded, values.tolist()))
    form = forms.factorize()[0]
    used = [np.unique(form[np.flatnonzero(np.bincount(c + 1)[1:])]) for c in grid.codes]
    n_columns = np.bincount(np.concatenate([np.empty(0, int), *used]), minlength=len(values))
    strangers = []
    for name, found in zip(grid.names, used, strict=True):
        n_own = int((n_columns[found] == 1).sum())
        if (n_own == len(found) > 1) or n_own > max(2, len(grid.rows) / 2):
            strangers.append(name)
    return strangers if sum(len(found) > 0 for found in used) > 1 else []


def _blank(grid: _Grid, spellings: list[str]) -> _Grid:
    """The grid with these spellings as empty cells."""
    new = [-1 if neat(v) in spellings else i for i, v in enumerate(grid.values.tolist())]
    return replace(grid, codes=recode(grid.codes, new))


def _settle_missing(grid: _Grid, options: Options) -> _Grid:
    """`-1` and `NA` mean no label to some tools, and are classes to others."""
    if options.missing is not None or len(grid.values) > _MOST_VALUES + len(grid.rows):
        return grid
    used = grid.used()
    doubtful = [value for value in ("-1", *_NOT_AVAILABLE) if value in used]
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
    return _blank(grid, doubtful)


def _labels_in(grid: _Grid, options: Options, doubt: bool = True) -> Answers:
    grid = _settle_missing(grid, options) if doubt else grid
    if options.missing is not None:
        grid = _blank(grid, [neat(value) for value in several(options.missing)])
    columns, rows = np.nonzero(grid.codes >= 0)
    names = cells.code_ids(pa.chunked_array([grid.names], pa.string()), "text", "annotator")
    annotator = Coded(names.codes.astype(np.int32)[columns], names.values)
    return _by_row(grid, rows, annotator, Coded(grid.codes[columns, rows], grid.values))


def _by_row(grid: _Grid, rows: np.ndarray, annotator: Coded | None, label: Coded) -> Answers:
    ids = pd.RangeIndex(len(grid.rows)) if grid.ids is None else grid.ids.values[grid.ids.codes]
    if ids.has_duplicates:
        row = int(ids.duplicated().argmax())
        raise ValueError(
            f"{grid.place(row)} repeats the item {listing([ids[row]])}; give each item one row, "
            "or name the columns that together identify it with --item"
        )
    return Answers(
        Coded(rows, ids),
        annotator,
        label,
        lambda answer: grid.place(int(rows[answer])),
        in_order=True,
        numbered=grid.ids is None,
    )


def _counts(grid: _Grid) -> np.ndarray:
    """The cells as counts. An empty one is 0."""
    numbers = np.zeros(len(grid.values) + 1, dtype=np.int64)
    for code in np.unique(grid.codes[grid.codes >= 0]).tolist():
        number = whole_number(neat(grid.values[code]))
        if number is None or not 0 <= number <= MAX_COUNT:
            column, row = np.argwhere(grid.codes == code)[0]
            raise ValueError(
                f"{grid.place(row)} has {listing([grid.values[code]])} in the column "
                f"{grid.names[column]!r}, but counts are whole numbers from 0 to {MAX_COUNT:,}; "
                "correct it, or pass --item if that column holds ids"
            )
        numbers[code] = number
    return numbers[grid.codes]
