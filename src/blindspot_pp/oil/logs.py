"""Feedback on an agent as a table, and reading it from a log file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blindspot_pp.labels.columns import plain_name, require_column
from blindspot_pp.labels.files import read_table
from blindspot_pp.notices import listing, warn

_FEEDBACK_NAMES = ("feedback", "unacceptable", "label", "corrected", "mismatch")
# As features these would make every step look new, or leak what happened after it.
_BOOKKEEPING = {
    *("id", "index", "row", "column1", "run", "seed", "episode", "step", "timestep", "time"),
    *("timestamp", "action", "reward", "done", "terminated", "truncated"),
}
_FLAGS = {"0": 0, "1": 1, "false": 0, "true": 1}
_ANSWERS = _FLAGS | {"no": 0, "yes": 1}
_VERDICTS = _FLAGS | {"acceptable": 0, "unacceptable": 1}


class FeedbackLog(NamedTuple):
    """One row per label, in the order that `BlindSpotDetector.fit(*log)` takes."""

    observations: np.ndarray | pd.DataFrame
    feedback: np.ndarray  # 1 for unacceptable
    exact: np.ndarray | None


def read_feedback(
    source: Any,
    *,
    features: Sequence[str] | None = None,
    feedback: str | None = None,
    exact: str | None = None,
    **options: Any,
) -> FeedbackLog:
    """Read a log with a row per step, from any kind of file that `read_labels` takes.

    Args:
        source: A path, an open file, or "-" for standard input.
        features: The columns that the agent observes. Default: all the others, except bookkeeping
            such as episode, step, time, action and reward.
        feedback: The column with 1 for unacceptable. Default: the one called feedback,
            unacceptable, label, corrected or mismatch. Rows where it is empty are left out.
        exact: The column with 1 for exact feedback. Default: the one called exact, if any.
        **options: `sheet`, `encoding` and `delimiter`.
    """
    table = read_table(source, **options)
    with naming(source):
        feedback = _column(table, feedback, _FEEDBACK_NAMES, "feedback")
        if feedback is None:
            raise ValueError(
                f"no feedback column among {listing(table, 20)}; name it with --feedback"
            )
        exact = _column(table, exact, ("exact",), "exact")
        others = [name for name in table if name not in (feedback, exact)]
        features = features or [name for name in others if plain_name(name) not in _BOOKKEEPING]
        if not features or feedback in features:
            raise ValueError(
                f"name the columns that the agent observes with --feature: {listing(others, 20)}"
            )
        given = table[table[feedback].notna()]
        if given.empty:
            raise ValueError(f"the column {feedback!r} is empty, so there is no feedback")
        if len(given) < len(table):
            warn(f"left out {len(table) - len(given):,} of {len(table):,} rows, with no feedback")
        # Under a heading such as "label", a yes could mean either.
        words = _VERDICTS if plain_name(feedback) in ("feedback", "label") else _VERDICTS | _ANSWERS
        return FeedbackLog(
            observation_columns(given, features),
            _flags(given[feedback], words),
            None if exact is None else _flags(given[exact], _ANSWERS).astype(bool),
        )


def observation_columns(table: pd.DataFrame, features: Sequence[str]) -> pd.DataFrame:
    """These columns as finite numbers. True and false count as 1 and 0."""
    columns = {}
    for name in features:
        cells = table[require_column(table.columns, name)]
        columns[name] = _numbers(cells, _FLAGS)
        _refuse(
            cells, ~np.isfinite(columns[name]), "give a number, or choose others with --feature"
        )
    return pd.DataFrame(columns)


@contextmanager
def naming(source: Any) -> Iterator[None]:
    """Put the file's name before the message of any bad input found in the block."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def _column(table: pd.DataFrame, chosen: str | None, usual: Sequence[str], role: str) -> str | None:
    if chosen is not None:
        return str(require_column(table.columns, chosen))
    found = [name for name in table if plain_name(name) in usual]
    if len(found) > 1:
        raise ValueError(f"the columns {listing(found)} could each be {role}; choose with --{role}")
    return found[0] if found else None


def _numbers(cells: pd.Series, words: Mapping[str, int]) -> np.ndarray:
    if not pd.api.types.is_numeric_dtype(cells):
        texts = cells.astype(str).str.strip().str.casefold()
        cells = pd.to_numeric(texts, errors="coerce").fillna(texts.map(words))
    return cells.to_numpy(float, na_value=np.nan)


def _flags(cells: pd.Series, words: Mapping[str, int]) -> np.ndarray:
    numbers = _numbers(cells, words)
    _refuse(cells, ~np.isin(numbers, (0, 1)), f"give one of {listing(words)}")
    return numbers.astype(int)


def _refuse(cells: pd.Series, wrong: np.ndarray, remedy: str) -> None:
    if wrong.any():
        row, value = next(iter(cells[wrong].items()))
        holds = "is empty" if pd.isna(value) is True else f"holds {listing([value])}"
        raise ValueError(f"the column {cells.name!r} {holds} in data row {row + 1}; {remedy}")
