"""Reads an audit: known answers on a random sample of the items."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from blindspot_pp.aggregation.problem.known import (
    as_series,
    coded_truth,
    match_items,
    require_found,
)
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import counted, listing, warn


@dataclass(frozen=True, eq=False)
class Audit:
    """Which items were drawn, and how. Their answers are kept with the gold labels."""

    items: np.ndarray
    """Positions among the items, in rising order."""
    chance: np.ndarray
    """Each one's chance of being drawn."""
    was_gold: np.ndarray
    """Whether each was known anyway. It then says nothing of the items that are not."""
    is_new: np.ndarray | None = None
    """Per item, whether it came after the draw. None if no item did."""

    def supplies(self, n_items: int) -> np.ndarray:
        """Per item, whether only the audit can have given its answer."""
        supplied = np.zeros(n_items, dtype=bool)
        supplied[self.items] = ~self.was_gold
        return supplied


def audit_table(audit: Any, name: str = "audit") -> pd.DataFrame:
    """A row per item, with its `truth` and, unless all had the same, its `chance`."""
    audit = as_series(audit)
    if isinstance(audit, pd.Series):
        audit = audit.to_frame("truth")
    if not isinstance(audit, pd.DataFrame):
        raise TypeError(
            f"{name} must be the table from sample(), or a mapping from item to class, not a "
            f"{type(audit).__name__}"
        )
    table = audit.set_index("item") if "item" in audit else audit
    if not len(table):
        raise ValueError(f"{name} has no items; draw some with sample()")
    if table.index.has_duplicates:
        twice = table.index[table.index.duplicated()].unique()
        raise ValueError(f"{name} lists {listing(twice)} more than once; keep one row for each")
    if "chance" in table:
        chance = pd.to_numeric(table["chance"], errors="coerce").astype(float)
        if not (is_valid := (chance > 0) & (chance <= 1)).all():
            raise ValueError(
                f"{name} gives {listing(table.index[~is_valid], 3)} the chance "
                f"{listing(table['chance'][~is_valid], 3)}; keep the chances that sample() gave, "
                "and pass items that you chose yourself as gold"
            )
        table = table.assign(chance=chance)
    return table


def audit_answers(table: pd.DataFrame) -> pd.Series:
    """The `truth` column, in which a blank is missing."""
    if "truth" not in table:
        raise ValueError(
            f"audit needs a column truth, but has {listing(table.columns)}; add the answers with "
            "drawn.assign(truth=answers)"
        )
    truth = table["truth"].astype(object)
    truth = truth.mask(truth.map(lambda answer: isinstance(answer, str) and not answer.strip()))
    if truth.isna().all():
        raise ValueError("the audit has no answers; fill in its truth column, by item id")
    return truth


def drawn_items(table: pd.DataFrame, data: Labels, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The position and the chance of each row that is one of the items."""
    refuse_grouped(data)
    position = data.items.get_indexer(table.index)
    found, n_items = position >= 0, len(data.items)
    require_found(table.index, found, data.items, name)
    if "chance" not in table:
        return position[found], np.full(found.sum(), found.sum() / n_items)
    chance = table["chance"].to_numpy()[found]
    stands_for = 1 / chance
    total = stands_for.sum()
    if abs(total - n_items) > 4 * stands_for.std() * np.sqrt(len(chance)) + 0.02 * n_items:
        warn(
            f"by its chances, {name} stands for about {total:,.0f} items, but there are "
            f"{n_items:,}. That is fine if you stopped early and deleted the last rows. Intervals "
            "and bounds do not hold if hard rows were deleted, or if items came after the draw"
        )
        chance = np.minimum(chance * total / n_items, 1)
    return position[found], chance


def read_audit(audit: Any, data: Labels, gold: np.ndarray | None) -> tuple[np.ndarray, Audit]:
    """Per item its known class or -1, from `gold` and `audit` together, and the audit."""
    table = audit_table(audit)
    truth = audit_answers(table)
    items, chance = drawn_items(table, data, "audit")
    answers, _ = match_items(coded_truth(truth, data.classes, "audit"), data.items)
    gold = np.full_like(answers, -1) if gold is None else gold
    if (disputed := (gold >= 0) & (answers >= 0) & (gold != answers)).any():
        raise ValueError(
            f"gold and audit give different classes to {listing(data.items[disputed])}; correct one"
        )
    known = np.where(answers >= 0, answers, gold)
    if len(unanswered := items[known[items] < 0]):
        warn(
            f"the audit has no answer for {len(unanswered):,} of its {counted(len(items), 'item')} "
            f"({listing(data.items[unanswered], 3)}). Intervals and bounds allow for the worst on "
            "those, so fill them in. If you stopped early, delete the rows you did not reach"
        )
    order = np.argsort(items)
    was_gold = gold[items[order]] >= 0
    if was_gold.sum() == np.count_nonzero(gold >= 0):  # the same answers, given twice
        was_gold[:] = False
    return known, Audit(items[order], chance[order], was_gold)


def refuse_grouped(data: Labels) -> None:
    if data.weights is not None and (data.weights != 1).any():
        raise ValueError(
            "an audit checks single items, and each row of these labels stands for several; give "
            "one row per item"
        )
