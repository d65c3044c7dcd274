"""Tables with a row per item, such as its features or a model's predictions."""

from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.labels.columns import USUAL_NAMES, plain_name
from blindspot_pp.labels.encoding import index_of
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.containers.sources import Source, opened, read_sheet
from blindspot_pp.labels.files.options import Options, several
from blindspot_pp.labels.files.sheet import Shape
from blindspot_pp.labels.files.side_files import find_classes, id_positions, typed_table
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import listing


def read_by_item(source: Source, labels: Labels, item: Any = None) -> pd.DataFrame:
    """The other columns, indexed by the ids that `labels` has for the items, or else by their own.

    The ids are in the `item` columns if the table has those, or in the one with a usual name.
    """
    with opened(source) as file:
        sheet = read_sheet(file, Options(), Shape())
        names = [found for name in several(item) if (found := sheet.find(name))]
        if not names or len(names) < len(several(item)):
            usual = (name for tier in USUAL_NAMES["item"] for name in tier)
            names = [n for name in usual for n in sheet.names if plain_name(n) == name][:1]
        if not names:
            raise ValueError(f"it needs a column called item; it has {listing(sheet.names)}")
        table, rows = typed_table(sheet, names)
        column = cells.joined([sheet.column(name) for name in names])
        codes, ids = cells.code_ids(column, sheet.kind)
        if (nameless := codes[rows] < 0).any():
            raise ValueError(f"{sheet.place(rows[nameless][0])} has no item id; fill it in")
    position = id_positions(ids, labels.items)
    if labels.items.inferred_type == "string":
        ids = cells.index_text(ids)
    known = labels.items.to_flat_index().to_numpy(object)[position]
    index = index_of(np.where(position < 0, ids.to_numpy(object), known)[codes[rows]], "item")
    return table.drop(columns=names).set_axis(index)


def read_predictions(source: Source, labels: Labels, item: Any = None) -> pd.DataFrame:
    """A column per class, named for it or as `aggregate --proba` writes it."""
    table = read_by_item(source, labels, item)
    classes = labels.classes.tolist()
    if not set(classes) <= set(find_classes(table, labels.classes)):
        written = [name for name in table if name.casefold().startswith("p_")]
        table = table[written].rename(columns=lambda name: name[2:]) if written else table
    return table.set_axis(index_of(find_classes(table, labels.classes)), axis=1)
