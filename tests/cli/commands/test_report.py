import pytest
from planted import crowd, one_coin


@pytest.fixture
def files(tmp_path):
    frame, truth = crowd(one_coin([0.9, 0.8, 0.7], 2), 50, 3)
    frame.to_csv(tmp_path / "batch.csv", index=False)
    truth.rename("truth").to_csv(tmp_path / "truth.csv", index_label="item")
    return tmp_path / "batch.csv", tmp_path / "truth.csv"


def test_a_file_becomes_a_page(cli, files, tmp_path):
    status, out, err = cli("report", files[0], "--truth", files[1], "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert (status, out) == (0, "")
    assert "150 on 50 items from 3 annotators" in err
    assert "<h1>Labels in batch.csv</h1>" in page
    assert "On 50 items with a known class" in page


def test_warnings_reach_both_the_terminal_and_the_page(cli, tmp_path):
    (tmp_path / "lone.csv").write_text("item,annotator,label\n1,p,a\n2,p,b\n")
    status, page, err = cli("report", tmp_path / "lone.csv", "--title", "Pilot")
    assert status == 0
    assert "<h1>Pilot</h1>" in page
    assert "accuracy cannot be learned" in page
    assert "warning: no item has more than one label" in err


def test_an_input_is_never_overwritten(cli, files):
    before = files[1].read_bytes()
    status, _, err = cli("report", files[0], "--truth", files[1], "-o", files[1])
    assert (status, files[1].read_bytes()) == (2, before)
    assert "also an input" in err
