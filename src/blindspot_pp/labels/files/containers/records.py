"""JSON and JSON Lines, which `json` parses."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.sheet import Sheet, check_not_hollow

_BATCH_CHARACTERS = 2**20


def read_json(data: bytes) -> Sheet:
    """A list of objects, or one object per line."""
    first_line = next(line for line in _lines(data) if not line.isspace()).strip()
    if not (first_line.startswith("{") and first_line.endswith("}")):
        document = _parse(data, 1)
        records = document if isinstance(document, list) else [document]
        return records_sheet([records], lambda row: f"record {row + 1}")

    def batches() -> Iterator[list[Any]]:
        stream, line = _lines(data), 1
        while lines := stream.readlines(_BATCH_CHARACTERS):
            # Many lines parse four times as fast as one, and the brackets keep them apart.
            listed = "".join(lines).replace("\n", "],\n[")
            yield list(chain.from_iterable(_parse(f"[[{listed}]]", line)))
            line += len(lines)

    def place(row: int) -> str:
        filled = (number for number, line in enumerate(_lines(data), 1) if not line.isspace())
        return f"line {next(islice(filled, row, None), 'last')}"

    return records_sheet(batches(), place)


def records_sheet(batches: Any, place: Callable[[int], str]) -> Sheet:
    """Records are held by column, in which plain values take a tenth of the memory."""
    parts: list[tuple[int, dict[str, Any]]] = []
    keys: dict[str, None] = {}
    n_rows = n_values = 0
    for records in batches:
        if set(map(type, records)) - {dict}:
            row, odd = next(pair for pair in enumerate(records) if not isinstance(pair[1], dict))
            raise ValueError(f"{place(n_rows + row)} is {json.dumps(odd)[:40]}, not an object")
        own = dict.fromkeys(chain.from_iterable(records))
        keys |= own
        n_rows, n_values = n_rows + len(records), n_values + sum(map(len, records))
        check_not_hollow(n_rows, len(keys), n_values)
        parts.append((len(records), {key: _packed([r.get(key) for r in records]) for key in own}))
    if not n_rows:
        raise ValueError("there are no labels: the list is empty")
    names = list(keys)

    def values(name: str) -> list[Any]:
        found = (columns.get(name) or [None] * size for size, columns in parts)
        return list(chain.from_iterable(f if isinstance(f, list) else f.to_pylist() for f in found))

    def read(index: int) -> pa.ChunkedArray:
        found = [columns.get(names[index]) for _, columns in parts]
        kinds = {getattr(part, "type", None) for part in found}
        if len(kinds) == 1 and None not in kinds:
            return pa.chunked_array(found)
        return cells.column_of(values(names[index]))

    return Sheet(names, read, place, "typed", values=values)


def _packed(values: list[Any]) -> Any:
    with suppress(OverflowError, UnicodeError):
        if set(map(type, values)) in ({str}, {int}):
            return pa.array(values, pa.string() if type(values[0]) is str else pa.int64())
    return values


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8")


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
