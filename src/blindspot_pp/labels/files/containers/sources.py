"""Opens a path or a stream, and reads it as a `Sheet` according to what it holds."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.sheet import Shape, Sheet

MAX_BYTES = 8 * 2**30

Source = str | os.PathLike[str] | IO[Any]

# Guesses among the single-byte code pages go wrong on a few short labels, so only one is offered.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_PARQUET = b"PAR1\x15"
_ROW_NAMES = "__index_level_0__"  # how pandas stores an index with no name
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'\s*(\[\s*[\[\]{]|\{\s*["}])')


class File(NamedTuple):
    """A file's bytes, decompressed. Parquet stays on disk until its columns are chosen."""

    name: str
    content: bytes | Path


@contextmanager
def opened(source: Source) -> Iterator[File]:
    """Load `source`, and put its name before the message of any bad input found in the block."""
    if isinstance(source, str | os.PathLike):
        name = "standard input" if str(source) == "-" else os.fspath(source)
    elif hasattr(source, "read"):
        name = str(getattr(source, "name", "the stream"))
    else:
        raise TypeError(f"expected a path or an open file, not a {type(source).__name__}")
    try:
        yield File(name, _content(source))
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(f"{name}: no such file") from None
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException) as error:
        if isinstance(error, MemoryError):
            raise
        raise ValueError(f"{name}: {error}") from error


def read_sheet(file: File, options: Options, shape: Shape) -> Sheet:
    """Each kind's reader is imported only when it is needed, so that commands start quickly."""
    content = file.content
    if isinstance(content, Path) or content.startswith(_PARQUET):
        return _parquet(content)
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        return _array(content)
    if content.startswith(_WORKBOOKS):
        from blindspot_pp.labels.files.containers.workbooks import read_workbook

        return read_workbook(content, options, shape)
    content, notes = _utf8(content, options.encoding)
    if not content or content.isspace():
        raise ValueError("there are no labels: the file is empty")
    if _JSON.match(content) or re.search(r"\.(nd)?jsonl?(\.gz)?$", file.name, re.IGNORECASE):
        from blindspot_pp.labels.files.containers.records import read_json

        sheet = read_json(content)
    else:
        from blindspot_pp.labels.files.containers.delimited import read_delimited

        sheet = read_delimited(content, options, shape)
    sheet.notes.extend(notes)
    return sheet


def _content(source: Source) -> bytes | Path:
    if not isinstance(source, str | os.PathLike):
        data = source.read()
    elif str(source) == "-":
        data = getattr(sys.stdin, "buffer", sys.stdin).read()
    elif (path := Path(source).expanduser()).is_dir():
        return path
    else:
        with path.open("rb") as stream:
            if path.is_file() and stream.peek().startswith(_PARQUET):
                return path
            is_small = path.is_file() and path.stat().st_size <= MAX_BYTES
            data = stream.read() if is_small else _within_limit(stream)
    data = data.encode() if isinstance(data, str) else data
    return _within_limit(gzip.open(io.BytesIO(data))) if data.startswith(b"\x1f\x8b") else data


def _within_limit(stream: Any) -> bytes:
    data = io.BytesIO()
    while block := stream.read(2**22):
        if data.write(block) and data.tell() > MAX_BYTES:
            raise ValueError(f"it holds over {MAX_BYTES >> 30} GB, the limit; save it as Parquet")
    return data.getvalue()


def _utf8(data: bytes, encoding: str | None) -> tuple[bytes, list[str]]:
    import chardet

    guess = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    try:
        decoded = data.decode(encoding or guess or "utf-8").encode()
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"it is not text, Parquet, a workbook or a NumPy array, or it needs another --encoding "
            f"({error})"
        ) from None
    is_guess = encoding is None and guess == "Windows-1252"
    return decoded, [f"decoded as {guess}; --encoding names another"] if is_guess else []


def _parquet(content: bytes | Path) -> Sheet:
    import pyarrow.parquet as pq

    with _parquet_errors():
        source = content if isinstance(content, Path) else pa.py_buffer(content)
        dataset = pq.ParquetDataset(source, page_checksum_verification=True)
        names = dataset.schema.names
    if not names:
        raise ValueError("it holds no Parquet file with columns; for other kinds, name the files")

    def read(index: int) -> pa.ChunkedArray:
        with _parquet_errors():
            column = dataset.read([names[index]]).column(0)
            column.validate(full=True)
            return column

    names.sort(key=lambda name: name != _ROW_NAMES)
    shown = ["" if name == _ROW_NAMES else name for name in names]
    return Sheet(shown, read, lambda row: f"row {row + 1}", "typed")


@contextmanager
def _parquet_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        raise ValueError(f"cannot read it as Parquet: {str(error).strip()}") from error


def _array(content: bytes) -> Sheet:
    array = np.load(io.BytesIO(content), allow_pickle=False)
    if array.ndim != 2:
        raise ValueError(f"expected a 2-D array with a row per item; got shape {array.shape}")
    names = [str(index) for index in range(array.shape[1])]
    return Sheet(
        names, lambda index: pa.chunked_array([array[:, index]]), lambda i: f"row {i + 1}", "typed"
    )
