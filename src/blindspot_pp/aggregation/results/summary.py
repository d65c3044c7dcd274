"""The few lines that a result shows in a terminal or a notebook."""

from abc import ABC, abstractmethod
from html import escape

import numpy as np
import pandas as pd

from blindspot_pp.aggregation.problem.audit import Audit
from blindspot_pp.aggregation.problem.setting import Setting
from blindspot_pp.aggregation.results.auditing import Auditable
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import counted, listing

CONFIDENT = 0.9
"""An answer counts as confident from here on."""

SAMPLE_COMMAND = "blindspot-pp sample FILE -n 200 -o check.xlsx"

NO_TYPESETTING = "tex2jax_ignore mathjax_ignore"
"""These classes stop notebooks from typesetting users' text between dollar signs."""

_MOST_CLASSES = 6
_MOST_IDS = 4
_MOST_GROUPS = 2


class Summarised(ABC):
    """Shows its summary in a terminal, and as a table in a notebook."""

    @abstractmethod
    def summary(self) -> dict[str, str]: ...

    def __repr__(self) -> str:
        return as_text(self.summary())

    def _repr_html_(self) -> str:
        return as_html(self.summary())


def as_text(summary: dict[str, str]) -> str:
    width = max(map(len, summary))
    return "\n".join(f"{topic:<{width}}  {line}" for topic, line in summary.items())


def as_html(summary: dict[str, str]) -> str:
    left = 'style="text-align: left"'
    rows = (
        f"<tr><th {left}>{t}</th><td {left}>{escape(line)}</td></tr>" for t, line in summary.items()
    )
    return f'<table class="{NO_TYPESETTING}">{"".join(rows)}</table>'


def groups_of(annotators: pd.DataFrame) -> list[pd.Index]:
    """The members of each group in a table of annotators."""
    return [members.index for _, members in annotators.groupby("group")]


def method_line(name: str, converged: bool, n_iter: int) -> str:
    if not n_iter:
        return name
    status = "converged" if converged else "did not converge"
    return f"{name}; {status} after {counted(n_iter, 'iteration')}"


def labels_line(data: Labels, gold: np.ndarray | None, audit: Audit | None) -> str:
    line = f"{data.n_labels:,} on {counted(data.item_weights.sum(), 'item')}"
    line += (
        ", pooled as one source"
        if data.pooled
        else f" from {counted(len(data.annotators), 'annotator')}"
    )
    if data.n_missing:
        line += f"; {counted(data.n_missing, 'row')} had no label"
    if n_gold := count_gold(gold, audit):
        line += f"; gold for {counted(n_gold, 'item')}"
    return line


def count_gold(gold: np.ndarray | None, audit: Audit | None) -> int:
    """How many known answers did not come from the audit."""
    if gold is None:
        return 0
    return int(np.sum((gold >= 0) & (True if audit is None else ~audit.supplies(len(gold)))))


def audit_line(result: Auditable) -> str:
    audit = result.audit
    if audit is None:
        basis = "agreement and gold labels" if result._is_known.any() else "agreement alone"
        return (
            f"none, so confidence comes from {basis} and may be too high. To check it: "
            f"result.sample(200), or {SAMPLE_COMMAND}"
        )
    line = counted(len(audit.items), "item")
    if n_unanswered := np.count_nonzero(~result._is_known[audit.items]):
        line += f", {n_unanswered:,} of them with no answer"
    if audit.is_new is not None:
        n_new = counted(audit.is_new.sum(), "item")
        return f"{line}, drawn before {n_new} came. To extend it: result.sample(100)"
    return line + "; {:.1%} of all answers are right ({:.1%} to {:.1%})".format(*result._accuracy())


def constraint_line(setting: Setting) -> str:
    if setting.safe is None:
        return "none"
    line = f"safe class {listing([setting.classes[setting.safe]])} is never mislabelled"
    return (
        line if setting.exact.all() else f"{line} by {listing(setting.annotators[setting.exact])}"
    )


def classes_line(result: Auditable, prior: pd.Series, interval: pd.DataFrame | None = None) -> str:
    """The audit's shares if there are any, and else the model's."""
    basis = "" if interval is None else "; 90% intervals, if the model is right"
    if result._is_checked:
        shares, basis = result.shares(), "; 90% intervals, from the audit"
        prior, interval = shares["estimate"], shares[["low", "high"]]
    shown = np.sort(np.argsort(-prior.to_numpy(), kind="stable")[:_MOST_CLASSES])
    line = ", ".join(
        f"{listing([prior.index[k]])} {prior.iloc[k]:.1%}"
        + ("" if interval is None else " ({:.1%} to {:.1%})".format(*interval.iloc[k]))
        for k in shown
    )
    return line + f" and {len(prior) - len(shown)} more" * (len(shown) < len(prior)) + basis


def items_line(items: pd.DataFrame, data: Labels) -> str:
    weights = data.item_weights
    answered = items["label"].notna().to_numpy()
    confident = answered & (items["confidence"].to_numpy() >= CONFIDENT)
    parts = [f"{weights @ confident:,} confident ({CONFIDENT:.0%} or more)"]
    for text, rows in {
        "doubtful": answered & ~confident,
        "tied": items["tie"].to_numpy(),
        "against the vote": items["departs"].to_numpy(),
        "with no label": ~answered,
        "predicted with no label": np.asarray(items.get("predicted", False)),
        "disputed by the model": np.asarray(items.get("disputed", False)),
    }.items():
        if rows.any():
            parts.append(f"{weights @ rows:,} {text}")
    return ", ".join(parts)


def annotators_line(table: pd.DataFrame, alpha: float = np.nan, ordinal: float = np.nan) -> str:
    accuracy = np.average(table["accuracy"], weights=table["labels"])
    parts = [f"accuracy about {accuracy:.0%}"]
    if not np.isnan(alpha):
        parts[0] += f", Krippendorff's alpha {alpha:.2f}"
    if not np.isnan(ordinal):
        parts[0] += f" (ordinal {ordinal:.2f})"
    for text, flagged in {"uninformative": table["spammer"], "inverted": table["inverted"]}.items():
        if flagged.any():
            ids = table.index[flagged].get_level_values("annotator").unique()
            parts.append(f"{text}: {_named(ids)}")
    groups = groups_of(table)
    parts += [f"err together: {_named(members)}" for members in groups[:_MOST_GROUPS]]
    if len(groups) > _MOST_GROUPS:
        parts.append(f"{len(groups)} such groups in all")
    return "; ".join(parts)


def _named(ids: pd.Index) -> str:
    return listing(ids, _MOST_IDS) + f" ({len(ids):,} in all)" * (len(ids) > _MOST_IDS)
