"""Several questions about each item. Each is aggregated by itself, with its own classes."""

import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from blindspot_pp import storage
from blindspot_pp.aggregation.analysis.agreement import score_questions
from blindspot_pp.aggregation.multilabel import MultiResult
from blindspot_pp.aggregation.problem.by_question import known_by_question, option_by_question
from blindspot_pp.aggregation.results import summary
from blindspot_pp.aggregation.results.result import Result
from blindspot_pp.labels.table import Questions
from blindspot_pp.notices import about_question, listing, printable

_FLAGS = ("spammer", "inverted")


@dataclass(frozen=True, eq=False, repr=False)
class QuestionResults:
    """What `aggregate` found for each question. Tables are indexed by question, then by item."""

    by_question: Mapping[Hashable, Result | MultiResult]
    """Each question's own result, which `results[question]` gives too."""

    def __getitem__(self, question: Hashable) -> Result | MultiResult:
        if question not in self.by_question:
            raise KeyError(f"no question is called {question!r}; they are {listing(self)}")
        return self.by_question[question]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.by_question)

    def __len__(self) -> int:
        return len(self.by_question)

    @cached_property
    def labels(self) -> pd.Series:
        """The most probable class for each question and item."""
        return self._stacked(lambda part, _: part.labels.astype(object))

    @cached_property
    def confidence(self) -> pd.Series:
        return self._stacked(lambda part, _: part.confidence)

    @cached_property
    def ties(self) -> pd.Series:
        return self._stacked(lambda part, _: part.ties)

    @property
    def converged(self) -> bool:
        return all(part.converged for part in self.by_question.values())

    @property
    def n_iter(self) -> int:
        return max(part.n_iter for part in self.by_question.values())

    @cached_property
    def annotators(self) -> pd.DataFrame:
        """A row per annotator: its labels, its accuracy, and on how many questions it is flagged.

        `labels[q]` and `accuracy[q]` follow for each question, so that the table can be passed to
        a later fit as `history=`.
        """
        each = self._stacked(lambda part, _: _per_annotator(part))
        each["right"] = each["accuracy"] * each["labels"]
        table = each.groupby("annotator", sort=False)[["labels", "right", *_FLAGS]].sum()
        table.insert(1, "accuracy", table.pop("right") / table["labels"])
        own = {}
        for question, rows in each.groupby("question", sort=False):
            rows = rows.droplevel("question").reindex(table.index)
            own[f"labels[{question}]"] = rows["labels"].fillna(0).astype(int)
            own[f"accuracy[{question}]"] = rows["accuracy"]
        return pd.concat([table, pd.DataFrame(own)], axis=1)

    def to_frame(self, proba: bool = False) -> pd.DataFrame:
        """The columns question, item, label, confidence and tie, and if asked the probabilities."""
        table = self._stacked(lambda part, _: part.to_frame(proba).astype({"label": object}))
        return table.reset_index("question").reset_index(drop=True)

    def sample(self, n: int, *, seed: int = 0, after: Any = None) -> pd.DataFrame:
        """As `Result.sample`, with `n` items for each question."""
        earlier = known_by_question(after, list(self), "audit")
        return self._stacked(lambda part, q: part.sample(n, seed=seed, after=earlier.get(q)))

    def shares(self, by: Any = None, level: float = 0.9) -> pd.DataFrame:
        """As `Result.shares`, for each question that has an audit."""
        groups = option_by_question(by, list(self))
        return self._audited()._stacked(lambda part, q: part.shares(groups.get(q), level))

    def contrast(
        self, by: Any, first: Hashable, second: Hashable, level: float = 0.9
    ) -> pd.DataFrame:
        """As `Result.contrast`, for each question that has an audit."""
        groups = option_by_question(by, list(self))
        return self._audited()._stacked(
            lambda part, q: part.contrast(groups.get(q), first, second, level)
        )

    def accept(self, error: float = 0.05, level: float = 0.9) -> pd.Series:
        """As `Result.accept`, for each question by itself. One with no audit has none accepted."""
        accepted = self._audited()._stacked(lambda part, _: part.accept(error, level))
        return accepted.reindex(self.confidence.index, fill_value=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the results, with their labels, to one file that `blindspot_pp.load` opens."""
        parts = [part._content() for part in self.by_question.values()]
        storage.write_archive(path, "result", {"questions": list(self), "by_question": parts})

    def __repr__(self) -> str:
        parts = self.by_question.items()
        return "\n\n".join(f"{printable(question)}\n{part!r}" for question, part in parts)

    def _repr_html_(self) -> str:
        parts = self.by_question.items()
        return "".join(summary.as_html({"Question": str(q), **p.summary()}) for q, p in parts)

    def _audited(self) -> "QuestionResults":
        """The questions that have an audit, or all if none has."""
        found = {q: p for q, p in self.by_question.items() if p.audit is not None}
        return QuestionResults(found) if found else self

    def _stacked(self, table_of: Callable[[Any, Hashable], Any]) -> Any:
        tables = {}
        for question, part in self.by_question.items():
            with about_question(question):
                tables[question] = table_of(part, question)
        return pd.concat(tables, names=["question"])


def aggregate_questions(
    aggregate: Callable[..., Any], questions: Questions, known: dict[str, Any], **options: Any
) -> QuestionResults:
    """Give each question's labels to `aggregate`, with its part of what else is known."""
    options["history"] = history_by_question(options["history"], list(questions))
    given = {name: known_by_question(table, list(questions), name) for name, table in known.items()}
    given |= {name: option_by_question(value, list(questions)) for name, value in options.items()}
    parts, left_out = {}, score_questions(questions)
    for question, labels in questions.items():
        if question in left_out:
            continue
        own = {name: values[question] for name, values in given.items() if question in values}
        with about_question(question):
            parts[question] = aggregate(labels, **own)
    return QuestionResults(parts)


def history_by_question(history: Any, questions: list[Hashable]) -> dict[Hashable, Any]:
    """Each question's part of a history, which is None for a question that is new."""
    found = (
        history.by_question
        if isinstance(history, QuestionResults)
        else option_by_question(history, questions)
    )
    return {question: found.get(question) for question in questions}


def _per_annotator(result: Result | MultiResult) -> pd.DataFrame:
    """With several choices, an annotator has a row for each class, which are averaged."""
    ways = {"labels": "max", "accuracy": "mean", **dict.fromkeys(_FLAGS, "any")}
    return result.annotators.groupby("annotator", sort=False).agg(ways)
