"""Plain tables, and the files and values that go with a set of labels, such as its truth."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from blindspot_pp.labels.columns import USUAL_NAMES, plain_name, usual_column
from blindspot_pp.labels.encoding import index_of
from blindspot_pp.labels.files import cells
from blindspot_pp.labels.files.answers import code_labels
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.sheet import Shape, Sheet, counted
from blindspot_pp.labels.files.sources import File, Source, opened, read_sheet
from blindspot_pp.labels.files.spellings import ClassFinder, neat
from blindspot_pp.labels.files.wide import TRUTH_NAMES
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import listing, warn

_DECIMAL_COMMA = r"^([+-]?\d+),(\d{1,2}|\d{4,})$|^([+-]?0),(\d+)$"  # 1,234 could be a thousand


def read_table(source: Source, text: Iterable[str] = (), **options: Any) -> pd.DataFrame:
    """Any table with a header, from any kind of file that `read_labels` takes.

    A column becomes numbers if all its cells are numbers, none like `007`, and it is not named in
    `text`. Only an empty cell is missing. `options` are `sheet`, `encoding` and `delimiter`.
    """
    with opened(source) as file:
        sheet = read_sheet(file, Options(**options), Shape())
        as_text = {sheet.find(name) for name in text}
        columns = {}
        for index, name in enumerate(sheet.names):
            column = sheet.read(index)
            if sheet.kind != "typed":
                column = cells.tidy(column) if sheet.kind == "text" else column
                column = pc.if_else(pc.equal(column, ""), None, column)
                column = column if name in as_text else _numbers_if_all_are(column)
            if name or column.null_count < len(column):
                columns[sheet.require(name) if name else f"column {index + 1}"] = column
        frame = pa.table(columns).to_pandas(integer_object_nulls=True).dropna(how="all")
        if frame.empty:
            raise ValueError("the table has no rows")
        return frame.reset_index(drop=True)


def read_truth(source: Source, labels: Labels, **options: Any) -> pd.Series:
    """Known classes by item, in the ids and classes of `labels`.

    The file has an item column and a truth column, with or without a header, or else one class
    per line in the order of the items. An empty cell is unknown. Items that `labels` lacks are left
    out with a warning. `options` are `item`, `label`, `missing`, `sheet`, `encoding`, `delimiter`.
    """
    chosen = Options(**options)
    with opened(source) as file:
        sheet, item, truth = _truth_columns(file, labels, chosen)
        codes, values = code_labels(truth, sheet)
        find, unknown = ClassFinder(labels.classes.tolist()), _spellings(chosen.missing)
        found = [-1 if neat(value) in unknown else find(value) for value in values.tolist()]
        if item is None:
            ids, position = pd.RangeIndex(len(codes)), np.arange(len(codes))
            position[len(labels.items) :] = -1
        else:
            id_codes, ids = cells.code_ids(item, sheet.kind, "item")
            if (nameless := (id_codes < 0) & (codes >= 0)).any():
                raise ValueError(f"{sheet.place(int(nameless.argmax()))} has no item id")
            position = np.append(_positions(ids, labels.items), -1)[id_codes]
            ids = ids.take(id_codes) if len(ids) else ids
        classes = np.array([-2 if code is None else code for code in found] + [-1])[codes]
        if (strange := (classes == -2) & (position >= 0)).any():
            row = int(strange.argmax())
            raise ValueError(
                f"{sheet.place(row)} has {listing([values[codes[row]]])}, which is not one of the "
                f"classes ({listing(labels.classes)}); correct it, or list them all with --classes"
            )
        known = pd.DataFrame({"item": position, "class": classes})[(classes >= 0) & (position >= 0)]
        if known.empty:
            raise ValueError(
                f"it gives no class for any labelled item; its ids are {listing(ids, 3)}, and "
                f"those of the labels are {listing(labels.items, 3)}"
            )
        known = known.drop_duplicates()
        if (again := known["item"].duplicated()).any():
            row = int(again.idxmax())
            raise ValueError(
                f"{sheet.place(row)} gives the item {listing([ids[row]])} a second class"
            )
    if len(absent := ids[(classes != -1) & (position < 0)]):
        warn(
            f"{file.name}: left out {counted(len(absent), 'item')} that the labels lack "
            f"({listing(absent, 3)})"
        )
    return pd.Series(labels.classes[known["class"]], labels.items[known["item"]], name="truth")


def read_annotators(source: Source, labels: Labels) -> pd.DataFrame:
    """A table about annotators, for `history=`, indexed by the ids that `labels` has for them."""
    table = read_table(source, text=[*USUAL_NAMES["annotator"][0], "class"])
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
    values, found = ids.tolist(), _positions(cells.index_text(spellings), ids)
    return [s if at < 0 else values[at] for s, at in zip(spellings, found, strict=True)]


def _positions(wanted: pd.Index, ids: pd.Index) -> np.ndarray:
    if wanted.dtype != ids.dtype:
        wanted, ids = cells.index_text(wanted), cells.index_text(ids)
    return ids.get_indexer(wanted)


def _spellings(values: Any) -> set[str]:
    return {neat(value) for value in several(values)}


def _truth_columns(
    file: File, labels: Labels, options: Options
) -> tuple[Sheet, pa.ChunkedArray | None, pa.ChunkedArray]:
    sheet = read_sheet(file, options, Shape())
    names = [name for name in sheet.names if name]
    find = ClassFinder(labels.classes.tolist())
    has_header = sheet.kind == "typed" or usual_column(names[:1], "item") is not None
    if not has_header and 0 < len(sheet.names) <= 2 and find(sheet.names[-1]) is not None:
        sheet = read_sheet(file, options, Shape(header=False, blank_lines_count=len(names) == 1))
        return (
            sheet,
            sheet.read(0) if len(sheet.names) > 1 else None,
            sheet.read(len(sheet.names) - 1),
        )
    truths = [name for name in names if plain_name(name) in TRUTH_NAMES]
    truth = options.label or next(iter(truths), None) or usual_column(names, "label")
    others = [name for name in sheet.names if name != truth and (name or sheet.names[0] == "")]
    item = several(options.item) or several(usual_column(others, "item"))
    if len(sheet.names) == 1:
        sheet = read_sheet(file, options, Shape(blank_lines_count=True))
        return sheet, None, sheet.read(0)
    if len(names) <= 2:
        item = item or others[:1]
        truth = truth or next((name for name in names if name not in item), None)
    if not item or truth is None:
        raise ValueError(
            f"it needs the columns item and truth, but has {listing(sheet.names, 20)}; rename them"
        )
    return sheet, cells.joined([sheet.column(name) for name in item]), sheet.column(str(truth))


def _numbers_if_all_are(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if (integers := cells.plain_integers(column)) is not None:
        return integers
    if pc.any(pc.match_substring_regex(column, r"^[+-]?(0\d|\d{16,}$)")).as_py():
        return column
    try:
        return pc.replace_substring_regex(column, _DECIMAL_COMMA, r"\1\3.\2\4").cast(pa.float64())
    except pa.ArrowInvalid:
        return column
