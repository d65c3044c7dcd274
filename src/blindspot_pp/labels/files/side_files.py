"""Plain tables, and the files and values that go with a set of labels, such as its truth."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from blindspot_pp.labels.checks.spellings import NOT_AVAILABLE, ClassFinder, listed, number, text
from blindspot_pp.labels.columns import (
    ACCURACY_NAMES,
    EXPERIENCE_NAMES,
    USUAL_NAMES,
    is_truth,
    plain_name,
    usual_column,
)
from blindspot_pp.labels.encoding import index_of
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.containers.sources import File, Source, opened, read_sheet
from blindspot_pp.labels.files.gathering import code_labels
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.sheet import Shape, Sheet, roles_named
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import counted, listing, warn

_DECIMAL_COMMA = r"^([+-]?\d+),(\d{1,2}|\d{4,})$|^([+-]?0),(\d+)$"  # 1,234 could be a thousand
_PLAIN_OR_COMMA = r"^([+-]?[\d.]+(,\d+)?)?$"
_THOUSANDS_POINTS = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+$"
_GROUPED_DIGITS = r"^[+-]?(\d+|\d{1,3}([., \x{a0}\x{202f}]\d{3})+)([.,]\d+)?$"


def read_table(source: Source, text: Iterable[str] = (), **options: Any) -> pd.DataFrame:
    """Any table with a header, from any kind of file that `read_labels` takes.

    A column becomes numbers if all its cells are numbers, none like `007`, and it is not named in
    `text`. Only an empty cell is missing. `options` are `sheet`, `encoding` and `delimiter`.
    """
    with opened(source) as file:
        return typed_table(read_sheet(file, Options(**options), Shape()), text)[0]


def typed_table(sheet: Sheet, text: Iterable[str]) -> tuple[pd.DataFrame, np.ndarray]:
    """The table, and each of its rows' position in the sheet."""
    as_text = {sheet.find(name) for name in text}
    columns = {}
    for index, name in enumerate(sheet.names):
        column = sheet.read(index)
        if sheet.kind != "typed":
            column = cells.tidy(column) if sheet.kind == "text" else column
            column = pc.if_else(pc.equal(column, ""), None, column)
            if name not in as_text:
                _refuse_thousands_points(column, name, sheet)
                column = _numbers_if_all_are(column, name)
        if name or column.null_count < len(column):
            columns[sheet.require(name) if name else f"column {index + 1}"] = column
    filled = np.any([column.is_valid().to_numpy() for column in columns.values()], axis=0)
    if not filled.any():
        raise ValueError("the table has no rows")
    names = pa.array(columns, pa.string())
    names = cells.tidy(names) if sheet.kind == "text" else names
    table = pa.table(list(columns.values()), names.to_pylist()).filter(filled)
    return table.to_pandas(), np.flatnonzero(filled)


