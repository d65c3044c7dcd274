"""A table of features as an array of finite numbers, the same way each time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from blindspot_pp.features import columns
from blindspot_pp.features.clocks import counts_time
from blindspot_pp.notices import listing, warn

_MOST_LEVELS = 100  # of one category column; rarer ones share a row of zeros
_ENOUGH = 10  # rows, for a gap or "some other category" to be something a model has learnt
_LARGEST = 1e30  # from here on a value is a gap: infinity, or a sensor's stand-in for it

Table: TypeAlias = pd.DataFrame | np.ndarray  # an array holds floats


class Feature(NamedTuple):
    """One encoded column, as `pandas.DataFrame.query` would write it."""

    name: str
    opposite: str | None = None  # for a yes or no: what holds where it is 0


@dataclass(frozen=True)
class Encoding:
    """Numbers and the components of vectors come first, then flags for gaps, then categories.

    Its fields are plain data, so that it can be saved.
    """

    names: list[str]  # of all the table's columns
    numeric: np.ndarray  # the columns of numbers and vectors
    widths: np.ndarray  # for each of those: a vector's length, or 0 for a number
    fill: np.ndarray  # (component,) what stands in for a gap
    gaps: np.ndarray  # (component,) how many were seen
    levels: dict[int, dict[str, Any]]  # by column: each common category's key and value
    others: dict[int, int]  # by column: how many rows had some other category

    @classmethod
    def unchanged(cls, names: list[str]) -> "Encoding":
        zeros = np.zeros(len(names), int)
        return cls(names, np.arange(len(names)), zeros, zeros.astype(float), zeros, {}, {})

    @classmethod
    def of(cls, table: Table, names: list[str], target: np.ndarray | None = None) -> "Encoding":
        """Learn what each column holds. Clocks, ids and free text are left out, with a warning."""
        frame = pd.DataFrame(table, copy=False).set_axis(names, axis=1)
        blocks, widths, levels, others, clocks, texts = {}, [], {}, {}, [], []
        for place, (name, cells) in enumerate(frame.items()):
            kind = columns.kind_of(cells)
            if kind == "vector":
                blocks[place] = columns.vectors(cells)
                widths.append(blocks[place].shape[1])
            elif kind == "number":
                values = columns.numbers(cells)
                if len(names) > 1 and counts_time(values, target):
                    clocks.append(name)
                else:
                    blocks[place] = values[:, None]
                    widths.append(0)
            elif kind == "time" or _names_stretches(cells, target):
                clocks.append(name)
            else:
                common, rest = _common_levels(cells)
                if rest > len(cells) / 2:
                    texts.append(name)
                else:
                    levels[place], others[place] = common, rest
        reasons = {"only count time": clocks, "hold ids or free text, not categories": texts}
        left_out = [f"that {why}: {listing(which)}" for why, which in reasons.items() if which]
        note = f"left out the columns {'; and those '.join(left_out)}"
        if not blocks and not levels:
            raise ValueError(f"there are no features, having {note}")
        if left_out:
            warn(note)
        parts = [part for block in blocks.values() for part in block.T]
        gaps = np.array([np.count_nonzero(_missing(part)) for part in parts], int)
        fill = [
            np.median(part[~_missing(part)]) if 0 < n < len(part) else 0.0
            for part, n in zip(parts, gaps, strict=True)
        ]
        numeric = np.array(list(blocks), int)
        return cls(names, numeric, np.array(widths, int), np.array(fill), gaps, levels, others)

    @cached_property
    def left_out(self) -> list[str]:
        used = {*self.numeric.tolist(), *self.levels}
        return [name for place, name in enumerate(self.names) if place not in used]

    @property
    def features(self) -> list[Feature]:
        quoted = [name if name.isidentifier() else f"`{name}`" for name in self.names]
        parts = [
            f"{quoted[place]}.str[{i}]" if width else quoted[place]
            for place, width in zip(self.numeric, self.widths, strict=True)
            for i in range(width or 1)
        ]

        def flag(name: str, value: Any) -> Feature:
            if value is None:
                return Feature(f"{name}.isna()", f"{name}.notna()")
            return Feature(f"{name} == {value!r}", f"{name} != {value!r}")

        return [
            *map(Feature, parts),
            *(flag(parts[i], None) for i in self._flagged),
            *(flag(quoted[i], v) for i, levels in self.levels.items() for v in levels.values()),
        ]

    def apply(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """The numbers, and whether each row is free of gaps and categories that were not learnt."""
        values = self._components(table)
        familiar, parts = np.ones(len(values), bool), []
        if not np.abs(values).max(initial=0) < _LARGEST or len(self._flagged):
            missing = _missing(values)
            familiar = familiar & ~missing[:, self.gaps < _ENOUGH].any(axis=1)
            values = np.where(missing, self.fill, values)
            parts.append(missing[:, self._flagged])
        for place, levels in self.levels.items():
            codes, _, keys = columns.categories(_column(table, place, self.names))
            order = {key: i for i, key in enumerate(levels)}
            found = np.array([order.get(key, -1) for key in keys])[codes]
            familiar &= (found >= 0) | (self.others[place] >= _ENOUGH)
            parts.append(found[:, None] == np.arange(len(levels)))
        return np.hstack([values, *parts]) if parts else values, familiar

    @cached_property
    def _owners(self) -> np.ndarray:
        """The column that each component comes from."""
        return self.numeric.repeat(np.maximum(self.widths, 1))

    @cached_property
    def _flagged(self) -> np.ndarray:
        """The first component with gaps in each column that has any."""
        gappy = np.flatnonzero(self.gaps)
        return gappy[np.unique(self._owners[gappy], return_index=True)[1]]

    def _components(self, table: Table) -> np.ndarray:
        if isinstance(table, np.ndarray) and len(self.fill) == len(self.numeric):
            return table if len(self.numeric) == len(self.names) else table[:, self.numeric]
        cells = (_column(table, place, self.names) for place in self.numeric)
        blocks = [
            columns.vectors(column, width) if width else columns.numbers(column)
            for column, width in zip(cells, self.widths, strict=True)
        ]
        return np.column_stack([np.empty((len(table), 0)), *blocks])


def _missing(values: np.ndarray) -> np.ndarray:
    return ~(np.abs(values) < _LARGEST)


def _column(table: Table, place: int, names: list[str]) -> pd.Series:
    cells = table[:, place] if isinstance(table, np.ndarray) else table.iloc[:, place]
    return pd.Series(cells, name=names[place], copy=False)


def _common_levels(cells: pd.Series) -> tuple[dict[str, Any], int]:
    """The commonest categories by key, and the number of rows with some other one."""
    codes, values, keys = columns.categories(cells)
    found = pd.DataFrame({"key": keys, "n": np.bincount(codes, minlength=len(keys))})
    counts = found.groupby("key").n.sum().sort_values(ascending=False, kind="stable")
    common = counts[counts > (len(counts) > _MOST_LEVELS)][:_MOST_LEVELS]
    spelling = dict(zip(keys[::-1], values[::-1], strict=True)) | {"": None}
    return {key: spelling[key] for key in sorted(common.index)}, int(len(cells) - common.sum())


def _names_stretches(cells: pd.Series, target: np.ndarray | None) -> bool:
    """Whether the categories follow one another and never return, as the names of runs do."""
    codes = columns.categories(cells)[0]
    in_turn = (np.diff(codes) >= 0).all() and codes[-1] < len(codes) / 2
    return bool(in_turn) and counts_time(codes.astype(float), target)
