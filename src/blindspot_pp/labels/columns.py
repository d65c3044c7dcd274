"""Finds a table's item, annotator and label columns, in any data frame library."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import pandas as pd

from blindspot_pp.notices import listing

# Per role: names that settle it, then names that count only when none of those is present.
USUAL_NAMES = {
    "item": (
        ("item", "task"),
        ("id", "example", "sample", "instance", "unit", "subject", "object", "observation",
         "document", "doc", "image", "question"),
    ),
    "annotator": (
        ("annotator", "worker", "rater", "performer", "judge", "labeler", "labeller", "coder"),
        ("user", "source", "model", "reviewer", "observer", "grader", "teacher"),
    ),
    "label": (
        ("label", "rating", "answer"),
        ("response", "verdict", "vote", "class", "category", "annotation", "choice"),
    ),
}  # fmt: skip
QUESTION_NAMES = ("question", "criterion", "aspect", "dimension", "attribute", "fromname")
COUNT_NAMES = (
    "n", "count", "counts", "freq", "frequency", "weight", "weights", "votes", "nvotes", "numvotes",
    "votecount", "times", "tally", "occurrences",
)  # fmt: skip
ACCURACY_NAMES = ("accuracy", "skill")  # in a history, which also says on how many labels:
EXPERIENCE_NAMES = ("count", "n", "labels", "nlabels")
_ROW_IDS = ("annotationid", "responseid", "voteid", "judgmentid")
_TRUTH_NAMES = ("truth", "gold", "groundtruth", "truelabel", "goldlabel", "trueclass", "golden")
_ASIDE = re.compile(r"(^|[\W_])(comment|feedback|note|remark|time|timing|duration)s?($|[\W_\d])")

# Per platform, the columns that prove its export. A name that ends in . or : is a prefix.
EXPORT_COLUMNS = {
    "mturk": ("workerid", "answer."),
    "toloka": ("input:", "output:"),
    "label-studio": ("id", "annotator", "annotationid"),
    "appen": ("_unitid", "_workerid"),
    "zooniverse": ("classificationid", "annotations", "subjectids"),
    "prodigy": ("_inputhash", "answer"),
}
_WIDE = "If each column is an annotator, use --format wide or Labels.from_wide(table)"
_REMEDIES = {
    "item": _WIDE,
    "label": _WIDE,
    "annotator": "To treat all labels as one source, use --pooled or pooled=True",
}


def plain_name(column: Hashable) -> str:
    """A column name without case, spacing or a trailing "id": `Worker_ID` is `worker`."""
    name = re.sub(r"[\W_]+", "", str(column).casefold())
    return name.removesuffix("id") or name


def is_aside(name: Hashable) -> bool:
    """Whether a column is named like a comment box or a timing."""
    return _ASIDE.search(str(name).casefold()) is not None


def is_truth(name: Hashable) -> bool:
    return plain_name(name) in _TRUTH_NAMES


def platform_of(columns: Iterable[Hashable]) -> str | None:
    """The platform that exports a table with these columns."""
    names = {re.sub(r"(?<=.)[\s_]", "", str(column).strip().casefold()) for column in columns}
    names |= {prefix[0] for name in names if (prefix := re.match(r"\w+[.:]", name))}
    return next((name for name, own in EXPORT_COLUMNS.items() if names.issuperset(own)), None)


def usual_column(columns: Sequence[Hashable], role: str) -> Hashable | None:
    """The one column with a usual name for `role`, or None if there is none."""
    columns = [c for c in columns if re.sub(r"[\W_]+", "", str(c).casefold()) not in _ROW_IDS]
    for names in USUAL_NAMES[role]:
        found = [column for column in columns if plain_name(column) in names]
        if len(found) > 1:
            raise ValueError(
                f"the columns {listing(found)} could each be the {role}; "
                f"choose one with Labels.from_long(table, {role}=...) or --{role}"
            )
        if found:
            return found[0]
    return None


def long_columns(
    columns: Sequence[Hashable],
    item: Any = None,
    annotator: Any = None,
    label: Any = None,
    pooled: bool = False,
) -> tuple[Any, Any, Any]:
    """The item, annotator and label columns. The annotator is None for pooled labels.

    A list of columns, which together make an id, is returned as it is.
    """
    chosen = {"item": item, "label": label, "annotator": None if pooled else annotator}
    named = [require_column(columns, n) for names in chosen.values() for n in as_list(names)]
    if len(set(named)) < len(named):
        raise ValueError(f"item, annotator and label need different columns; got {listing(named)}")
    unused = [column for column in columns if column not in named]
    for role, remedy in _REMEDIES.items():
        nobody = pooled or all(plain_name(c) in (*QUESTION_NAMES, *COUNT_NAMES) for c in unused)
        if chosen[role] is not None or (role == "annotator" and nobody):
            continue
        chosen[role] = usual_column(unused, role)
        if chosen[role] is None:
            raise ValueError(
                f"no {role} column among {listing(columns, 20)}; name it with --{role} or "
                f"Labels.from_long(table, {role}=...). {remedy}"
            )
        unused.remove(chosen[role])
    return chosen["item"], chosen["annotator"], chosen["label"]


def as_list(names: Any) -> list[Any]:
    return [] if names is None else names if isinstance(names, list) else [names]


def require_column(columns: Sequence[Hashable], name: Hashable) -> Hashable:
    """`name`, once it is known to be exactly one of `columns`."""
    occurrences = list(columns).count(name)
    if occurrences != 1:
        problem = "more than one column" if occurrences else "no column"
        raise ValueError(f"{problem} is called {name!r}; the columns are {listing(columns, 20)}")
    return name


def column_names(table: Any) -> list[Hashable]:
    """The column names of a pandas, Polars or Arrow table."""
    return list(
        table.columns if isinstance(table, pd.DataFrame) else _frame(table).collect_schema()
    )


def to_pandas(table: Any, columns: Sequence[Hashable] | None = None) -> pd.DataFrame:
    """The table, or just `columns` of it, as a pandas frame."""
    if isinstance(table, pd.DataFrame):
        return table if columns is None else table[list(columns)]
    frame = any_frame(table)
    if columns is not None:
        frame = frame.select(list(columns))
    return frame.to_arrow().to_pandas(split_blocks=True)


def any_frame(table: Any) -> Any:
    """A Polars or Arrow table behind one interface, and in memory."""
    frame = _frame(table)
    return frame.collect() if hasattr(frame, "collect") else frame


def _frame(table: Any) -> Any:
    import narwhals

    frame = narwhals.from_native(table, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame):
        raise TypeError(
            f"cannot read labels from a {type(table).__name__}; give a pandas, Polars or Arrow "
            "table, a mapping from item to labels, a list of lists or a 2-D array"
        )
    return frame
