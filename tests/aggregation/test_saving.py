import datetime as dt
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import spelled

from blindspot_pp import EM, Bayes, Labels, aggregate, load
from blindspot_pp.report import html_report
from blindspot_pp.storage import read_archive, write_archive

DAY = dt.date(2024, 2, 29)


def typed_labels():
    """Tuples as items, mixed annotator ids, and dates as classes."""
    who, day = {1: 7, 2: "7", 3: ("lab", 1)}, {"a": DAY, "b": dt.date(1999, 1, 1)}
    return {
        (f"doc{item}", item): {who[a]: day[label] for a, label in given.items()}
        for item, given in spelled("aaa*6 bbb*5 aab aba baa bba bab abb ...").items()
    }


def assert_same(loaded, result):
    pd.testing.assert_frame_equal(loaded.items, result.items)
    pd.testing.assert_frame_equal(loaded.proba, result.proba, check_exact=True)
    pd.testing.assert_frame_equal(loaded.annotators, result.annotators)
    assert loaded.to_xarray().identical(result.to_xarray())
    assert (loaded.method, repr(loaded)) == (result.method, repr(result))


@pytest.mark.parametrize("method", ["auto", "majority", EM(max_iter=7, tol=0)])
def test_a_loaded_result_is_the_same_and_goes_on_working(tmp_path, method):
    result = aggregate(typed_labels(), method=method, gold={("doc0", 0): DAY})
    result.save(tmp_path / "result.bspp")
    loaded = load(tmp_path / "result.bspp")
    assert_same(loaded, result)
    assert loaded.labels["doc0", 0] == DAY
    new = {("new", 0): {7: DAY, "stranger": DAY}}
    pd.testing.assert_frame_equal(loaded.predict(new).proba, result.predict(new).proba)
    assert_same(loaded.update(new), result.update(new))


def test_the_setting_and_weights_are_saved(tmp_path):
    table = pd.DataFrame({"p": [0, 1, 0], "q": [0, 1, 1], "r": [0, 1, 1], "n": [5, 7, 2]})
    history = pd.DataFrame({"accuracy": [0.9, 0.7], "count": [10, np.nan]}, ["p", "r"])
    labels = Labels.from_wide(table, weights="n")
    result = aggregate(labels, constrained=["q"], prior=[0.4, 0.6], history=history, seed=5)
    result.save(tmp_path / "result.bspp")
    loaded = load(tmp_path / "result.bspp")
    new = {3: {"p": 0, "r": 1}}
    assert_same(loaded.update(new), result.update(new))
    assert loaded.setting.seed == 5


def test_a_method_of_the_users_own_is_refused(tmp_path):
    @dataclass(frozen=True)
    class Mine(EM):
        pass

    with pytest.raises(TypeError, match="your own Mine"):
        aggregate(typed_labels(), method=Mine()).save(tmp_path / "result.bspp")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("part", ["method", "parameters"])
def test_a_file_cannot_name_what_is_imported(tmp_path, part):
    path = tmp_path / "result.bspp"
    aggregate(typed_labels(), method="majority").save(path)
    content = read_archive(path, {"result": lambda content, version: content})
    content[part] = {"type": "builtins:dict", "fields": {}}
    write_archive(path, "result", content)
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_draws_are_saved_and_shown(tmp_path):
    result = aggregate(typed_labels(), method=Bayes(sampler="gibbs", chains=2))
    result.save(tmp_path / "result.bspp")
    loaded = load(tmp_path / "result.bspp")
    assert_same(loaded, result)
    assert loaded.posterior.identical(result.posterior)
    assert loaded.diagnostics == result.diagnostics
    assert loaded.confusion_interval().identical(result.confusion_interval())
    low, high = loaded.prior_interval().loc[DAY]
    assert f"({low:.1%} to {high:.1%})" in repr(loaded)
    assert f"{high:.1%}</small>" in html_report(loaded)
    assert loaded.predict({"new": {7: DAY, "7": DAY}}).labels["new"] == DAY


def test_a_file_of_format_version_1_still_opens():
    """The file was saved by release 0.1.0, and must never be written again."""
    result = load(Path(__file__).with_name("version_1.bspp"))
    assert result.data.annotators.tolist() == [7, "7", ("lab", 1)]
    assert result.labels["doc0", 0] == DAY
    assert result.items["votes"].tolist() == [3] * 17 + [0]
    assert result.confidence["doc11", 11] == pytest.approx(0.7771, abs=1e-4)
    assert result.annotators["labels"].tolist() == [17] * 3
    np.testing.assert_allclose(
        result.predict(typed_labels()).proba[1:], result.proba[1:], atol=1e-6
    )
    fitted = typed_labels()["doc11", 11]
    assert result.predict({"x": fitted}).confidence["x"] == pytest.approx(0.7771, abs=1e-4)
    assert result.update({("new", 0): fitted}).labels["new", 0] == DAY
