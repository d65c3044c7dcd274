import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

from blindspot_pp.audit import correction
from blindspot_pp.audit.correction import Correction, Evidence, learn
from blindspot_pp.audit.selection import FAIR_PART, trust_in_gold


def evidence(n, seed=0):
    """Three classes, and four annotators whose vote is the fit."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(3, n, p=[0.6, 0.3, 0.1])
    given = np.where(rng.random((n, 4)) < 0.6, truth[:, None], rng.integers(0, 3, (n, 4)))
    cells = np.eye(3)[given]
    return Evidence(
        softmax(cells.sum(axis=1), axis=1), sparse.csr_array(cells.reshape(n, 12))
    ), truth


def by_formula(terms, known):
    cells = known.labels.toarray().reshape(-1, 4, 3)
    logits = (1 + terms.sharpness) * np.log(known.proba) + terms.bias
    logits += cells.mean(axis=1) @ terms.votes + np.einsum("iak,a->ik", cells, terms.annotators) / 2
    return softmax(logits, axis=1)


def test_a_correction_is_its_formula_and_nothing_when_scaled_to_nothing():
    known, rng = evidence(20)[0], np.random.default_rng(1)
    terms = Correction(*(rng.normal(size=shape) for shape in [(), 3, (3, 3), 4]))
    np.testing.assert_allclose(terms.apply(known), by_formula(terms, known))
    np.testing.assert_allclose(terms.scaled(0).apply(known), known.proba)


def test_what_is_learned_is_the_most_probable_by_a_plain_search():
    from scipy.optimize import minimize

    known, answers = evidence(60)

    def terms(free):
        votes = correction._VOTE * free[1] * np.eye(3) + correction._CONFUSION * free[2:11].reshape(
            3, 3
        )
        return Correction(
            correction._SHARPNESS * free[0],
            correction._BIAS * free[11:14],
            votes,
            correction._ANNOTATOR * free[14:],
        )

    def loss(free):
        return free @ free / 2 - np.log(by_formula(terms(free), known)[range(60), answers]).sum()

    best = terms(minimize(loss, np.zeros(18)).x)
    np.testing.assert_allclose(learn(known, answers)[0].apply(known), best.apply(known), atol=2e-3)


@pytest.mark.parametrize("most", [5000, 20])
def test_no_item_is_scored_by_a_fit_that_has_seen_its_answer(most, monkeypatch):
    monkeypatch.setattr(correction, "_MOST_EXAMPLES", most)
    known, answers = evidence(33)
    held_out = learn(known, answers)[1]
    for item in range(0, 33, 4):
        changed = answers.copy()
        changed[item] = (answers[item] + 1) % 3
        np.testing.assert_allclose(learn(known, changed)[1][item], held_out[item], atol=1e-9)


def test_more_gold_than_the_items_it_is_compared_with_is_still_trusted():
    everyone, (known, answers) = evidence(FAIR_PART, seed=1)[0], evidence(100_000)
    assert trust_in_gold(everyone, known, answers, learn(known, answers)[1]) > 0.99


@pytest.mark.parametrize("kind", ["random", "right", "wrong", "sure", "unsure", "one class"])
def test_only_gold_that_looks_random_is_trusted(kind):
    everyone, truth = evidence(4000)
    confidence, is_right = everyone.proba.max(axis=1), everyone.proba.argmax(axis=1) == truth
    pool = {
        "random": truth >= 0,
        "right": is_right,
        "wrong": ~is_right,
        "sure": confidence > 0.8,
        "unsure": confidence < 0.6,
        "one class": truth == 0,
    }[kind]
    trusts = []
    for rows in np.flatnonzero(pool)[:300].reshape(3, 100):
        known, answers = everyone.take(rows), truth[rows]
        trusts.append(trust_in_gold(everyone, known, answers, learn(known, answers)[1]))
    assert np.median(trusts) == pytest.approx(float(kind == "random"), abs=0.02)
