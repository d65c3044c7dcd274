"""The unconstrained coordinates in which NUTS moves, and their map to the model's sites."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logit
from numpyro.distributions.transforms import StickBreakingTransform

from blindspot_pp.aggregation.bayes.unknowns import Start, Unknowns

Sites = dict[str, Any]

_SIMPLEX = StickBreakingTransform()


def to_position(unknowns: Unknowns, start: Start) -> Sites:
    """The coordinates of one chain's start."""
    if _goes_by_label(unknowns):
        joint = start.shares[unknowns.truth, None] * start.rows
        safe = start.shares @ unknowns.fixed[0]
        labels = joint.sum(axis=0) + safe
        position = {
            "labels": _SIMPLEX.inv(labels),
            "truths": _SIMPLEX.inv((joint / joint.sum(axis=0)).T),
        }
        if len(unknowns.truth) < len(labels):
            position["safe"] = logit((safe / labels).sum())
        return position
    position = {}
    if unknowns.fixed_shares is None:
        position["prior"] = _SIMPLEX.inv(start.shares)
    if len(unknowns.truth):
        position["rows"] = _SIMPLEX.inv(start.rows)
    if unknowns.has_population:
        position["weights"] = jnp.log(unknowns.row_prior / unknowns.rate)
        position["level"] = jnp.log(unknowns.skill)
        position["relative_skill"] = jnp.zeros(len(unknowns.fixed))
    return position


def to_sites(unknowns: Unknowns, position: Sites) -> tuple[Sites, Array]:
    """The model's sample sites at a position, and the log Jacobian of that map."""
    sites, log_jacobian = {}, jnp.zeros(())
    for name, value in position.items():
        if name in ("weights", "level", "relative_skill"):
            sites[name], terms = jnp.exp(value), value
        elif name == "safe":
            sites[name] = jax.nn.sigmoid(value)
            terms = 2 * jax.nn.log_sigmoid(value) - value
        else:
            sites[name] = _SIMPLEX(value)
            terms = _SIMPLEX.log_abs_det_jacobian(value, sites[name])
        log_jacobian += terms.sum()
    if not _goes_by_label(unknowns):
        return sites, log_jacobian

    is_safe = unknowns.fixed[0].sum(axis=0)
    safe = sites["labels"] * is_safe * sites.get("safe", 0)
    others = sites["labels"] - safe
    joint = sites["truths"].T * others
    shares = joint.sum(axis=1)
    n_rows, n_classes = joint.shape
    log_jacobian += (
        is_safe @ jnp.log(sites["labels"])
        + (n_rows - 1) * jnp.log(others).sum()
        - (n_classes - 1) * jnp.log(shares).sum()
    )
    prior = safe.at[unknowns.truth].set(shares)
    return {"prior": prior, "rows": joint / shares[:, None]}, log_jacobian


def _goes_by_label(unknowns: Unknowns) -> bool:
    """With one source, NUTS moves in P(label) and P(truth | label) instead.

    Few labels per item pin down the first and leave the second loose. In the model's own terms
    that is a thin, curved ridge, on which chains stall.
    """
    return not unknowns.has_population and unknowns.fixed_shares is None and len(unknowns.truth) > 0
