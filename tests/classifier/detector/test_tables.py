"""Logs as they are: categories, gaps, clocks and embeddings."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from blindspot_pp import BlindSpotDetector, BlindspotWarning, load


def day(seed, n=2000):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "frame_idx": seed * n + np.arange(n),
            "sky": rng.choice(["rain", "sun", "fog"], n),
            "range": np.where(rng.random(n) < 0.3, np.nan, rng.integers(5, size=n)),
        }
    )
    blind = (table.sky == "rain") & table["range"].isna()
    return table, blind, blind & (rng.random(n) < 0.5)


def test_categories_gaps_and_a_clock(tmp_path):
    table, _, labels = day(0)
    with pytest.warns(BlindspotWarning, match="only count time: 'frame_idx'"):
        BlindSpotDetector(constrained=True).fit(table, labels).save(tmp_path / "guard")
    detector, (later, blind, _) = load(tmp_path / "guard"), day(1)
    for form in (later, later[["range", "sky"]], pl.from_pandas(later), later.to_dict("records")):
        assert detector.predict(form).tolist() == blind.tolist()
    (rule,) = detector.rules()
    assert later.eval(rule.query).tolist() == blind.tolist()
    assert detector.set_params(mistake_cost=1).predict(later.assign(sky="hail")).all()


def test_embeddings_do_as_well_as_logistic_regression(tmp_path):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(3000, 16))
    rows = latent @ rng.normal(size=(16, 96)) / 4 + 0.5 * rng.normal(size=(3000, 96))
    blind, table = latent[:, 0] > 1, pd.DataFrame({"view": list(rows)})
    labels = blind[:1500] & (rng.random(1500) < 0.5)
    BlindSpotDetector(constrained=True).fit(table[:1500], labels).save(tmp_path / "guard")
    ours = load(tmp_path / "guard").predict_proba(table[1500:])
    peer = LogisticRegression(C=0.01).fit(rows[:1500], labels).predict_proba(rows[1500:])
    ours, peer = (average_precision_score(blind[1500:], p[:, 1]) for p in (ours, peer))
    assert ours > peer - 0.04
