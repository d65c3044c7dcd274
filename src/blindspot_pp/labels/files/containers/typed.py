"""Parquet, NumPy arrays and frames, whose columns keep their own types."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from blindspot_pp.labels import columns
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.containers.limits import MAX_ROWS
from blindspot_pp.labels.files.sheet import Sheet

_ROW_NAMES = "__index_level_0__"  # how pandas stores an index with no name


def read_parquet(content: bytes | Path) -> Sheet:
    import pyarrow.parquet as pq

    with _parquet_errors():
        source = content if isinstance(content, Path) else pa.py_buffer(content)
        dataset = pq.ParquetDataset(source, page_checksum_verification=True)
        names = dataset.schema.names
        n_rows = sum(part.metadata.num_rows for part in dataset.fragments)
    if not names:
        raise ValueError("it holds no Parquet file with columns, and no other file")
    if n_rows > MAX_ROWS:
        raise ValueError(f"it has over {MAX_ROWS:,} rows, the limit; read it with --scheduler")

    def read(index: int) -> pa.ChunkedArray:
        with _parquet_errors():
            column = dataset.read([names[index]]).column(0)
            column.validate(full=True)
            if len(column) != n_rows:
                raise OSError(f"the column {names[index]!r} lacks some rows")
            return column

    names.sort(key=lambda name: name != _ROW_NAMES)
    return Sheet(["" if name == _ROW_NAMES else name for name in names], read, _row, "typed")


def read_array(content: bytes) -> Sheet:
    array = np.load(io.BytesIO(content), allow_pickle=False)
    if array.ndim != 2:
        raise ValueError(f"expected a 2-D array with a row per item; got shape {array.shape}")
    names = [str(index) for index in range(array.shape[1])]
    return Sheet(names, lambda index: pa.chunked_array([array[:, index]]), _row, "typed")


def read_frame(table: Any) -> Sheet:
    frame = columns.to_pandas(table)
    if not frame.shape[1]:
        raise ValueError("there are no labels: it has no columns")
    if not isinstance(frame.index, pd.RangeIndex):
        frame = frame.reset_index(
            names=[name or "" for name in frame.index.names], allow_duplicates=True
        )
    names = list(map(str, frame.columns))

    def values(name: str) -> list[Any]:
        column = frame.iloc[:, names.index(name)].astype(object)
        found = column.where(column.notna(), None).tolist()
        return [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in found]

    def read(index: int) -> pa.ChunkedArray:
        if (column := frame.iloc[:, index]).dtype == object:
            return cells.column_of(values(names[index]))
        return pa.table([pa.array(column, from_pandas=True)], ["cells"]).column(0)

    return Sheet(names, read, _row, "typed", values=values)


def _row(row: int) -> str:
    return f"row {row + 1}"


@contextmanager
def _parquet_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        raise ValueError(f"cannot read it as Parquet: {str(error).strip()}") from error
