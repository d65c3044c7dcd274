"""Excel and OpenDocument workbooks."""

import io
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from blindspot_pp.labels.checks.spellings import text
from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.sheet import (
    HEAD_ROWS,
    Shape,
    Sheet,
    find_header,
    roles_named,
)
from blindspot_pp.notices import counted, listing


def read_workbook(data: bytes, options: Options, shape: Shape) -> Sheet:
    try:
        tabs = _tabs(CalamineWorkbook.from_filelike(io.BytesIO(data)), options.sheet)
    except CalamineError as error:
        raise ValueError(f"cannot read it as a workbook ({error}); is it damaged?") from None
    heads = {name: [list(map(_text, row)) for row in tab[:HEAD_ROWS]] for name, tab in tabs.items()}
    name = _tab_with_labels(heads, options)
    notes = [f"read the sheet {name!r}; --sheet names another"] if len(tabs) > 1 else []
    names, skipped = [str(index) for index in range(len(tabs[name][0]))], 0
    if shape.header:
        above = find_header(heads[name], options)
        names, skipped = [cell.strip() for cell in heads[name][above]], above + 1
        if above:
            notes.append(f"skipped {counted(above, 'row')} above the header")
    rows = tabs[name][skipped:]

    def read(index: int) -> pa.ChunkedArray:
        return pa.chunked_array([[_text(row[index]) for row in rows]], pa.string())

    return Sheet(names, read, lambda row: f"row {skipped + row + 1}", "workbook", notes)


def _tabs(book: CalamineWorkbook, wanted: str | None) -> dict[str, list[list[Any]]]:
    """The rows of the sheet asked for, or else of each visible sheet that is not empty."""
    if wanted is None:
        names = [t.name for t in book.sheets_metadata if t.visible == SheetVisibleEnum.Visible]
    else:
        names = [name for name in book.sheet_names if name.casefold() == wanted.casefold()]
        if not names:
            raise ValueError(f"no sheet is called {wanted!r}; it has {listing(book.sheet_names)}")
    tabs = {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
            skip_empty_area=False, preserve_errors=True
        )
        for name in names
    }
    if not any(tabs.values()):
        raise ValueError("there are no labels: the sheet is empty")
    return {name: rows for name, rows in tabs.items() if rows}


def _tab_with_labels(heads: dict[str, list[list[str]]], options: Options) -> str:
    """Beside the labels, a workbook may hold notes or a list of classes, but no rival table."""
    rank = {
        name: (len(head[0]) > 1, roles_named(head[find_header(head, options)], options) > 0)
        for name, head in heads.items()
    }
    best = [name for name in heads if rank[name] == max(rank.values())]
    if len(best) > 1:
        raise ValueError(f"the sheets {listing(best)} could each be meant; choose one with --sheet")
    return best[0]


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    return cell.value if isinstance(cell, CellError) else text(cell)
