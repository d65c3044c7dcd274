import base64
import json
import re
import shutil
import subprocess
from html import unescape
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from planted import crowd, one_coin, spelled

from blindspot_pp import Labels, aggregate
from blindspot_pp.aggregation.results.scoring import score_result
from blindspot_pp.report import html_report, write_report

MARKUP = "</script><img src=x onerror='document.title=1'>\"&{{ 7 * 7 }}"


class Page(HTMLParser):
    """A page's tags with their attributes, and its visible text."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.pieces = [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if not self.cdata_elem:
            self.pieces.append(data)


@pytest.fixture(scope="module")
def planted():
    """A result whose ids and classes hold markup, with a spammer and an inverted annotator."""
    honest = one_coin(np.linspace(0.65, 0.9, 14), 3)
    frame, truth = crowd([*honest, np.eye(3)[[0] * 3], honest[-1][::-1]], 400, 5)
    classes = np.array(["<b>'a'", "b\n\x1b", "c" * 300], dtype=object)
    items = [f"{MARKUP}{item}" for item in truth.index]
    labels = {item: {} for item in items}
    for item, annotator, label in frame.itertuples(index=False):
        labels[items[item]][MARKUP if annotator == 14 else f"w{annotator}"] = classes[label]
    return aggregate(labels), dict(zip(items, classes[truth], strict=True))


def test_the_page_leads_with_what_to_do(planted):
    result, _ = planted
    text = Page(html_report(result)).text
    confident = (result.confidence >= 0.9).sum()
    expected = [
        f"{confident} of 400 items confident, but unchecked",
        f"{400 - confident} items to review",
        "2 of 16 annotators to look at",
        "Confidence comes from agreement alone",
        f"uninformative {MARKUP}",
        "inverted w15",
        f"Votes {result.confidence.idxmin()}",
        "Class shares",
        f"On {len(result.departures)} items the answer is not",
    ]
    places = [text.index(part) for part in expected]
    assert places == sorted(places)
    assert "Calibration" not in text


def test_users_text_stays_text_and_nothing_is_fetched(planted):
    page = Page(html_report(*planted, title=MARKUP, notes=[MARKUP]))
    names = [tag for tag, _ in page.tags]
    assert names.count("script") == 1
    assert not {"img", "link", "iframe"}.intersection(names)
    for _, attributes in page.tags:
        assert not any(name == "src" or name.startswith("on") for name in attributes)
        assert attributes.get("href", "#").startswith("#")
    classes = next(a["data-classes"] for _, a in page.tags if "data-classes" in a)
    assert json.loads(classes)[:2] == ["<b>'a'", r"b\n\x1b"]


def test_a_truth_adds_scores_that_leave_out_gold(planted):
    result, truth = planted
    assert (
        f"Accuracy {score_result(result, truth).accuracy:.1%}" in Page(html_report(*planted)).text
    )
    guided = aggregate(spelled("aaa*5 bbb*5"), gold={0: "a"})
    assert "On 2 items with a known class" in html_report(guided, {0: "a", 1: "a", 9: "a"})
    with pytest.raises(ValueError, match="gold items are left out"):
        html_report(guided, {0: "a"})


def test_every_kind_of_result_has_a_page():
    grouped = pd.DataFrame({"p": [0, 1], "q": [0, 1], "r": [0, 0], "n": [500, 700]})
    tags = pd.DataFrame({"item": 1, "annotator": [*"pqr"], "label": [["a", "b"], ["a"], []]})
    several = aggregate(Labels.from_long(tags, multi=True), method="majority")
    for result, truth, expected in [
        (aggregate([[0, 0, 1], [0] * 4, []], constrained=True), None, "safe class 0"),
        (aggregate([["a"], ["a"], []], method="majority"), None, "without any label: 1 item"),
        (aggregate(Labels.from_wide(grouped, weights="n")), None, "of 1,200 items confident"),
        (several, {1: ["a"]}, "On 2 yes/no answers"),
    ]:
        assert expected in Page(html_report(result, truth)).text
    with pytest.raises(TypeError, match="call aggregate first"):
        html_report(tags)


def test_the_page_stays_under_5_mb_with_the_costliest_text():
    rng = np.random.default_rng(0)
    item, quotes = np.repeat(np.arange(6000), 5), '"' * 90
    columns = {
        "item": item,
        "annotator": np.arange(len(item)) % 12_000,
        "label": np.where(rng.random(len(item)) < 0.5, item, rng.integers(99, size=len(item))) % 22,
    }
    frame = pd.DataFrame(columns).map(lambda value: f"{quotes}{value}")
    html = html_report(aggregate(frame, method="majority"))
    assert 3e6 < len(html.encode()) < 5e6
    assert "Left out for size" in html


def test_each_matrix_belongs_to_its_annotator(planted):
    result, _ = planted
    encoded = re.search(r'<button value="([^"]*)">w15<', html_report(result))[1]
    shown = np.frombuffer(base64.b64decode(encoded), np.uint8).reshape(3, 3)
    np.testing.assert_allclose(shown, 100 * result.confusion.loc["w15"], atol=0.51)


VISITOR = """<iframe src="report.html" style="height: 800px"></iframe><pre></pre><script>
const frame = document.querySelector("iframe");
frame.onload = () => {
  const page = frame.contentDocument, table = page.querySelector("[data-classes]");
  const names = () => [...table.tBodies[0].rows].map((row) => row.cells[0].textContent);
  const seen = { at_first: names().length };
  const accuracy = table.tHead.querySelectorAll("button")[2];
  accuracy.click();
  accuracy.click();
  page.querySelector("#annotators .more").click();
  seen.by_accuracy = names();
  const search = page.querySelector("input");
  search.value = "W15";
  search.dispatchEvent(new Event("input"));
  table.querySelector("button[value]").click();
  seen.matrix = [...table.querySelectorAll(".matrix td")].map((cell) => +cell.textContent);
  seen.overflow = [375, 1280].map((width) => {
    frame.style.width = `${width}px`;
    return page.documentElement.scrollWidth - page.documentElement.clientWidth;
  });
  seen.title = page.title;
  document.querySelector("pre").textContent = JSON.stringify(seen);
};
</script>"""


def test_in_a_browser_the_page_sorts_opens_matrices_and_fits_a_phone(planted, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("install chromium to test the report in a browser")
    result, truth = planted
    write_report(result, tmp_path / "report.html", truth, title=MARKUP)
    (tmp_path / "visitor.html").write_text(VISITOR)
    command = [
        *(chromium, "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"),
        *("--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files"),
        *(f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"),
        (tmp_path / "visitor.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(unescape(re.search("<pre>(.*?)</pre>", dom)[1]))

    accuracy = result.annotators["accuracy"].round(3)
    assert seen["at_first"] == 12
    assert accuracy[seen["by_accuracy"]].tolist() == sorted(accuracy, reverse=True)
    assert seen["matrix"] == pytest.approx(100 * result.confusion.loc["w15"].data.ravel(), abs=0.51)
    assert seen["overflow"] == [0, 0]
    assert seen["title"] == MARKUP


def test_with_several_choices_a_flagged_annotator_is_named_once():
    rng = np.random.default_rng(0)
    truth = rng.random((200, 2)) < 0.5
    rows = [
        (item, who, [c for c, on in zip("xy", own ^ (rng.random(2) < slips), strict=True) if on])
        for who, slips in {"ann": 0.05, "bob": 0.05, "cy": 0.05, "dee": 0.5}.items()
        for item, own in enumerate(truth)
    ]
    table = pd.DataFrame(rows, columns=["item", "annotator", "label"])
    page = html_report(aggregate(Labels.from_long(table, multi=True)))
    assert "<b><bdi>dee</bdi></b> (<bdi>x, y</bdi>)" in page
