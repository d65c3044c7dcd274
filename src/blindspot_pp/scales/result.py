"""`Scores`: what `score` and `rank` return, in the user's own ids."""

import os
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri, stdtrit

from blindspot_pp import storage
from blindspot_pp.aggregation.problem.audit import audit_table, drawn_items, refuse_grouped
from blindspot_pp.aggregation.problem.groups import item_groups
from blindspot_pp.aggregation.results import summary
from blindspot_pp.arguments import require_share, require_whole
from blindspot_pp.audit.intervals import Interval, difference
from blindspot_pp.audit.sampling import Sample, draw
from blindspot_pp.labels.comparisons import Comparisons
from blindspot_pp.labels.merging import counts_of
from blindspot_pp.labels.table import Labels
from blindspot_pp.notices import counted, listing
from blindspot_pp.scales.calibration import Calibration
from blindspot_pp.scales.pair_errors import Errors, best_pairs, ranks, score_errors
from blindspot_pp.scales.pairs import PairFit, chances
from blindspot_pp.scales.ratings import RatingFit

_MOST_IN_A_MATRIX = 5_000
_MOST_NAMED = 3


@dataclass(frozen=True, eq=False, repr=False)
class Scores(summary.Summarised):
    """One score per item, from ratings or from comparisons."""

    data: Any
    """The `Labels` or `Comparisons` that were read."""
    fit: Any
    audit: Calibration | None = None

    @property
    def converged(self) -> bool:
        return self.fit.converged

    @cached_property
    def scores(self) -> pd.Series:
        """By item: on the ratings' or the audit's scale, or for comparisons in log odds."""
        return pd.Series((self.audit or self.fit).scores, self.data.items, name="score")

    def intervals(self, level: float = 0.9) -> pd.DataFrame:
        """By item: its `score`, `sd`, an interval from `low` to `high`, its `rank` and its count.

        Comparisons add `rank_low` and `rank_high`, and the `group` within which an item is ranked.
        """
        require_share("level", level)
        scores, ends, data = self.scores.to_numpy(), [(1 - level) / 2, (1 + level) / 2], self.data
        if self._is_ranking:
            errors, group = self._errors, self.fit.group
            sd, width = errors.sd, stdtrit(errors.freedom, ends[1])
            drawn = ranks(scores[:, None] + errors.draws * (width / ndtri(ends[1])), group)
            best, worst = np.quantile(drawn, ends, axis=1, method="nearest")
            place = ranks(scores, group)
            rest = {
                "rank": place,
                "rank_low": np.minimum(best, place),
                "rank_high": np.maximum(worst, place),
                "group": group,
                "comparisons": np.bincount(np.append(data.left, data.right)),
            }
        else:
            sd, width = (self.audit or self.fit).sd, ndtri(ends[1])
            rest = {"rank": ranks(scores, np.zeros(len(scores), int)), "ratings": data.per_item}
        own = {"score": scores, "sd": sd, "low": scores - width * sd, "high": scores + width * sd}
        if not self._is_ranking:
            limits = (self.audit or self.fit).limits
            own |= {end: own[end].clip(*limits) for end in ("low", "high")}
        return pd.DataFrame(own | rest, data.items)

    @cached_property
    def annotators(self) -> pd.DataFrame:
        """By annotator, each shrunk towards the crowd.

        For ratings: `bias` (above 0 is lenient), `spread` (1 is the crowd's, below 0 is reversed)
        and `noise`. For comparisons: `side_bias` (log odds for the left) and `reliability` (1 is
        the crowd's, and 0 is guessing).
        """
        fit, data = self.fit, self.data
        if not self._is_ranking:
            given = counts_of(data) * data.item_weights[data.item]
            n = np.bincount(data.annotator, given, len(data.annotators)).astype(int)
            names = "bias", "bias_sd", "spread", "noise"
            columns = {"ratings": n} | {name: getattr(fit, name) for name in names}
            return pd.DataFrame(columns, data.annotators)
        table = pd.DataFrame(
            {
                "comparisons": 0 if data.annotator is None else np.bincount(data.annotator),
                "side_bias": fit.side + fit.side_bias,
                "side_bias_sd": fit.side_bias_sd,
                "reliability": fit.reliability,
                "reliability_sd": fit.reliability_sd,
            }
        )
        return table[: len(data.annotators)].set_axis(data.annotators)

    def to_frame(self, level: float = 0.9) -> pd.DataFrame:
        """`intervals` with a column `item`. For comparisons, the best come first."""
        table = self.intervals(level)
        if self._is_ranking:
            table = table.sort_values(["group", "rank"], kind="stable")
        return table.reset_index()

    def sample(self, n: int, *, seed: int = 0, after: Any = None) -> pd.DataFrame:
        """For ratings: `n` random items to check, as `Result.sample` draws them."""
        self._require(False, "sample")
        require_whole("n", n, 1)
        require_whole("seed", seed, 0, 2**32 - 1)
        refuse_grouped(self.data)
        items, earlier, answers = self.data.items, None, []
        if after is not None:
            rows = audit_table(after, "after")
            earlier = Sample(*drawn_items(rows, self.data, "after"))
            answers = rows.reindex(items[earlier.items], columns=["truth"])["truth"].tolist()
        elif self.audit is not None:
            earlier, answers = Sample(self.audit.items, self.audit.chance), [*self.audit.answers]
        if n > (n_left := len(items) - len(answers)):
            raise ValueError(f"n is {n:,}, but there are only {n_left:,} items to draw from")
        drawn = draw(np.nan_to_num(self.fit.sd), self.fit.scores, n, seed, earlier)
        table = pd.DataFrame({"chance": drawn.chance}, items[drawn.items])
        return table.assign(truth=[*answers, *[None] * n]) if answers else table

    def means(self, by: Any = None, level: float = 0.9) -> pd.DataFrame:
        """The mean score that checking every item would give: `estimate`, `low` and `high`.

        It needs `audit=`. `by` gives each item's group, as in `Result.shares`.
        """
        self._require(False, "means")
        require_share("level", level)
        if self.audit is None:
            raise ValueError(
                "means need an audit, since agreement cannot show a bias that raters share. Draw "
                "items with drawn = result.sample(100), check them, and pass "
                "audit=drawn.assign(truth=answers) to score"
            )
        group, groups = np.zeros(len(self.data.items), int), pd.Index(["all"], name="group")
        if by is not None:
            group, groups = item_groups(by, self.data.items)
        found = self.audit.means(np.where(group < 0, len(groups), group), level)
        return pd.DataFrame(found._asdict())[: len(groups)].set_axis(groups)

    def contrast(self, by: Any, first: Hashable, second: Hashable, level: float = 0.9) -> pd.Series:
        """The mean of the group `first` minus that of `second`, as `means` gives them."""
        if by is None or first == second:
            raise ValueError("a contrast needs each item's group, and two different groups")
        means = self.means(by, level)
        if absent := [name for name in (first, second) if name not in means.index]:
            raise ValueError(f"there is no group {listing(absent)} among {listing(means.index)}")
        pair = (Interval(*means.iloc[means.index.get_loc(name)]) for name in (first, second))
        return pd.Series(difference(*pair)._asdict())

    def win_probabilities(self) -> pd.DataFrame:
        """The chance that the row's item beats the column's, given no tie and no side bias.

        It is NaN for items in groups that were never compared.
        """
        self._require(True, "win_probabilities")
        scores, group, items = self.fit.scores, self.fit.group, self.data.items
        if len(items) > _MOST_IN_A_MATRIX:
            raise ValueError(f"{len(items):,} items are too many for a matrix; use predict")
        doubt = np.add.outer(self.fit.doubt, self.fit.doubt)
        chance = chances(np.subtract.outer(scores, scores), -np.inf, doubt)[0]
        return pd.DataFrame(np.where(np.equal.outer(group, group), chance, np.nan), items, items)

    def predict(self, left: Any, right: Any, annotator: Any = None) -> pd.DataFrame:
        """For lists of items shown in pairs, the chances of `left`, `tie` and `right`.

        An annotator who is not given, or is new, counts as the crowd.
        """
        self._require(True, "predict")
        fit, items = self.fit, self.data.items
        sides = [pd.Index(s if pd.api.types.is_list_like(s) else [s]) for s in (left, right)]
        if unknown := [item for side in sides for item in side[~side.isin(items)][:3]]:
            raise ValueError(f"{listing(unknown)} is not among the items ({listing(items, 3)})")
        first, second = map(items.get_indexer, sides)
        who = -1 if annotator is None else self.data.annotators.get_indexer(np.ravel(annotator))
        reliability = np.append(fit.reliability, 1)[who]
        doubt = reliability**2 * (fit.doubt[first] + fit.doubt[second])
        gap = reliability * (fit.scores[first] - fit.scores[second])
        gap = np.where(fit.group[first] == fit.group[second], gap, np.nan)
        found = chances(gap + fit.side + np.append(fit.side_bias, 0)[who], fit.tie, doubt)[:3]
        return pd.DataFrame(dict(zip(("left", "tie", "right"), found, strict=True)))

    def suggest(self, n: int = 10) -> pd.DataFrame:
        """The `n` pairs most worth comparing next, best first: `left`, `right` and `gain`."""
        self._require(True, "suggest")
        left, right, gain = best_pairs(self.fit, self._errors, require_whole("n", n, 1))
        items = self.data.items
        return pd.DataFrame({"left": items[left], "right": items[right], "gain": gain})

    def summary(self) -> dict[str, str]:
        """The lines that printing the result shows, by topic."""
        fit, data = self.fit, self.data
        if self._is_ranking:
            lines = {"Comparisons": data.sizes}
            lines["Best"] = _named(self.scores[fit.group == 0].nlargest(_MOST_NAMED))
            if data.has_sides:
                lines["Side"] = f"between equal items, the left gets {expit(fit.side):.0%} of wins"
            if fit.group.any():
                lines["Groups"] = f"{fit.group.max() + 1:,}, never compared with each other"
        else:
            lines = {"Ratings": summary.labels_line(data, None, None)}
            lines["Scores"] = f"{self.scores.min():.3g} to {self.scores.max():.3g}"
            bias = self.annotators["bias"]
            if len(bias) > 1:
                harsh, lenient = _named(bias.nsmallest(1)), _named(bias.nlargest(1))
                lines["Bias"] = f"harshest {harsh}; most lenient {lenient}"
            lines["Audit"] = "none, so intervals come from agreement alone and may be too narrow"
            if self.audit is not None:
                lines["Audit"] = "{}; the mean score is {:.3g} ({:.3g} to {:.3g})".format(
                    counted(len(self.audit.items), "item"), *self.means().iloc[0]
                )
        name = "Bradley-Terry" if self._is_ranking else "bias, spread and noise per rater"
        return lines | {"Method": summary.method_line(name, fit.converged, fit.n_iter)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the scores, with their data, to one file that `blindspot_pp.load` opens."""
        parts = {"data": self.data, "fit": self.fit, "audit": self.audit}
        content = {name: part and storage.fields_of(part) for name, part in parts.items()}
        storage.write_archive(path, "scores", content | {"is_ranking": self._is_ranking})

    @property
    def _is_ranking(self) -> bool:
        return isinstance(self.data, Comparisons)

    @cached_property
    def _errors(self) -> Errors:
        return score_errors(self.data, self.fit)

    def _require(self, ranking: bool, what: str) -> None:
        if ranking != self._is_ranking:
            raise TypeError(f"{what} is for the result of {'rank' if ranking else 'score'}")


def restore(content: dict[str, Any], version: int) -> Scores:
    data, fit = (Comparisons, PairFit) if content["is_ranking"] else (Labels, RatingFit)
    audit = content["audit"] and Calibration(**content["audit"])
    return Scores(data(**content["data"]), fit(**content["fit"]), audit)


def _named(values: pd.Series) -> str:
    return ", ".join(f"{listing([name])} ({value:+.3g})" for name, value in values.items())
