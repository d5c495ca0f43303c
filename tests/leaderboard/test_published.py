"""The results in leaderboard/, which anyone may add to by pull request."""

import runpy
from pathlib import Path
from xml.etree import ElementTree

import pytest
from running import read_folder

from align_eval._results import ResultSet
from align_eval.leaderboard._tables.board import Board

ROOT = Path(__file__).parents[2]
TOOL = runpy.run_path(ROOT / "tools" / "publish_board.py")


@pytest.fixture(scope="module")
def published():
    return Board(ResultSet.merged([TOOL["RESULTS"]]))


@pytest.mark.slow
def test_the_records_are_valid(published):
    for record in published.results:
        where = f"{record.metric} of {record.model} on {record.task}"
        assert not record.disputed_in, f"There are two values for {where}."
        assert record.status in ("ok", "not_applicable"), where
        if record.ci_low is not None:
            assert record.ci_low <= record.value <= record.ci_high, where
        if record.main:
            assert record.provenance.data_hash, where
            assert record.provenance.model.fingerprint, where


@pytest.mark.slow
def test_the_board_and_the_readmes_table_and_figure_are_current(published):
    stale = [
        path for path, text in TOOL["texts"](published).items() if path.read_text(encoding="utf-8") != text
    ]
    lines = ElementTree.parse(ROOT / "docs" / "headline.svg").getroot().itertext()
    figure = "".join(line.strip() for line in lines)  # a long name is wrapped
    stale += [row.model for row in published.tables[0].rows if row.rank and row.model not in figure]
    assert not stale, "Run: python tools/publish_board.py"


def test_the_folder_stays_small():
    assert sum(path.stat().st_size for path in TOOL["RESULTS"].rglob("*")) < 20e6


def test_adding_results_replaces_scores_and_weights_and_drops_the_typed_command(record, folder_of, tmp_path):
    def after(*records):
        TOOL["add"]([folder_of(*records)], tmp_path)
        return {(each["model"], each["task"]): each["value"] for each in read_folder(tmp_path)}

    after(record("a", 0.1, task="x"), record("a", 0.2, task="y"), record("b", 0.3, command="in /home/me"))
    assert after(record("a", 0.4, task="x")) == {("a", "x"): 0.4, ("a", "y"): 0.2, ("b", "rosch75"): 0.3}
    assert after(record("a", 0.5, task="x", about={"fingerprint": "new"})) == {
        ("a", "x"): 0.5,
        ("b", "rosch75"): 0.3,
    }
    assert "/home/me" not in repr(read_folder(tmp_path))
    with pytest.raises(SystemExit, match="c on rosch75"):
        after(record("c", None, status="error", reason="no memory"))


@pytest.mark.slow
@pytest.mark.parametrize(("table", "count"), [("scale", 6), ("controls", 24)])
def test_the_alignment_papers_page_has_the_stored_scores(table, count):
    rows = runpy.run_path(ROOT / "tools" / "alignment_tables.py")["rows"](table)
    cells = [row.split(" | ", 1)[1] for row in rows if "anchors" not in row]
    page = (ROOT / "docs" / "alignment-paper.md").read_text(encoding="utf-8")
    assert len(cells) == count
    assert [each for each in cells if each not in page] == []
