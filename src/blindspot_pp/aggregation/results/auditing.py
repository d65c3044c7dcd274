"""What an audit earns, in the user's own ids and classes: shares, contrasts and a bound."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from blindspot_pp.aggregation.problem.audit import Audit, audit_table, drawn_items, refuse_grouped
from blindspot_pp.aggregation.problem.groups import item_groups
from blindspot_pp.arguments import require_share, require_whole
from blindspot_pp.audit.accepting import Acceptance, acceptance
from blindspot_pp.audit.intervals import Checked, Interval, difference, group_means
from blindspot_pp.audit.sampling import Sample, draw
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import counted, listing, warn


class Predictions(NamedTuple):
    """The chance of each class. With several choices per answer, a row need not add up to 1."""

    of_items: np.ndarray
    held_out: np.ndarray
    """For the audit's items, from a fit that has not seen their answers."""


class Auditable(ABC):
    """Answers that a random sample can check."""

    if TYPE_CHECKING:  # fields of one result, and properties of the other
        data: Any
        audit: Any
        proba: Any
        labels: Any
        confidence: Any

    def sample(self, n: int, *, seed: int = 0, after: Any = None) -> pd.DataFrame:
        """`n` random items to check, with each one's `chance`. Doubtful items have a higher one.

        Add the answers as a column `truth`, and pass the table to `aggregate` as `audit`.

        Args:
            n: How many items to draw.
            seed: Fixes the draw.
            after: An earlier sample to extend; by default, this result's audit. Its rows come
                first, with new chances, and the whole table is then one audit.
        """
        require_whole("n", n, 1)
        require_whole("seed", seed, 0, 2**32 - 1)
        refuse_grouped(self.data)
        items, rows, earlier, is_new = self.data.items, pd.DataFrame(), None, None
        if after is not None:
            rows = audit_table(after, "after")
            earlier = Sample(*drawn_items(rows, self.data, "after"))
            rows = rows[rows.index.isin(items)]
        elif self.audit is not None:
            earlier = Sample(self.audit.items, self.audit.chance)
            answers = self.labels.iloc[earlier.items].astype(object)
            rows = answers.where(self._is_known[earlier.items]).to_frame("truth")
        if self.audit is not None and earlier and set(earlier.items) == set(self.audit.items):
            is_new = self.audit.is_new
        if n > (n_left := len(items) - len(rows)):
            raise ValueError(f"n is {n:,}, but there are only {n_left:,} items to draw from")

        proba = self.proba.to_numpy()
        doubt = np.sqrt(np.einsum("ik,ik->i", proba, 1 - proba).clip(0))
        order = 2 * proba.argmax(axis=1) + self.confidence.to_numpy()
        drawn = draw(doubt, order, n, seed, earlier, is_new)
        table = pd.DataFrame({"chance": drawn.chance}, items[drawn.items])
        for name, column in rows.drop(columns="chance", errors="ignore").items():
            table[name] = pd.Series([*column, *[None] * n], table.index, dtype=object)
        return table

    def shares(self, by: Any = None, level: float = 0.9) -> pd.DataFrame:
        """Each class's share of the items: its `estimate`, and an interval from `low` to `high`.

        The interval holds the share that checking every item would give, in `level` of all
        audits. It needs `audit=`.

        Args:
            by: A mapping or Series from item to group, or the name of a level of the items' ids.
                The table is then indexed by group and class.
            level: The interval's confidence level.
        """
        groups, found = self._shares(by, level)
        classes = self.data.classes
        index = classes if groups is None else pd.MultiIndex.from_product([groups, classes])
        return pd.DataFrame({name: ends.ravel() for name, ends in found._asdict().items()}, index)

    def contrast(
        self, by: Any, first: Hashable, second: Hashable, level: float = 0.9
    ) -> pd.DataFrame:
        """Per class, its share in the group `first` minus that in `second`, as `shares` gives."""
        if by is None or first == second:
            raise ValueError("a contrast needs each item's group, and two different groups")
        groups, found = self._shares(by, level)
        assert groups is not None
        if absent := [name for name in (first, second) if name not in groups]:
            raise ValueError(f"there is no group {listing(absent)}; there are {listing(groups)}")
        pair = (
            Interval(*(ends[groups.get_loc(name)] for ends in found)) for name in (first, second)
        )
        return pd.DataFrame(difference(*pair)._asdict(), self.data.classes)

    def accept(self, error: float = 0.05, level: float = 0.9) -> pd.Series:
        """Per item, whether to use its answer unreviewed. It needs `audit=`.

        In `level` of all audits, at most `error` of the accepted answers are wrong. Items with
        known answers are always accepted. If no other is, a warning says what would help.
        """
        accepted, found = self._accepted(error, level)
        if advice := self._advice(error, found):
            warn(advice)
        return pd.Series(accepted, self.data.items, name="accepted")

    @property
    @abstractmethod
    def _predictions(self) -> Predictions:
        """The best predictions to estimate shares from."""

    @property
    @abstractmethod
    def _held_out_answers(self) -> tuple[np.ndarray, np.ndarray]:
        """Per audited item, the confidence of a fit without its answer, and whether that errs."""

    @property
    @abstractmethod
    def _confidence_from_labels(self) -> np.ndarray:
        """Per item, this fit's confidence before any known answer takes its place."""

    @property
    @abstractmethod
    def _is_known(self) -> np.ndarray:
        """Per item, whether gold or the audit gives its answer."""

    @property
    def _is_checked(self) -> bool:
        """Whether there is an audit, and it stands for all items."""
        return self.audit is not None and self.audit.is_new is None

    def _require_audit(self) -> Audit:
        if self.audit is None:
            raise ValueError(
                "intervals and bounds need an audit, since agreement cannot show a mistake that "
                "annotators share and gold may not be random. Draw items with "
                "drawn = result.sample(200), check them, and pass "
                "audit=drawn.assign(truth=answers) to aggregate"
            )
        if self.audit.is_new is not None:
            raise ValueError(
                f"the audit was drawn before {counted(self.audit.is_new.sum(), 'item')} came, and "
                "says nothing of those. Extend it with drawn = result.sample(100), fill in the "
                "new rows' truth, and pass audit=drawn to aggregate or update"
            )
        return self.audit

    def _checked(self, predictions: Predictions, answers: np.ndarray | None = None) -> Checked:
        """The audit as arrays. Unless given, its answers are the known items' predictions."""
        audit = self._require_audit()
        answers = predictions.of_items[audit.items] if answers is None else answers
        answers = np.where(self._is_known[audit.items, None], answers, np.nan)
        weights = (1 / audit.chance - 1) * ~audit.was_gold
        return Checked(audit.items, weights, answers, predictions.held_out)

    def _means(
        self,
        predictions: Predictions,
        group: np.ndarray,
        level: float,
        answers: np.ndarray | None = None,
    ) -> Interval:
        checked = self._checked(predictions, answers)
        return group_means(predictions.of_items, self._is_known, checked, group, level)

    def _shares(self, by: Any, level: float) -> tuple[pd.Index | None, Interval]:
        require_share("level", level)
        self._require_audit()
        items = self.data.items
        group, groups = (np.zeros(len(items), int), None) if by is None else item_groups(by, items)
        n_groups = 1 if groups is None else len(groups)
        found = self._means(self._predictions, np.where(group < 0, n_groups, group), level)
        estimate, low, high = (ends[:n_groups] for ends in found)
        if not self.data.choices:  # a share that was cut off at 0 leaves the others too large
            estimate = estimate / estimate.sum(axis=1, keepdims=True)
        return groups, Interval(estimate, np.minimum(low, estimate), np.maximum(high, estimate))

    def _accuracy(self, level: float = 0.9) -> Interval:
        """The share of all items whose answer is right."""
        confidence, wrong = self._held_out_answers
        chances = Predictions(self.confidence.to_numpy()[:, None], confidence[:, None])
        found = self._means(chances, np.zeros(len(self.data.items), int), level, ~wrong[:, None])
        return Interval(*(ends.item() for ends in found))

    def _accepted(self, error: float, level: float) -> tuple[np.ndarray, Acceptance]:
        require_share("error", error)
        require_share("level", level)
        audit, has_label = self._require_audit(), self._parts_data.has_label
        weights = has_label[audit.items] * ~audit.was_gold / audit.chance
        confidence = self._confidence_from_labels
        found = acceptance(*self._held_out_answers, confidence[audit.items], weights, error, level)
        return self._is_known | (has_label & (confidence >= found.threshold)), found

    @property
    def _parts_data(self) -> Labels:
        """With several choices, an answer that picks none is a label only in the yes/no tables."""
        return next(iter(self.data.choices.values()), self.data)

    def _advice(self, error: float, found: Acceptance) -> str | None:
        """What would help, if the audit vouches for no unchecked item."""
        if np.isfinite(found.threshold) or self._is_known.all():
            return None
        remedies = []
        if found.audit_needed is not None and found.audit_needed < len(self.data.items):
            remedies.append(f"an audit of about {found.audit_needed:,} items may do")
        if found.least_error < 1:
            remedies.append(f"an error of {found.least_error:.0%} would accept some")
        return (
            f"the audit cannot promise an error of {100 * error:.3g}% for any unchecked item; "
            + (", and ".join(remedies) or "check more items, or get better labels")
        )
