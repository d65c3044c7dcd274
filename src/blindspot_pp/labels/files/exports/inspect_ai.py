"""Inspect's evaluation logs. Each scorer, in each epoch, is a judge of a model on a sample."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from blindspot_pp.labels.checks.spellings import folded, text
from blindspot_pp.labels.encoding import Coded
from blindspot_pp.labels.files.cleaning import cells
from blindspot_pp.labels.files.gathering import (
    Response,
    each_record,
    from_records,
)
from blindspot_pp.labels.files.options import Options
from blindspot_pp.labels.files.responses import Responses
from blindspot_pp.labels.files.sheet import Sheet

SCORE = "score"  # the question that a plain score answers. Each key of a mapping is another.
# Scorers say correct, incorrect or partly correct in letters, numbers or words.
_GRADES = {"1": "C", "true": "C", "yes": "C", "0": "I", "false": "I", "no": "I", "0.5": "P"}


def proves(sheet: Sheet) -> bool:
    return sheet.kind == "typed" and {"eval", "samples"} <= set(sheet.names)


def read(sheet: Sheet, options: Options) -> dict[str, Responses]:
    logs = sheet.records("eval", "samples", "status")

    def runs_in(_: int, log: dict[str, Any]) -> Iterator[tuple[Any, Any, Any]]:
        for sample in log["samples"] or ():
            yield (
                text(log["eval"]["model"]),
                text(log["eval"].get("task")),
                sample.get("epoch") or 1,
            )

    runs = each_record(sheet, runs_in, logs)
    has_models, has_tasks, has_epochs = (len({run[i] for run in runs}) > 1 for i in range(3))

    def responses_in(row: int, log: dict[str, Any]) -> Iterator[Response]:
        about = log["eval"]
        if log.get("status") not in (None, "success"):
            sheet.notes.append(f"{sheet.place(row)} is of a run with the status {log['status']!r}")
        run = about.get("eval_id") or about.get("task_id")
        where = [about["model"]] * has_models + [about.get("task")] * has_tasks
        for sample in log["samples"] or ():
            item = cells.one_id([*where, sample["id"]])
            for scorer, score in (sample.get("scores") or {}).items():
                judge = f"{scorer}, epoch {sample['epoch']}" if has_epochs else scorer
                value = score["value"]
                answers = value if isinstance(value, dict) else {SCORE: value}
                yield Response(row, item, judge, answers, key=run, model=about["model"])

    found = from_records(sheet, each_record(sheet, responses_in, logs), options)
    return {name: _on_one_scale(responses) for name, responses in found.items()}


def _on_one_scale(responses: Responses) -> Responses:
    codes, values = responses.label
    forms = list(map(folded, values.tolist()))
    grades = [_GRADES.get(form, form.upper()) for form in forms]
    is_mixed = len(set(grades)) < len(forms) or (
        set(forms) & set("cip") and set(forms) & set(_GRADES)
    )
    if not is_mixed or not set(grades) <= set("CIPN"):
        return responses
    return replace(responses, label=Coded(codes, pd.Index(grades)))
