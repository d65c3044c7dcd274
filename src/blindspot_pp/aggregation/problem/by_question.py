"""Splits what the user says about a job of several questions among them."""

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd

from blindspot_pp.labels import columns
from blindspot_pp.labels.encoding import index_of
from blindspot_pp.notices import listing


def known_by_question(known: Any, questions: list[Hashable], what: str) -> dict[Hashable, Any]:
    """Gold, a truth or an audit, for each question that it names.

    It may map each question to its own, have a column or an index level of questions, or have a
    column of answers for each question.
    """
    if known is None:
        return {}
    if isinstance(known, Mapping) and not _maps_questions(known):
        is_paired = all(isinstance(key, tuple) and len(key) == 2 for key in known)
        index = pd.MultiIndex.from_tuples(known) if known and is_paired else index_of(known)
        known = pd.Series(list(known.values()), index, dtype=object)
    elif not isinstance(known, Mapping | pd.Series):
        known = columns.to_pandas(known)
    found = known if isinstance(known, Mapping) else _split(known, questions)
    if found is None and len(questions) > 1:
        raise ValueError(
            f"{what} must say which question it answers ({listing(questions)}); give it a column "
            f"question, or pass {{question: {what}}}"
        )
    found = {questions[0]: known} if found is None else found
    if unknown := [name for name in found if name not in questions]:
        raise ValueError(
            f"{what} names {listing(unknown)}, but the questions are {listing(questions)}"
        )
    return {name: part if what == "audit" else _answers(part) for name, part in found.items()}


def option_by_question(value: Any, questions: list[Hashable]) -> dict[Hashable, Any]:
    """An argument such as `classes`, which holds for all questions unless it names them."""
    if isinstance(value, Mapping) and value and all(key in questions for key in value):
        return dict(value)
    if isinstance(value, pd.DataFrame):
        found = _histories(value, questions) or _by_name(value, questions)
        return found or dict.fromkeys(questions, value)
    return dict.fromkeys(questions, value)


def _maps_questions(known: Mapping[Any, Any]) -> bool:
    return bool(known) and all(
        isinstance(v, Mapping | pd.Series | pd.DataFrame) for v in known.values()
    )


def _split(
    table: pd.DataFrame | pd.Series, questions: list[Hashable]
) -> dict[Hashable, Any] | None:
    named = [name for name in questions if name in getattr(table, "columns", ())]
    if (found := _by_name(table, questions)) is not None or not named:
        return found
    rest = table.drop(columns=named)
    return {name: rest.assign(truth=table[name]) for name in named}


def _by_name(table: Any, questions: list[Hashable]) -> dict[Hashable, Any] | None:
    """The rows of each question, if a column or a level of the index names them."""
    for column in getattr(table, "columns", ()):
        if columns.plain_name(column) in columns.QUESTION_NAMES:
            return {
                name: rows.drop(columns=column)
                for name, rows in table.groupby(column, observed=True)
            }
    index = table.index
    for level in range(index.nlevels if index.nlevels > 1 else 0):
        if index.names[level] == "question" or index.unique(level).isin(questions).all():
            return {
                name: rows.droplevel(level)
                for name, rows in table.groupby(level=level, observed=True)
            }
    return None


def _histories(table: pd.DataFrame, questions: list[Hashable]) -> dict[Hashable, Any]:
    """Each question's columns in the table of annotators across questions."""
    ids = [name for name in table if columns.usual_column([name], "annotator")]
    found = {}
    for question in (name for name in questions if f"accuracy[{name}]" in table):
        names = {f"{name}[{question}]": name for name in ("accuracy", "labels")}
        own = table[[*ids, *(name for name in names if name in table)]].rename(columns=names)
        found[question] = own.dropna(subset="accuracy")
    return found


def _answers(part: Any) -> Any:
    """A table of known answers as a Series by item."""
    if not isinstance(part, pd.DataFrame):
        return part
    if (item := columns.usual_column(part.columns, "item")) is not None:
        part = part.set_index(item)
    truth = next(filter(columns.is_truth, part), None) or columns.usual_column(
        part.columns, "label"
    )
    return part[columns.require_column(part.columns, truth or "truth")]
