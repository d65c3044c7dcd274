import io

import numpy as np
import pandas as pd
import pytest

from blindspot_pp import load, rank, score


@pytest.fixture
def ratings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    item, rater = np.divmod(np.arange(600), 3)
    value = item % 2 * 20 + item % 7 * 6 + 5 * rater + np.random.default_rng(0).normal(20, 4, 600)
    table = pd.DataFrame({"item": item, "rater": rater, "rating": value.round(1)})
    table["system"] = np.where(item % 2, "<b>new", "old")
    table.to_csv("ratings.csv", index=False)
    return table


def test_score_gives_what_the_library_does(cli, ratings):
    status, out, _ = cli("score", "ratings.csv", "--annotators-output", "raters.csv", "--save", "s")
    assert status == 0
    np.testing.assert_allclose(pd.read_csv(io.StringIO(out))["score"], score(ratings).scores, 1e-5)
    np.testing.assert_allclose(pd.read_csv("raters.csv")["bias"], [-5, 0, 5], atol=1)
    assert load("s").scores.equals(score(ratings).scores)
    status, _, message = cli("aggregate", "ratings.csv")
    assert status == 2 and "blindspot-pp score" in message
    assert "also an input" in cli("score", "ratings.csv", "--report", "ratings.csv")[2]


def test_from_a_sample_to_a_contrast_and_a_page(cli, ratings, tmp_path):
    assert cli("sample", "ratings.csv", "-n", 60, "-o", "check.csv")[0] == 0
    sheet = pd.read_csv("check.csv")
    sheet["truth"] = sheet["item"] % 2 * 2 + sheet["item"] % 7 * 0.6
    sheet.to_csv("check.csv", sep=";", decimal=",", index=False)
    options = "--audit", "check.csv", "--by", "system", "--report", "page.html"
    status, out, _ = cli("score", "ratings.csv", *options, "--contrast", "<b>new,old")
    _, low, high = pd.read_csv(io.StringIO(out)).iloc[0]
    assert status == 0 and 1.5 < low < 2.1 and 1.9 < high < 2.5
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "&lt;b&gt;new" in page and "<b>new" not in page and "Leaderboard" in page


def test_each_question_is_scored_by_itself_and_aggregate_leaves_scores_out(cli, ratings):
    grades = ratings.assign(rating=ratings["item"] % 3)
    pd.concat({"fine": ratings, "grade": grades}, names=["question"]).to_csv("both.csv")
    found = pd.read_csv(io.StringIO(cli("score", "both.csv", "--question", "all")[1]))
    assert found.groupby("question")["score"].max().round().to_dict()["grade"] == 2
    status, out, message = cli("aggregate", "both.csv", "--question", "all")
    assert status == 0 and "left out 'fine'" in message and "fine" not in out


def test_rank_writes_a_leaderboard_a_page_and_the_next_pairs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [("z", "<i>", "left", "ann"), ("<i>", "z", "right", "bo"), ("<i>", "c", "tie", "bo")]
    table = pd.DataFrame(rows * 5, columns=["p", "q", "winner", "judge"])
    table.to_csv("votes.csv", index=False)
    extras = "--report", "page.html", "--next-output", "next.csv"
    status, out, _ = cli("rank", "votes.csv", "--left", "P", "--right", "q", *extras)
    found = pd.read_csv(io.StringIO(out), index_col="item")["score"]
    assert status == 0 and found.index[0] == "z"
    np.testing.assert_allclose(found.sort_index(), rank(table, left="p", right="q").scores, 1e-5)
    assert set(pd.read_csv("next.csv").iloc[0, :2]) == {"<i>", "c"}
    assert "<th>&lt;i&gt;</th>" in (tmp_path / "page.html").read_text("utf-8")
