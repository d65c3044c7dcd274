"""Exact optimal Q values, and the policies they imply."""

from functools import reduce

import numpy as np

from blindspot_pp.domains.mdp import END, Domain

TIE = 1e-9
"""Actions whose Q values are this close are equally good."""

_MAX_SWEEPS = 100_000


def solve(domain: Domain) -> np.ndarray:
    """The optimal Q value of each (state, action); illegal actions get minus infinity.

    If every step leads to a higher state number, one backward pass does it. Otherwise this is
    value iteration, run until only rounding error is left.
    """
    q = np.empty((domain.n_states, domain.n_actions))
    value = np.zeros(domain.n_states + 1)  # END indexes the last entry, which stays 0

    def back_up(block: slice) -> None:
        ahead = (domain.probability[block] * value[domain.successor[block]]).sum(axis=2)
        earned = domain.reward[block] + domain.discount * ahead
        q[block] = np.where(domain.legal[block], earned, -np.inf)
        value[block] = reduce(np.maximum, q[block].T)  # far quicker than max over a short axis

    if layers := _layers_from_the_end(domain):
        for layer in layers:
            back_up(layer)
        return q
    for _ in range(_MAX_SWEEPS):
        before = value.copy()
        back_up(slice(domain.n_states))
        if abs(value - before).max() <= 1e-14 * abs(value).max():
            return q
    raise ValueError(
        f"the Q values still change after {_MAX_SWEEPS:,} sweeps at discount {domain.discount}, "
        "as they do when a loop pays for ever; lower the discount"
    )


def action_gaps(q: np.ndarray) -> np.ndarray:
    """How much worse each action is than the best in its row. Ties get exactly 0."""
    gaps = q.max(axis=-1, keepdims=True) - q
    return np.where(gaps <= TIE, 0.0, gaps)


def greedy(q: np.ndarray) -> np.ndarray:
    """The best action of each row. Among ties the last one wins."""
    return q.shape[-1] - 1 - (action_gaps(q)[..., ::-1] == 0).argmax(axis=-1)


def _layers_from_the_end(domain: Domain) -> list[slice]:
    """Runs of states that lead only to later runs, last first. Empty if some step leads back."""
    targets = np.where(domain.successor == END, domain.n_states, domain.successor)
    nearest = reduce(np.minimum, targets.reshape(domain.n_states, -1).T)
    if (nearest <= np.arange(domain.n_states)).any():
        return []
    nearest_from_here = np.minimum.accumulate(nearest[::-1])[::-1].astype(np.intp)
    layers, stop = [], domain.n_states
    while stop > 0:
        first = int(np.searchsorted(nearest_from_here, stop))
        layers.append(slice(first, stop))
        stop = first
    return layers
