import subprocess
import sys

import pandas as pd
from planted import spelled

from blindspot_pp import aggregate


def test_items_set_each_answer_beside_the_vote():
    labels = spelled("aab ab. ... bbb baa")
    result = aggregate(labels, method="majority", gold={4: "b"})
    items = result.items.astype(object).where(result.items.notna(), None)
    assert items.drop(columns="confidence").to_dict("list") == {
        "label": ["a", "a", None, "b", "b"],
        "tie": [False, True, False, False, False],
        "votes": [3, 2, 0, 3, 3],
        "votes_for": [2, 1, 0, 3, 1],
        "majority": ["a", None, None, "b", "a"],
        "departs": [False, False, False, False, True],
    }
    assert result.votes.loc[0].to_dict() == {"a": 2, "b": 1}
    assert result.departures.index.tolist() == [4]
    table = result.to_frame(proba=True)
    assert table.columns.tolist() == ["item", "label", "confidence", "tie", "p_a", "p_b"]
    assert table.loc[1].tolist() == [1, "a", 0.5, True, 0.5, 0.5]


def test_integer_classes_stay_integers_beside_missing_values():
    items = aggregate([[1, 2], [2, 2, 1], []], method="majority").items
    assert pd.api.types.is_integer_dtype(items["majority"])
    assert items["majority"].tolist() == [pd.NA, 2, pd.NA]


def test_the_labels_alone_load_none_of_the_tools():
    code = (
        "import sys; from blindspot_pp import aggregate;"
        "aggregate([[0, 0, 1]], method='majority').labels;"
        "print([m for m in sys.modules if m in ('xarray', 'scipy.sparse') or m.endswith("
        "('storage.archive', 'analysis.annotators', 'bayes.method', 'blindspot_pp.report'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
