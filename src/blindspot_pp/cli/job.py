"""What a command does with its labels, whether they answer one question or several."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blindspot_pp.cli.auditing import audit_in, item_columns
from blindspot_pp.cli.reading import LabelFiles, Model
from blindspot_pp.labels.files.options import ALL
from blindspot_pp.notices import about_question, say

if TYPE_CHECKING:
    from blindspot_pp.labels.files import Reading


@dataclass(frozen=True)
class Job:
    files: LabelFiles
    readings: dict[str, "Reading"]
    """By question. The name is empty if the user gave none."""
    is_several: bool
    about_items: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By question, the keyword `features` or `predictions`."""

    @classmethod
    def read(cls, files: LabelFiles, model: Model, scores: bool = False) -> "Job":
        """Read the files, and say on stderr what they held. With `scores`, they are ratings."""
        from blindspot_pp.labels.files import read_questions

        options = replace(files.options(), scores=scores)
        readings = read_questions(files.files, options)
        is_several = options.wants_several or len(readings) > 1
        if files.question == [ALL] and not scores:
            from blindspot_pp.aggregation.analysis.agreement import score_questions

            for name in score_questions({name: one.labels for name, one in readings.items()}):
                del readings[name]
        for name, reading in readings.items():
            say(f"{name}: {reading}" if is_several else reading)
        if not is_several:
            readings = {str(options.question or ""): next(iter(readings.values()))}
        job = cls(files, readings, is_several)
        return job._with_item_tables(model) if model.features or model.predictions else job

    def _with_item_tables(self, model: Model) -> "Job":
        """Items that have a row and no label join the labels, so that an audit may name them."""
        from blindspot_pp.aggregation.learning.model import Given
        from blindspot_pp.labels.files import read_by_item, read_predictions

        item, predictions = self.files.options().item, self.parts(model.predictions)

        def tables(question: str, reading: "Reading") -> dict[str, Any]:
            labels, own = reading.labels, predictions[question]
            return {
                "features": model.features and read_by_item(model.features, labels, item),
                "predictions": own and read_predictions(own, labels, item),
            }

        def extended(question: str, reading: "Reading") -> "Reading":
            given = Given.of(**about_items[question])
            return replace(reading, labels=given.extend(reading.labels)) if given else reading

        about_items = self.each(tables)
        return replace(self, readings=self.each(extended), about_items=about_items)

    def about(self, question: str) -> AbstractContextManager[None]:
        return about_question(question) if self.is_several else nullcontext()

    def each(self, make: Callable[[str, "Reading"], Any]) -> dict[str, Any]:
        found = {}
        for question, reading in self.readings.items():
            with self.about(question):
                found[question] = make(question, reading)
        return found

    def one_or_all(self, by_question: dict[str, Any]) -> Any:
        """What the library takes: a mapping by question only if there are several."""
        given = {name: value for name, value in by_question.items() if value is not None}
        return (given or None) if self.is_several else next(iter(given.values()), None)

    def parts(self, path: Path | None) -> dict[str, Any]:
        """A file of known answers, for each question that it is about."""
        from blindspot_pp.labels.files import split_by_question

        if path is None or "" in self.readings:
            return dict.fromkeys(self.readings, path)
        is_every = self.files.question == [ALL]
        return dict.fromkeys(self.readings) | split_by_question(path, list(self.readings), is_every)

    def truth(self, path: Path | None) -> Any:
        from blindspot_pp.labels.files import read_truth

        parts = self.parts(path)
        return self.one_or_all(
            self.each(lambda q, one: parts[q] and read_truth(parts[q], one.labels))
        )

    def audits(self, path: Path | None, scores: bool = False) -> dict[str, Any]:
        parts = self.parts(path)
        return self.each(lambda q, reading: audit_in(parts[q], reading.labels, scores))

    def groups(self, by: str | None, items: Path | None) -> Any:
        if by is None:
            return None
        return self.one_or_all(
            self.each(lambda _, one: item_columns([by], items, self.files, one)[by])
        )

    def arguments(self, model: Model) -> dict[str, dict[str, Any]]:
        """For each question, the keywords for `aggregate`."""
        from blindspot_pp.aggregation.questions import history_by_question

        gold = self.parts(model.gold)

        def of(question: str, reading: "Reading") -> dict[str, Any]:
            given = replace(model, gold=gold[question]).arguments(reading)
            if question:
                given["history"] = history_by_question(given["history"], list(self.readings))[
                    question
                ]
            return given | self.about_items.get(question, {})

        return self.each(of)

    def fit(self, model: Model, audits: dict[str, Any], method: Any = "auto") -> Any:
        """One question's result, or `QuestionResults`."""
        from blindspot_pp.aggregation.api import aggregate
        from blindspot_pp.aggregation.questions import QuestionResults

        given = self.arguments(model)
        results: Any = self.each(
            lambda q, reading: aggregate(reading.labels, method=method, audit=audits[q], **given[q])
        )
        return QuestionResults(results) if self.is_several else self.one_or_all(results)

    def score(self, audits: dict[str, Any]) -> dict[str, Any]:
        """Each question's `Scores`."""
        from blindspot_pp.scales import score

        return self.each(lambda question, reading: score(reading.labels, audit=audits[question]))
