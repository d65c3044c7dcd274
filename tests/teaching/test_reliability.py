import jax
import numpy as np
import pytest
from scipy.special import expit

from blindspot_pp.teaching.reliability import prior_from_returns, refit
from blindspot_pp.teaching.tally import Tally

PLANTED = np.array([0.9, 0.2, 0.2, 0.5])
refit = jax.jit(refit)


@pytest.fixture(scope="module")
def labels():
    """Counts of disapproval and approval, and a prior that is only a faint hint."""
    rng = np.random.default_rng(0)
    good = rng.random((100, 3)) < 0.5
    given = rng.poisson(3, (100, 3, len(PLANTED)))
    up = rng.binomial(given, np.where(good[..., None], PLANTED, 1 - PLANTED))
    return given - up, up, np.where(good, 0.55, 0.45)


def fitted(down, up, prior):
    feedback = Tally(*(x.astype(np.float32) for x in (down, up, np.zeros_like(prior))))
    reliability = np.full(len(PLANTED), 0.7, np.float32)
    for _ in range(25):
        reliability = refit(feedback, prior.astype(np.float32), reliability)
    return np.array(reliability)


def test_it_finds_planted_reliabilities_although_most_teachers_are_wrong(labels):
    np.testing.assert_allclose(fitted(*labels), PLANTED, atol=0.04)


def test_the_estimate_is_a_fixed_point_of_one_coin_em(labels):
    down, up, prior = labels
    c = fitted(*labels).astype(float)
    odds = prior / (1 - prior) * np.exp((up - down) @ np.log(c / (1 - c)))
    good = (odds / (1 + odds))[..., None]
    right = (good * up + (1 - good) * down).sum(axis=(0, 1))
    np.testing.assert_allclose(c, (1 + right) / (2 + (up + down).sum(axis=(0, 1))), atol=1e-4)


def test_the_prior_decides_between_an_estimate_and_its_mirror_image(labels):
    down, up, prior = labels
    np.testing.assert_allclose(fitted(down, up, 1 - prior), 1 - fitted(*labels), atol=1e-4)


def test_a_teacher_who_has_said_nothing_keeps_the_benefit_of_the_doubt(labels):
    down, up, prior = labels
    assert fitted(down * [1, 1, 1, 0], up * [1, 1, 1, 0], prior)[3] == pytest.approx(0.7)


def test_the_prior_compares_tried_actions_within_an_observation_in_any_unit():
    q = np.array([[90, 100, 0], [0, 100, 0], [40, 0, 0]], np.float32)
    tried = np.array([[1, 1, 0], [1, 1, 0], [1, 0, 0]], bool)
    expected = expit(3 * np.array([[-5 / 20, 5 / 20, 0], [-50 / 110, 50 / 110, 0], [0, 0, 0]]))
    prior = jax.jit(prior_from_returns)
    for unit in (1, 1e-4):
        np.testing.assert_allclose(prior(q * np.float32(unit), tried), expected, rtol=1e-5)
    assert (prior(0 * q, tried) == 0.5).all()
