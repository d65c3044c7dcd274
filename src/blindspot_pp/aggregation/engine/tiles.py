"""Packs patterns into blocks of one fixed shape, so that a new data set compiles nothing new.

A *tile* is a run of a block's columns. Each of its rows holds one item's labels, or a piece of
them when the item has more labels than the tile is wide. Items come longest first, so the rows of
a tile are nearly full.

A *band* is 1,024 rows with float32 sums of their own. A tile has one on a CPU, and many on a GPU.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from blindspot_pp.aggregation.engine.kernel import NO_LABEL
from blindspot_pp.aggregation.engine.patterns import Patterns

BAND_ROWS = 1 << 10  # their posteriors stay in a core's own cache
_GPU_ROWS = 1 << 20  # enough work per launch to fill the device
_GPU_NUMBERS = 1 << 28  # in a block, its shares and its sums together: 1 GB
_COLUMNS = 128
_COLUMNS_PER_TILE = 4
_SLOTS_PER_CELL = 8  # each band clears and adds a table of cells, which must stay a minor cost


class Block(NamedTuple):
    """Tiles side by side. Only the first `n_tiles` cost any time."""

    cells: Any  # (column, row)
    counts: Any  # (column, row), or None
    edges: Any  # (tile + 1,): tile t has the columns from edges[t] up to edges[t + 1]
    in_pieces: Any  # (tile,): whether some item takes several rows
    owner: Any  # (tile, row): the item, counted within the tile, whose labels the row holds
    weight: Any  # (tile, item)
    prior_row: Any  # (tile, item), or None if no item has a prior of its own
    first: Any  # (tile,): the position of its first pattern
    n_tiles: Any


class Tile(NamedTuple):
    """The patterns from `first` up to `last`, in rows of `width` labels."""

    first: int
    last: int
    width: int


def pack(patterns: Patterns, n_cells: int, n_classes: int) -> Iterator[tuple[Block, list[Tile]]]:
    """Blocks on the device, each with the tiles that it holds."""
    tiles, n_columns, n_rows = _layout(patterns.size, n_cells, n_classes)
    held: list[Tile] = []
    used = 0
    for tile in tiles:
        if used + tile.width > n_columns or len(held) == n_columns // _COLUMNS_PER_TILE:
            yield _fill(patterns, held, n_columns, n_rows), held
            held, used = [], 0
        held.append(tile)
        used += tile.width
    yield _fill(patterns, held, n_columns, n_rows), held


def _layout(size: np.ndarray, n_cells: int, n_classes: int) -> tuple[list[Tile], int, int]:
    """The tiles, and the columns and rows of a block. A GPU gets as many rows as it can afford."""
    n_rows = BAND_ROWS
    if jax.default_backend() != "cpu":
        while n_rows < _GPU_ROWS and n_rows * 4 < len(size):
            n_rows *= 4
    while True:
        tiles = list(_cut(size, n_rows))
        widths = [tile.width for tile in tiles]
        wanted = max(*widths, min(sum(widths) // 2, _SLOTS_PER_CELL * n_cells // BAND_ROWS))
        n_columns = _COLUMNS
        while n_columns < wanted:
            n_columns *= 4
        per_row = 3 * n_columns + (n_columns / _COLUMNS_PER_TILE + n_cells / BAND_ROWS) * n_classes
        if n_rows == BAND_ROWS or n_rows * per_row <= _GPU_NUMBERS:
            return tiles, n_columns, n_rows
        n_rows //= 4


def _cut(size: np.ndarray, n_rows: int) -> Iterator[Tile]:
    first = 0
    while first < len(size):
        upcoming = size[first : first + n_rows]
        width = -(-int(upcoming.sum()) // n_rows)
        taken = len(upcoming)
        if upcoming[0] > width:
            taken = int(np.searchsorted(np.cumsum(-(-upcoming // width)), n_rows, side="right"))
        yield Tile(first, first + taken, width)
        first += taken


def _fill(patterns: Patterns, tiles: list[Tile], n_columns: int, n_rows: int) -> Block:
    most_tiles = n_columns // _COLUMNS_PER_TILE
    block = Block(
        cells=np.full((n_columns, n_rows), NO_LABEL, np.int32),
        counts=None if patterns.count is None else np.zeros((n_columns, n_rows), np.float32),
        edges=np.zeros(most_tiles + 1, np.int32),
        in_pieces=np.zeros(most_tiles, bool),
        owner=np.zeros((most_tiles, n_rows), np.int32),
        weight=np.zeros((most_tiles, n_rows), np.float32),
        prior_row=patterns.priors and np.full((most_tiles, n_rows), -1, np.int32),
        first=np.zeros(most_tiles, np.int32),
        n_tiles=np.int32(len(tiles)),
    )
    for t, (first, last, width) in enumerate(tiles):
        start, size = patterns.start[first:last], patterns.size[first:last]
        block.edges[t + 1] = block.edges[t] + width
        block.weight[t, : len(size)] = patterns.weight[first:last]
        block.first[t] = first
        if patterns.priors:
            block.prior_row[t, : len(size)] = patterns.priors.row[first:last]
        if size[0] > width:
            pieces = -(-size // width)
            owner = np.repeat(np.arange(len(size)), pieces)
            skipped = (np.arange(len(owner)) - (np.cumsum(pieces) - pieces)[owner]) * width
            start, size = start[owner] + skipped, size[owner] - skipped
            block.in_pieces[t] = True
            block.owner[t, : len(owner)] = owner
        slot = np.arange(width)[:, None]
        entry = start + slot
        filled = slot < size if size.min() < width else True
        region = slice(block.edges[t], block.edges[t + 1]), slice(len(size))
        np.copyto(block.cells[region], patterns.cell.take(entry, mode="clip"), where=filled)
        if patterns.count is not None:
            np.copyto(block.counts[region], patterns.count.take(entry, mode="clip"), where=filled)
    return jax.device_put(block)
