"""The default method's M step, in which annotators borrow strength from the crowd.

It is NumPy: its many small sums would take JAX longer to compile than a whole fit takes to run.
"""

import jax
import numpy as np
from jax import Array

from blindspot_pp.aggregation.engine.kernel import AnyArray, by_annotator, normalised
from blindspot_pp.aggregation.engine.parameters import Items, Parameters
from blindspot_pp.aggregation.engine.sweep import Totals
from blindspot_pp.aggregation.methods.auto.dependence import Dependence, effective_count
from blindspot_pp.aggregation.methods.em import DawidSkene
from blindspot_pp.aggregation.methods.majority import Votes
from blindspot_pp.aggregation.problem.fixed import Fixed

_FEWEST_ACCURACY_LABELS, _MOST_ACCURACY_LABELS = 3.0, 15.0  # pseudo-labels of the crowd's accuracy
ROW_PSEUDO_LABELS = 5.0  # of the annotator's accuracy and the crowd's mistakes, in each row
_SELECTIVE = 0.25  # a source this selective may be a rule, and one twice as selective surely is


class Weighted(Parameters):
    """Dawid-Skene in which each annotator's log confusion is scaled by its `voice`.

    A vote has the same type, with votes in its table, so that one compiled sweep serves both.
    """

    log_prior: AnyArray
    voice: AnyArray
    skill: AnyArray  # (annotator,): mean accuracy over classes, from 0 at chance to 1
    repeat_correlation: AnyArray
    is_vote: AnyArray

    @classmethod
    def plain(
        cls, table: np.ndarray, log_prior: np.ndarray | None = None, repeat_correlation: float = 0.0
    ) -> "Weighted":
        """Parameters with equal voices: a vote, unless there is a prior."""
        ones = np.ones(len(table) // table.shape[1], np.float32)
        prior = np.zeros_like(table[0]) if log_prior is None else log_prior
        return cls(
            table, prior, ones, ones, np.float32(repeat_correlation), np.bool_(log_prior is None)
        )

    @property
    def unweighted(self) -> np.ndarray:
        return self.table / np.repeat(self.voice, len(self.log_prior))[:, None]

    def posterior(self, items: Items) -> tuple[Array, Array]:
        by_model = DawidSkene(self.table, self.log_prior).posterior
        return jax.lax.cond(self.is_vote, Votes(self.table).posterior, by_model, items)

    def effective_count(self, count: AnyArray) -> AnyArray:
        return effective_count(count, self.repeat_correlation)


def most_probable(
    totals: Totals,
    known: Fixed,
    dependence: Dependence,
    vote: Totals,
    anchor: float,
    sharpness: float,
) -> Weighted:
    """Class shares and confusion matrices, with the share `anchor` of the totals from `vote`."""
    labels, items = (
        (1 - anchor) * np.asarray(own) + anchor * np.asarray(voted)
        for own, voted in zip(totals[:2], vote[:2], strict=True)
    )
    n_classes = len(items)
    log_prior = known.log_prior(normalised(items + 1))
    counts = known.counts(labels)
    table = known.log_table(_shrunk(counts, np.exp(log_prior)))

    right = np.einsum("ak->a", np.exp(np.einsum("akk->ak", by_annotator(table, n_classes))))
    skill = (right - 1) / max(n_classes - 1, 1)
    # Weights only shift the balance between annotators here. Were they to soften the posterior
    # too, good annotators would seem to share their errors, and lose more weight.
    influence = skill**2 * np.einsum("akl->a", counts) + 1e-20
    balance = dependence.weight * (influence.sum() / (influence * dependence.weight).sum())
    voice = (sharpness * balance).astype(np.float32)
    table *= np.repeat(voice, n_classes)[:, None]
    repeats = np.float32(dependence.repeat_correlation)
    return Weighted(table, log_prior, voice, skill, repeats, np.False_)


def _shrunk(counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """(annotator, truth, label) matrices, shrunk to one accuracy each and the crowd's mistakes."""
    n_classes = len(prior)
    same = np.eye(n_classes, dtype=np.float32)
    crowd = np.einsum("akl->kl", counts) + same + 1 / n_classes
    mistakes = normalised(crowd * (1 - same))
    counts = _with_silences(counts, prior)
    right = _accuracies(counts, np.trace(crowd) / crowd.sum())[:, None, None]
    # A mistake seen once would vouch for whichever class its item was given last. So the first of
    # each kind counts as a mistake of no kind, as in Kneser-Ney smoothing.
    first = np.minimum(counts, 1 - same)
    n_wrong = ROW_PSEUDO_LABELS * (1 - right) + np.einsum("akl->ak", first)[..., None]
    return normalised(counts - first + n_wrong * mistakes + ROW_PSEUDO_LABELS * right * same)


def _accuracies(counts: np.ndarray, mean: float) -> np.ndarray:
    """Each annotator's accuracy, shrunk to the `mean` more, the less they really differ."""
    n_right, n_labels = np.einsum("akk->a", counts), np.einsum("akl->a", counts)
    beyond_chance = (n_right - mean * n_labels) ** 2 / (mean * (1 - mean) + 1e-9) - n_labels
    weight = 1 / (n_labels + _MOST_ACCURACY_LABELS) ** 2
    spread = np.sum(weight * beyond_chance) / (
        np.sum(weight * n_labels * (n_labels - 1).clip(0)) + 1e-9
    )
    pseudo = 1 / np.clip(spread, 1 / _MOST_ACCURACY_LABELS, 1 / _FEWEST_ACCURACY_LABELS)
    return ((n_right + pseudo * mean) / (n_labels + pseudo)).astype(np.float32)


def _with_silences(counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The counts, completed for sources that give one class or abstain, such as rules.

    A confusion matrix learns nothing from one label. But a source that favours one class's items
    must have passed over the others, and those silences stand in for its other labels.
    """
    given = np.einsum("akl->al", counts)
    n_used = np.einsum("al->a", (given > 0).astype(np.int32))
    sources = np.flatnonzero(n_used == 1)
    if not len(sources):
        return counts
    label, per_class = given[sources].argmax(axis=1), counts[sources].sum(axis=2)
    n_labels, n_right = per_class.sum(axis=1), counts[sources, label, label]
    by_chance = np.count_nonzero(n_used) * normalised(np.einsum("al->l", given))[label] ** n_labels
    # One that answers alike on whatever it is shown finds its class no more often than the prior.
    selectivity = (n_right / n_labels - prior[label]) / (1 - prior[label]).clip(1e-6)
    is_rule = (1 - by_chance).clip(0) * (selectivity / _SELECTIVE - 1).clip(0, 1)
    reach = n_right / prior[label].clip(1e-6)
    silences = is_rule[:, None] * (np.outer(reach, prior) - per_class).clip(0)
    completed = counts.copy()
    completed[sources] += silences[..., None] * normalised(1.0 * (given[sources] == 0))[:, None, :]
    return completed
