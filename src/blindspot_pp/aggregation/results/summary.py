"""The few lines that a result shows in a terminal or a notebook."""

from html import escape

import numpy as np
import pandas as pd

from blindspot_pp.aggregation.problem.setting import Setting
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import counted, listing

SETTLED = 0.9
"""An item counts as settled from this confidence on."""

_MOST_CLASSES = 6
_MOST_IDS = 4
_MOST_GROUPS = 2


def as_text(summary: dict[str, str]) -> str:
    width = max(map(len, summary))
    return "\n".join(f"{topic:<{width}}  {line}" for topic, line in summary.items())


def as_html(summary: dict[str, str]) -> str:
    left = 'style="text-align: left"'
    rows = (
        f"<tr><th {left}>{t}</th><td {left}>{escape(line)}</td></tr>" for t, line in summary.items()
    )
    # These classes stop notebooks from typesetting users' text between dollar signs.
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'


def item_weights(data: Labels) -> np.ndarray:
    """How many items each row stands for."""
    return np.ones(len(data.items), dtype=np.int64) if data.weights is None else data.weights


def groups_of(annotators: pd.DataFrame) -> list[pd.Index]:
    """The members of each group in a table of annotators."""
    return [members.index for _, members in annotators.groupby("group")]


def method_line(name: str, converged: bool, n_iter: int) -> str:
    if not n_iter:
        return name
    status = "converged" if converged else "did not converge"
    return f"{name}; {status} after {counted(n_iter, 'iteration')}"


def labels_line(data: Labels, gold: np.ndarray | None) -> str:
    line = f"{data.n_labels:,} on {counted(item_weights(data).sum(), 'item')}"
    line += (
        ", pooled as one source"
        if data.pooled
        else f" from {counted(len(data.annotators), 'annotator')}"
    )
    if data.n_missing:
        line += f"; {counted(data.n_missing, 'row')} had no label"
    if gold is not None:
        line += f"; gold for {counted(int(np.sum(gold >= 0)), 'item')}"
    return line


def constraint_line(setting: Setting) -> str:
    if setting.safe is None:
        return "none"
    line = f"safe class {listing([setting.classes[setting.safe]])} is never mislabelled"
    return (
        line if setting.exact.all() else f"{line} by {listing(setting.annotators[setting.exact])}"
    )


def classes_line(prior: pd.Series, interval: pd.DataFrame | None) -> str:
    shown = np.sort(np.argsort(-prior.to_numpy(), kind="stable")[:_MOST_CLASSES])
    line = ", ".join(
        f"{listing([prior.index[k]])} {prior.iloc[k]:.1%}"
        + ("" if interval is None else " ({:.1%} to {:.1%})".format(*interval.iloc[k]))
        for k in shown
    )
    return line if len(shown) == len(prior) else f"{line} and {len(prior) - len(shown)} more"


def items_line(items: pd.DataFrame, data: Labels) -> str:
    weights = item_weights(data)
    answered = items["label"].notna().to_numpy()
    settled = answered & (items["confidence"].to_numpy() >= SETTLED)
    parts = [f"{weights @ settled:,} settled (confidence {SETTLED:.0%} or more)"]
    for text, rows in {
        "to review": answered & ~settled,
        "tied": items["tie"].to_numpy(),
        "against the vote": items["departs"].to_numpy(),
        "with no label": ~answered,
    }.items():
        if rows.any():
            parts.append(f"{weights @ rows:,} {text}")
    return ", ".join(parts)


def annotators_line(table: pd.DataFrame, alpha: float = np.nan) -> str:
    accuracy = np.average(table["accuracy"], weights=table["labels"])
    parts = [f"accuracy about {accuracy:.0%}"]
    if not np.isnan(alpha):
        parts[0] += f", Krippendorff's alpha {alpha:.2f}"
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
