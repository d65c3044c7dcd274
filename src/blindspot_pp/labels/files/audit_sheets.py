"""The sheet that a person fills in for an audit, and the columns that describe the items."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from blindspot_pp.labels.columns import USUAL_NAMES, plain_name
from blindspot_pp.labels.encoding import recode
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.containers.sources import Source, files_in, opened, read_sheet
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.sheet import Shape, Sheet
from blindspot_pp.labels.files.side_files import id_positions, read_truth, truth_columns
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import listing

_USUAL_ITEM_NAMES = [name for names in USUAL_NAMES["item"] for name in names]


def read_audit(path: Source, labels: Labels, scores: bool = False) -> pd.DataFrame:
    """A filled sheet as `audit=` takes it. A row with no answer is kept.

    It is read as `read_truth` reads a file, with the column chance if there is one. Answers
    that are `scores` need not be among the labels, and stay text.
    """
    with opened(path) as file:
        sheet = read_sheet(file, Options(), Shape())
        # The columns that show an item may have any name, even a usual one for these.
        is_ours = sheet.find("item") and sheet.find("truth")
        named: dict[str, Any] = {"item": "item", "label": "truth"} if is_ours else {}
        sheet, item, truth = truth_columns(file, labels, Options(**named))
        if not cells.has_values(truth):
            raise ValueError("its truth column is empty; fill it in, and save the file")
        position = _item_positions(item, sheet, labels)
        rows = np.flatnonzero(position >= 0)
        if (again := pd.Index(position[rows]).duplicated()).any():
            raise ValueError(
                f"{sheet.place(rows[again][0])} repeats an item; keep one row for each"
            )
        table = pd.DataFrame(index=labels.items[position[rows]])
        if (chance := sheet.optional("chance")) is not None:
            table["chance"] = _chances(chance, rows, sheet)
        if scores:
            if len(absent := np.flatnonzero((position < 0) & (_texts(truth, sheet) != ""))):
                raise ValueError(f"{sheet.place(absent[0])} has an item that the ratings lack")
            return table.assign(truth=_texts(truth, sheet).iloc[rows].to_numpy())
    return table.assign(truth=read_truth(path, labels, **named).astype(object))


def read_item_columns(
    sources: Sequence[Source], names: Sequence[str], labels: Labels, options: Options
) -> pd.DataFrame:
    """Columns that have one value per item, such as its text, as text in the items' order."""
    found = []
    for source in chain.from_iterable(map(files_in, sources)):
        with opened(source) as file:
            sheet = read_sheet(file, options, Shape())
            position = _rows_items(sheet, labels, options)
            columns = {name: _texts(sheet.column(name), sheet) for name in names}
            found.append(pd.DataFrame(columns).set_axis(position)[position >= 0])
    rows, table = pd.concat(found), pd.DataFrame(index=labels.items)
    for name, column in rows.items():
        values = column[column != ""].reset_index().drop_duplicates()
        values = values.set_index(values.columns[0]).iloc[:, 0]
        if values.index.has_duplicates:
            item = values.index[values.index.duplicated()][0]
            raise ValueError(
                f"the item {listing([labels.items[item]])} has several values in the column "
                f"{name!r} ({listing(values[item], 3)}). If those are different items, as when "
                f"systems answer the same prompt, name both columns: --item ID,{name}"
            )
        table[name] = values.reindex(range(len(table))).to_numpy()
    return table


def _rows_items(sheet: Sheet, labels: Labels, options: Options) -> np.ndarray:
    """Each row's item: by the named columns, else by the one that holds the ids, else in order."""
    if (named := several(options.item)) and all(map(sheet.find, named)):
        return _item_positions(cells.joined(list(map(sheet.column, named))), sheet, labels)
    usual = [name for name in sheet.names if plain_name(name) in _USUAL_ITEM_NAMES]
    n_items = len(labels.items)
    if not usual and isinstance(labels.items, pd.RangeIndex) and len(sheet.read(0)) == n_items:
        return np.arange(n_items)
    for index in sorted(range(len(sheet.names)), key=lambda i: sheet.names[i] not in usual):
        position = _item_positions(sheet.read(index), sheet, labels)
        if 2 * len(np.unique(position[position >= 0])) > n_items:
            return position
    raise ValueError(
        f"none of its columns ({listing(sheet.names)}) holds the items' ids "
        f"({listing(labels.items, 3)}); give a table with a column item to --items"
    )


def _item_positions(column: pa.ChunkedArray, sheet: Sheet, labels: Labels) -> np.ndarray:
    codes, ids = cells.code_ids(column, sheet.kind)
    return recode(codes, id_positions(ids, labels.items))


def _texts(column: pa.ChunkedArray, sheet: Sheet) -> pd.Series:
    texts = cells.as_text(column)
    return (cells.tidy(texts) if sheet.kind == "text" else texts).to_pandas()


def _chances(column: pa.ChunkedArray, rows: np.ndarray, sheet: Sheet) -> np.ndarray:
    texts = _texts(column, sheet).iloc[rows]
    numbers = pd.to_numeric(texts.str.replace(",", ".").str.rstrip("% "), errors="coerce")
    chance = numbers.to_numpy(float) / np.where(texts.str.endswith("%"), 100, 1)
    if (wrong := ~((chance > 0) & (chance <= 1))).any():
        raise ValueError(
            f"{sheet.place(rows[wrong][0])} has the chance {listing(texts[wrong][:1])}; keep the "
            "numbers that sample wrote, and give items that you chose yourself to --gold"
        )
    return chance
