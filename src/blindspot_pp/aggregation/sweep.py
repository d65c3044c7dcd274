"""The one driver: runs the kernel over every tile, on all cores or on the GPU."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from blindspot_pp.aggregation.kernel import accumulate, evidence
from blindspot_pp.aggregation.patterns import Patterns
from blindspot_pp.aggregation.tiles import Block, pack


class Parameters(Protocol):
    """What a method knows at one step: a tuple of arrays with a rule for judging items."""

    @property
    def table(self) -> Array:
        """(cell, column): what each label adds to its item's evidence."""

    def judge(self, evidence: Array, gold: Array) -> tuple[Array, Array]:
        """From (item, column) evidence and known classes: (item, class) shares, and (item,) score."""


class Totals(NamedTuple):
    """Sums over items, which is all that a method needs for its next step."""

    labels: Any  # (cell, class): expected labels given to items of each class
    items: Any  # (class,): expected items
    score: Any  # the log-likelihood, for methods that have one

    def plus(self, other: "Totals") -> "Totals":
        return Totals(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


class Sweeps(Protocol):
    """Labels that can be swept, on this machine or across a cluster."""

    def totals(self, parameters: Parameters) -> Totals: ...


class Tiled:
    """Patterns, copied to the device once and ready to be swept."""

    def __init__(self, patterns: Patterns, n_cells: int) -> None:
        self._of_item = patterns.of_item
        self._n_patterns = len(patterns.size)
        blocks = list(pack(patterns, n_cells))
        n_lanes = min(_n_cores(), len(blocks)) if jax.default_backend() == "cpu" else 1
        self._lanes = [blocks[lane::n_lanes] for lane in range(n_lanes)]

    def totals(self, parameters: Parameters) -> Totals:
        """One pass that keeps only the sums."""
        return self._sweep(parameters, None)

    def shares(self, parameters: Parameters, n_classes: int) -> tuple[Totals, np.ndarray]:
        """One pass that also keeps each item's shares. An item with no label gets NaN."""
        kept = np.empty((self._n_patterns + 1, n_classes), dtype=np.float32)
        kept[-1] = np.nan
        totals = self._sweep(parameters, kept)
        return totals, kept.take(self._of_item, axis=0)

    def _sweep(self, parameters: Parameters, kept: np.ndarray | None) -> Totals:
        def run_lane(lane: int) -> Totals:
            running = None
            for block, tiles in self._lanes[lane]:
                totals, shares = _sweep_block(parameters, block, keep=kept is not None)
                running = totals if running is None else _add(running, totals)
                if kept is not None:
                    for tile, rows in zip(tiles, np.asarray(shares), strict=False):
                        kept[tile.first : tile.last] = rows[: tile.last - tile.first]
            return running  # type: ignore[return-value]

        # JAX queues one thread's calls in order, so each core needs a thread of its own.
        others = [_pool().submit(run_lane, lane) for lane in range(1, len(self._lanes))]
        totals = run_lane(0)
        for other in others:
            totals = _add(totals, other.result())
        return totals


_add: Callable[[Totals, Totals], Totals] = jax.jit(Totals.plus, donate_argnums=0)


@partial(jax.jit, static_argnames="keep")
def _sweep_block(parameters: Parameters, block: Block, keep: bool) -> tuple[Totals, Array | None]:
    """A block's totals start from zero, so that float32 error does not grow with the data."""
    table = parameters.table
    no_evidence = jnp.zeros((block.cells.shape[1], table.shape[1]), table.dtype)

    def column(j: Array) -> tuple[Array, Array | None]:
        return block.cells[j][None], None if block.counts is None else block.counts[j][None]

    def sweep_tile(t: Array, state: tuple[Totals, Array | None]) -> tuple[Totals, Array | None]:
        totals, kept = state
        first, last, owner = block.edges[t], block.edges[t + 1], block.owner[t]
        by_row = lax.fori_loop(
            first, last, lambda j, e: e + evidence(table, *column(j)), no_evidence
        )
        by_item = lax.cond(block.in_pieces[t], no_evidence.at[owner].add, lambda e: e, by_row)
        shares, score = parameters.judge(by_item, block.gold[t])
        weighted = shares * block.weight[t][:, None]
        spread = lax.cond(block.in_pieces[t], lambda w: w[owner], lambda w: w, weighted)
        totals = Totals(
            lax.fori_loop(
                first, last, lambda j, s: accumulate(s, spread, *column(j)), totals.labels
            ),
            totals.items + weighted.sum(axis=0),
            totals.score + (score * block.weight[t]).sum(),
        )
        return totals, None if kept is None else kept.at[t].set(shares)

    n_classes = jax.eval_shape(parameters.judge, no_evidence, block.gold[0])[0].shape[1]
    zeros = partial(jnp.zeros, dtype=table.dtype)
    start = Totals(zeros((len(table), n_classes)), zeros(n_classes), zeros(()))
    kept = zeros((*block.owner.shape, n_classes)) if keep else None
    return lax.fori_loop(0, block.n_tiles, sweep_tile, (start, kept))


def _n_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_n_cores(), thread_name_prefix="blindspot-sweep")
