"""Fills the page's template, and writes the page."""

import base64
import hashlib
import os
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import jinja2

from blindspot_pp.aggregation.multilabel import MultiResult, parts_of
from blindspot_pp.aggregation.problem.by_question import known_by_question, option_by_question
from blindspot_pp.aggregation.questions import QuestionResults
from blindspot_pp.aggregation.results.result import Result
from blindspot_pp.aggregation.results.summary import CONFIDENT, SAMPLE_COMMAND
from blindspot_pp.notices import about_question, counted
from blindspot_pp.report.page import annotators, audit, questions, scores, sections
from blindspot_pp.report.wording import shown
from blindspot_pp.scales.result import Scores
from blindspot_pp.storage import atomic_write

_TABLE_BYTES = 4_000_000  # for the annotators' table, or for all questions' sections


def html_report(
    result: Result | MultiResult | QuestionResults | Scores,
    truth: Any = None,
    *,
    by: Any = None,
    error: float = 0.05,
    level: float = 0.9,
    title: str = "Label report",
    notes: Iterable[str] = (),
    sample_command: str = SAMPLE_COMMAND,
) -> str:
    """One self-contained page about a result, under 5 MB whatever its size.

    Args:
        result: What `aggregate`, `score` or `rank` returned.
        truth: A mapping from items to their true classes. It adds scores and calibration.
        by: Each item's group, as `shares` takes it. It sets the groups side by side, and needs an
            audit.
        error: With an audit, the bound on the accepted answers' error.
        level: The confidence level of that bound and of the shares' intervals.
        title: The page's heading.
        notes: Warnings to show under the heading, before the notes from reading the labels.
        sample_command: Without an audit, the command that the page gives for drawing one.
    """
    if not isinstance(result, Result | MultiResult | QuestionResults | Scores):
        raise TypeError(
            f"a report is made from a result, not a {type(result).__name__}; call aggregate first"
        )
    about = partial(_about, error=error, level=level, sample_command=sample_command)
    results: list[Any] = []
    if isinstance(result, Scores):
        if truth is not None:
            raise ValueError("a report on scores takes no truth; pass known scores as audit=")
        notes = [*notes, *result.data.notes]
        parts = [_render("scores.html", title=title, notes=notes, **scores.page(result, by, level))]
    elif isinstance(result, QuestionResults):
        results = list(result.by_question.values())
        parts = _about_questions(result, truth, by, about, title, list(notes))
    else:
        results, parts = [result], [about(result, truth, by, title, notes, _TABLE_BYTES)]
    script, style = map(_asset, ("page.js", "page.css"))
    return _render(
        "frame.html",
        title=title,
        parts=parts,
        has_classes=bool(results),
        has_gold=any(one._is_known.any() for one in results),
        version=version("blindspot-pp"),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def write_report(
    result: Result | MultiResult | QuestionResults | Scores,
    path: str | os.PathLike[str],
    truth: Any = None,
    **options: Any,
) -> None:
    """Write the page of `html_report`, which takes the same options, to `path`."""
    page = html_report(result, truth, **options)
    with atomic_write(path) as scratch:
        scratch.write_bytes(page.encode())


def _about(
    result: Result | MultiResult,
    truth: Any,
    by: Any,
    title: str,
    notes: Iterable[str],
    budget: int,
    *,
    error: float,
    level: float,
    sample_command: str,
) -> str:
    """The heading and the sections about one question."""
    promise = audit.promise(result, error, level) if result._is_checked else None
    return _render(
        "page.html",
        title=title,
        notes=[*notes, *result.data.notes],
        summary=result.summary(),
        method=parts_of(result)[0].method.name,
        multi=isinstance(result, MultiResult),
        pooled=result.data.pooled,
        confident=CONFIDENT,
        level=level,
        promise=promise,
        is_outgrown=result.audit is not None and promise is None,
        has_gold=result._is_known.any(),
        sample_command=sample_command,
        groups=None if by is None else audit.side_by_side(result, by, level),
        changes=promise and audit.changes(result),
        review=sections.review(result, promise["accepted"] if promise else None),
        shares=sections.shares(result, level),
        confidence=sections.confidence(result),
        departures=sections.departures(result),
        disputes=sections.disputes(result),
        scores=None if truth is None else sections.scores(result, truth),
        advice=annotators.advice(result),
        table=annotators.table(result, budget),
    )


def _about_questions(
    results: QuestionResults,
    truth: Any,
    by: Any,
    about: Callable[..., str],
    title: str,
    notes: list[str],
) -> list[str]:
    truths = known_by_question(truth, list(results), "truth")
    groups = option_by_question(by, list(results))
    is_audited = any(one.audit is not None for one in results.by_question.values())
    articles, size = [], 0
    for number, (name, one) in enumerate(results.by_question.items(), 1):
        own_groups = None if is_audited and one.audit is None else groups.get(name)
        with about_question(name):
            part = about(
                one,
                truths.get(name),
                own_groups,
                str(name),
                (),
                _TABLE_BYTES // 2 // len(results) + 2000,
            )
        if (size := size + len(part.encode())) > _TABLE_BYTES:
            break
        articles.append(questions.as_article(part, number))
    overview = questions.overview(results, len(articles))
    return [
        _render("questions.html", title=title, notes=notes, **overview),
        *articles,
    ]


def _render(name: str, **values: Any) -> str:
    return _environment().get_template(name).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(shown=shown, counted=counted, percent=sections.percent)
    return environment


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
