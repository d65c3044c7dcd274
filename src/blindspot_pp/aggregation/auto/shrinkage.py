"""The default method's M step, in which annotators borrow strength from the crowd."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from blindspot_pp.aggregation.em import DawidSkene
from blindspot_pp.aggregation.kernel import by_annotator
from blindspot_pp.aggregation.knowledge import Knowledge, normalised
from blindspot_pp.aggregation.sweep import Totals
from blindspot_pp.aggregation.votes import Votes

ACCURACY_PSEUDO_LABELS = 3.0  # of the crowd's accuracy, in each annotator's
ROW_PSEUDO_LABELS = 5.0  # of the annotator's accuracy and the crowd's mistakes, in each row


class Given(NamedTuple):
    """What stays the same through one run of EM."""

    known: Knowledge
    weight: Array  # (annotator,): 1 for a voice of its own, 1/3 for each of three copies
    repeat_correlation: Array
    anchor: Array  # the share of the totals that comes from the vote instead of the posterior
    vote: Totals


class Weighted(NamedTuple):
    """Dawid-Skene in which each annotator's log confusion is scaled by its `voice`."""

    table: Array
    log_prior: Array
    voice: Array
    skill: Array  # (annotator,): mean accuracy over classes, from 0 at chance to 1
    repeat_correlation: Array

    judge = DawidSkene.judge


class WeightedVotes(NamedTuple):
    """Votes among which repeats count for less."""

    table: Array
    repeat_correlation: Array

    judge = Votes.judge


def most_probable(totals: Totals, given: Given) -> Weighted:
    """Class shares and confusion matrices, each shrunk towards something simpler."""
    known, n_classes = given.known, len(totals.items)
    labels, items = (
        (1 - given.anchor) * own + given.anchor * voted
        for own, voted in zip(totals[:2], given.vote[:2], strict=True)
    )
    log_prior = known.log_prior(normalised(items + 1))
    counts = known.counts(labels)
    table = known.log_table(_shrunk(counts + _silences(counts, jnp.exp(log_prior)), counts))

    right = jnp.exp(jnp.einsum("akk->ak", by_annotator(table, n_classes))).sum(axis=1)
    skill = (right - 1) / max(n_classes - 1, 1)
    # Weights only shift the balance between annotators here. Were they to soften the posterior
    # too, good annotators would seem to share their errors, and lose more weight.
    influence = skill**2 * counts.sum(axis=(1, 2)) + 1e-20
    voice = given.weight * influence.sum() / (influence * given.weight).sum()
    table = table * jnp.repeat(voice, n_classes)[:, None]
    return Weighted(table, log_prior, voice, skill, given.repeat_correlation)


def _shrunk(counts: Array, observed: Array) -> Array:
    """(annotator, truth, label) matrices, shrunk to one accuracy each and the crowd's mistakes."""
    n_classes = counts.shape[1]
    same = jnp.eye(n_classes)
    crowd = observed.sum(axis=0) + same + 1 / n_classes
    accuracy = (
        jnp.einsum("akk->a", counts) + ACCURACY_PSEUDO_LABELS * jnp.trace(crowd) / crowd.sum()
    ) / (counts.sum(axis=(1, 2)) + ACCURACY_PSEUDO_LABELS)
    right = accuracy[:, None, None]
    typical = right * same[None] + (1 - right) * normalised(crowd * (1 - same))[None]
    return normalised(counts + ROW_PSEUDO_LABELS * typical)


def _silences(counts: Array, prior: Array) -> Array:
    """Counts to add for a source that gives one class or abstains, such as a labelling rule.

    A confusion matrix learns nothing from one label. But a source that favours some classes'
    items must have passed over the others, and those silences stand in for its other labels.
    """
    given = counts.sum(axis=1)
    n_labels, used = given.sum(axis=1), given > 0
    chance = jnp.where(used, normalised(given.sum(axis=0))[None], 0).sum(axis=1)
    by_design = 1 - jnp.minimum(1, (n_labels > 0).sum() * chance**n_labels)
    by_design = jnp.where(used.sum(axis=1) == 1, by_design, 0)

    per_class = counts.sum(axis=2)
    reach = (per_class.max(axis=1) / prior[per_class.argmax(axis=1)])[:, None]
    silences = by_design[:, None] * jnp.maximum(reach * prior[None] - per_class, 0)
    return silences[..., None] * normalised(1.0 - used)[:, None, :]
