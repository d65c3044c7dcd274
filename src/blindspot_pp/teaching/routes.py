"""Checks advice by following it through the steps that a learner has already taken.

A right teacher approves only the best actions. So where outcomes are steady, the route that it
advises never circles at a loss, and never earns less than another that is known. One that does
holds a mistake, even if no reward has been found yet to overrule it.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from blindspot_pp.domains import END

_ROUNDING = 1e-4  # of a return, as a share


class Steps(NamedTuple):
    """What is known of each (observation, action)."""

    legal: Array
    steady: Array  # tried, and always with the same outcome
    reward: Array
    following: Array  # the next observation, or `END`


class Verdicts(NamedTuple):
    """For each observation."""

    best: Array  # the best return of a route that is known to its end, or minus infinity
    confirmed: Array  # whether that route begins with the advised action
    refuted: Array  # if the advised route holds a mistake, the evidence for its least sure step


def check_advice(steps: Steps, evidence: Array, best: Array, discount: float) -> Verdicts:
    """The advice is the action with most `evidence`, the log odds that it is good.

    `best` is that of the last call. Each call looks one step further for it.
    """
    ahead = jnp.append(best, 0)[steps.following]
    finishes = steps.steady & (ahead > -jnp.inf)
    returns = jnp.where(finishes, steps.reward + discount * ahead, -jnp.inf)
    best = returns.max(axis=1)
    nearly_best = best - _ROUNDING * jnp.abs(best)

    n = len(best)
    unknown, ended = n, n + 1  # two more places, which lead to themselves
    advised = jnp.arange(n), jnp.where(steps.legal, evidence, -jnp.inf).argmax(axis=1)
    known = steps.steady[advised] & (evidence[advised] != 0)
    following = jnp.where(steps.following[advised] == END, ended, steps.following[advised])
    place, earned, weakest = _far_along(
        jnp.append(jnp.where(known, following, unknown), jnp.array([unknown, ended])),
        jnp.pad(steps.reward[advised], (0, 2)),
        jnp.pad(jnp.abs(evidence[advised]), (0, 2), constant_values=jnp.inf),
        discount,
    )
    circling = (place[:n] < n) & (earned[place[:n]] < 0)
    beaten = (place[:n] == ended) & (earned[:n] < nearly_best)
    confirmed = finishes[advised] & (returns[advised] >= nearly_best)
    return Verdicts(best, confirmed, jnp.where(circling | beaten, weakest[:n], -jnp.inf))


def _far_along(place: Array, earned: Array, weakest: Array, discount: float) -> tuple[Array, ...]:
    """Single steps, doubled until each route has ended or reached its circle."""

    def doubled(_: int, route: tuple[Array, ...]) -> tuple[Array, ...]:
        place, earned, weakest, weight = route
        further = earned + weight * earned[place], jnp.minimum(weakest, weakest[place])
        return place[place], *further, weight**2

    start = place, earned, weakest, jnp.float32(discount)
    return lax.fori_loop(0, len(place).bit_length(), doubled, start)[:3]