def read_truth(source: Source, labels: Labels, **options: Any) -> pd.Series:
    """Known classes by item, in the ids and classes of `labels`.

    The file has an item column and a truth column, with or without a header. Where the items have
    no ids, it may instead have one class per line. An empty cell is unknown, and an item that
    `labels` lacks is left out with a warning. `options` are `item`, `label`, `sheet`, `encoding`
    and `delimiter`.
    """
    with opened(source) as file:
        sheet, item, truth = truth_columns(file, labels, Options(**options))
        codes, values = code_labels(truth, sheet)
        id_codes, ids = cells.code_ids(item, sheet.kind)
        rows = pd.DataFrame({"id": id_codes, "cell": codes})[codes >= 0].drop_duplicates()
        if (nameless := rows["id"] < 0).any():
            raise ValueError(f"{sheet.place(nameless.idxmax())} has no item id; fill it in")
        rows["item"] = id_positions(ids, labels.items)[rows["id"]]
        absent, rows = ids[rows["id"][rows["item"] < 0].unique()], rows[rows["item"] >= 0]

        find = ClassFinder(labels.classes.tolist())
        meanings = {}
        for row, cell in rows["cell"].drop_duplicates().items():
            meanings[cell] = meaning = _true_classes(values[[cell]].tolist()[0], find, labels)
            if meaning is not None and None in meaning:
                raise ValueError(
                    f"{sheet.place(row)} has {listing([values[cell]])}, which is not one of the "
                    f"classes ({listing(labels.classes)}); correct it, or list all with --classes"
                )
        rows = rows.assign(meaning=rows["cell"].map(meanings.get)).dropna()
        rows = rows.drop_duplicates(["item", "meaning"])
        if rows.empty:
            raise ValueError(
                f"it gives no class for any labelled item; its ids are [{listing(ids, 3)}], and "
                f"those of the labels are [{listing(labels.items, 3)}]"
            )
        if (again := rows["item"].duplicated()).any():
            raise ValueError(f"{sheet.place(again.idxmax())} gives its item a second class")
    if len(absent):
        warn(
            f"{file.name}: left out {counted(len(absent), 'item')} that the labels lack "
            f"({listing(absent, 3)})"
        )
    classes = labels.classes.tolist()
    lists = [[classes[code] for code in sorted(meaning)] for meaning in rows["meaning"]]
    known = lists if labels.choices else [only for (only,) in lists]
    return pd.Series(known, labels.items[rows["item"]], name="truth")


def read_annotators(source: Source, labels: Labels) -> pd.DataFrame:
    """A table about annotators, for `history=`, indexed by the ids that `labels` has for them."""
    with opened(source) as file:
        sheet = read_sheet(file, Options(), Shape())
        table, rows = typed_table(sheet, [*USUAL_NAMES["annotator"][0], "class"])
        for name in (
            name for name in table if plain_name(name) in (*ACCURACY_NAMES, *EXPERIENCE_NAMES)
        ):
            numbers = table[name].map(number).astype(float)
            limit, wanted = (
                (1, "a share such as 0.9 or 90%")
                if plain_name(name) in ACCURACY_NAMES
                else (np.inf, "a count")
            )
            if (wrong := table[name].notna() & ~numbers.between(0, limit)).any():
                raise ValueError(
                    f"{sheet.place(rows[wrong.idxmax()])} has "
                    f"{listing(table[name][wrong].iloc[:1])} in the column {name!r}; give {wanted}"
                )
            table[name] = numbers
    ids = usual_column(table.columns, "annotator") or table.columns[0]
    index = index_of(find_ids(table.pop(ids).tolist(), labels.annotators), "annotator")
    if labels.choices and "class" in table:
        classes = index_of(find_classes(table.pop("class"), labels.classes), "class")
        index = pd.MultiIndex.from_arrays([classes, index])
    return table.set_axis(index)


def find_classes(spellings: Iterable[Any], classes: pd.Index) -> list[Hashable]:
    """The class that each typed value stands for. One that is no class is returned as it is."""
    values = classes.tolist()
    find = ClassFinder(values)
    return [s if (code := find(s)) is None else values[code] for s in spellings]


def find_ids(spellings: Sequence[Any], ids: pd.Index) -> list[Hashable]:
    """The id that each typed value stands for. One that is no id is returned as it is."""
    values, found = ids.tolist(), id_positions(cells.index_text(spellings), ids)
    return [s if at < 0 else values[at] for s, at in zip(spellings, found, strict=True)]


def id_positions(wanted: pd.Index, ids: pd.Index) -> np.ndarray:
    if wanted.dtype != ids.dtype:
        wanted, is_whole = cells.index_text(wanted), ids.dtype.kind in "iu"
        wanted = wanted.str.removesuffix(".0") if is_whole else wanted  # as a spreadsheet saves 38
        ids = cells.index_text(ids)
    return ids.get_indexer(wanted)


def _true_classes(cell: Any, find: ClassFinder, labels: Labels) -> frozenset[Any] | None:
    """The positions of the classes that a cell names, or None if it says that they are unknown."""
    if find(cell) is not None:
        return frozenset([find(cell)])
    if cell in NOT_AVAILABLE:
        return None
    choices = listed(cell := text(cell)) if labels.choices else [cell]
    return frozenset(map(find, re.split("[|;,]", cell) if choices is None else choices))


