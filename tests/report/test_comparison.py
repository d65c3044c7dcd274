import io

import pytest

from blindspot_pp import compare
from blindspot_pp.report import plot_comparison

BAD = r"$\bad$"
LABELS = [["#ok", "#ok", BAD]] * 10 + [["#ok", BAD, BAD]] * 10 + [["#ok"] * 3] * 30


def test_ems_estimate_is_drawn_over_the_posterior():
    comparison = compare(LABELS, ["em", "bayes"], constrained=True, safe="#ok")
    figure = plot_comparison(comparison)
    (axes,) = figure.axes
    assert axes.lines[0].get_xdata()[0] == comparison.results["em"].prior[BAD]
    assert sum(bar.get_height() for bar in axes.containers[0]) == 4000
    figure.savefig(io.BytesIO())  # the class is not read as a formula


def test_the_plot_needs_a_posterior():
    with pytest.raises(ValueError, match="needs the method 'bayes'"):
        plot_comparison(compare(LABELS, "majority"))
