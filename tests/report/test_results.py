import io

import numpy as np
import pytest
from planted import crowd, one_coin

from blindspot_pp import aggregate, report

NOT_MATHS = r"$\oops$"


@pytest.fixture(scope="module")
def planted():
    frame, truth = crowd([*one_coin([0.9, 0.8, 0.8, 0.7], 2), [[1, 0], [1, 0]]], 300, 4)
    names = {0: NOT_MATHS, 1: "b"}
    frame = frame.assign(label=frame["label"].map(names), annotator=frame["annotator"].astype(str))
    return aggregate(frame.replace({"annotator": {"0": NOT_MATHS}})), truth.map(names)


def drawn(figure):
    figure.savefig(io.BytesIO(), format="svg")
    return figure.axes[0]


def test_shares_and_confidence_show_the_results_own_numbers(planted):
    result, _ = planted
    widths = [bar.get_width() for bar in drawn(report.plot_shares(result)).patches]
    assert widths == pytest.approx([*result.prior, *(result.votes.sum() / 1200)], abs=1e-4)
    heights = [bar.get_height() for bar in drawn(report.plot_confidence(result)).patches]
    assert (sum(heights), heights[-1]) == (300, (result.confidence >= 0.9).sum())


def test_annotators_are_ranked_and_flags_are_named(planted):
    result, _ = planted
    axes = drawn(report.plot_annotators(result))
    ranked = result.annotators["accuracy"].sort_values(ascending=False).index.tolist()
    assert [name.get_text() for name in axes.get_yticklabels()] == ranked
    assert axes.get_legend_handles_labels()[1] == ["uninformative"]
    many = aggregate(crowd(one_coin([0.8] * 40, 2), 300, 4)[0])
    assert drawn(report.plot_annotators(many)).get_ylabel() == "labels given"


def test_a_confusion_matrix_is_the_annotators_own(planted):
    result, _ = planted
    image = drawn(report.plot_confusion(result, NOT_MATHS)).images[0]
    np.testing.assert_allclose(image.get_array(), result.confusion.loc[NOT_MATHS])
    np.testing.assert_allclose(
        report.plot_confusion(result).axes[0].images[0].get_array().sum(1), 1
    )
    with pytest.raises(ValueError, match="no annotator 'nobody'"):
        report.plot_confusion(result, "nobody")


def test_calibration_sets_accuracy_against_confidence(planted):
    result, truth = planted
    sure = result.confidence >= 0.9
    expected = result.confidence[sure].mean(), (result.labels == truth)[sure].mean()
    assert drawn(report.plot_calibration(result, truth)).lines[1].get_xydata()[-1] == pytest.approx(
        expected
    )