def truth_columns(
    file: File, labels: Labels, options: Options
) -> tuple[Sheet, pa.ChunkedArray, pa.ChunkedArray]:
    sheet = read_sheet(file, options, Shape())
    names = sheet.names
    by_line = len(names) == 1 and isinstance(labels.items, pd.RangeIndex)
    has_header = sheet.kind == "typed" or roles_named(names[:1], options) > 0 or len(names) > 2
    if not has_header:  # unless the first row is an item and its class
        is_class = ClassFinder(labels.classes.tolist())(names[-1]) is not None
        has_header = not is_class and id_positions(cells.index_text(names[:1]), labels.items)[0] < 0
    if by_line or not has_header:
        sheet = read_sheet(file, options, Shape(has_header, blank_lines_count=by_line))
    if by_line:
        return sheet, pa.chunked_array([np.arange(len(sheet.read(0)))]), sheet.read(0)
    truths = [name for name in sheet.names if is_truth(name)]
    truth = options.label or next(iter(truths), None) or usual_column(sheet.names, "label")
    others = [name for name in sheet.names if name != truth]
    item = several(options.item) or several(usual_column(others, "item"))
    if len(names) == 2:
        item = item or others[:1]
        truth = truth or next((name for name in sheet.names if name not in item), None)
    if not item or truth is None:
        raise ValueError(f"it needs the columns item and truth, but has {listing(names, 20)}")
    return sheet, cells.joined([sheet.column(name) for name in item]), sheet.column(str(truth))


def _all_match(column: pa.ChunkedArray, every: str, some: str) -> bool:
    def holds(part: pa.ChunkedArray) -> bool:
        return pc.all(pc.match_substring_regex(part, every), min_count=0).as_py()

    return (
        holds(column[:100])
        and holds(column)
        and bool(pc.any(pc.match_substring_regex(column, some)).as_py())
    )


def _refuse_thousands_points(column: pa.ChunkedArray, name: str, sheet: Sheet) -> None:
    """2.566 may be thousands beside decimal commas, or beside whole hundreds that have no point."""
    others = r"^[+-]?\d+(,\d+)?$"
    if sheet.kind != "text" or not _all_match(
        column, f"{_THOUSANDS_POINTS}|{others}", _THOUSANDS_POINTS
    ):
        return
    is_pointed = pc.match_substring_regex(column, _THOUSANDS_POINTS)
    has_hundreds = pc.any(pc.match_substring_regex(column, r"^[+-]?[1-9]\d\d$")).as_py()
    is_lower = pc.all(pc.match_substring_regex(column.filter(is_pointed), r"^[+-]?\d\d?\.")).as_py()
    tidied = (cells.tidy(sheet.read(index)) for index in range(len(sheet.names)))
    has_decimal_commas = any(_all_match(one, _PLAIN_OR_COMMA, _DECIMAL_COMMA) for one in tidied)
    if has_decimal_commas or (has_hundreds and is_lower):
        row = pc.index(is_pointed, True).as_py()
        raise ValueError(
            f"{sheet.place(row)} has {column[row].as_py()} in the column {name!r}, whose point may "
            "separate thousands or decimals; save the numbers without thousands separators, and "
            "with one kind of decimal mark"
        )


def _numbers_if_all_are(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    if (integers := cells.plain_integers(column)) is not None:
        return integers.cast(pa.int64())
    if pc.any(pc.match_substring_regex(column, r"^[+-]?(0\d|\d{16,}$)")).as_py():
        return column
    try:
        return pc.replace_substring_regex(column, _DECIMAL_COMMA, r"\1\3.\2\4").cast(pa.float64())
    except pa.ArrowInvalid:
        pass
    if pc.all(pc.match_substring_regex(column, _GROUPED_DIGITS)).as_py():
        raise ValueError(
            f"the numbers in the column {name!r} have marks that may separate thousands or "
            "decimals; save them without thousands separators, and with a decimal point"
        )
    return column
