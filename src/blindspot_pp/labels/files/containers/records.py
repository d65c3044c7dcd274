"""JSON and JSON Lines."""

import io
import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from blindspot_pp.labels.files.cleaning.cells import column_of
from blindspot_pp.labels.files.sheet import Sheet

_FLAT_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_(), float: pa.float64()}


def read_json(data: bytes) -> Sheet:
    """A list of objects, or one object per line."""
    first_line = next(_lines(data))[1].strip()
    if not (first_line.startswith("{") and first_line.endswith("}")):
        document = _parse(data, 1)
        records = document if isinstance(document, list) else [document]
        return _sheet(records, lambda row: f"record {row + 1}")

    def place(row: int) -> str:
        return f"line {next(islice(_lines(data), row, None))[0]}"

    if (table := _flat_table(data)) is not None:
        return Sheet(table.column_names, table.column, place, "typed")
    return _sheet([_parse(line.rstrip(), number) for number, line in _lines(data)], place)


def _lines(data: bytes) -> Iterator[tuple[int, str]]:
    lines = enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8"), 1)
    return ((number, line) for number, line in lines if not line.isspace())


def _parse(content: str | bytes, first_line: int) -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {first_line + error.lineno - 1}, column {error.colno} is not valid JSON "
            f"({error.msg}); is the file cut short or edited by hand?"
        ) from None
    except RecursionError:
        raise ValueError(f"the JSON from line {first_line} is nested too deeply to read") from None


def _flat_table(data: bytes) -> pa.Table | None:
    """Arrow's much faster reading, if every line has the first one's keys and simple types."""
    number, line = next(_lines(data))
    first = _parse(line, number)
    if not first or not all(type(value) in _FLAT_TYPES for value in first.values()):
        return None
    if any(type(value) is float and value.is_integer() for value in first.values()):
        return None  # it may be an id, and floats would round long ones
    schema = pa.schema({key: _FLAT_TYPES[type(value)] for key, value in first.items()})
    options = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
    try:
        return pyarrow.json.read_json(pa.BufferReader(data), parse_options=options)
    except pa.ArrowInvalid:
        return None


def _sheet(records: list[Any], place: Any) -> Sheet:
    if not records:
        raise ValueError("there are no labels: the list is empty")
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise ValueError(f"{place(row)} is {json.dumps(record)[:40]}, not an object with keys")
    keys = list(dict.fromkeys(chain.from_iterable(records)))

    def read(index: int) -> pa.ChunkedArray:
        key = keys[index]
        return column_of([record.get(key) for record in records])

    return Sheet(keys, read, place, "typed", parsed=records)
