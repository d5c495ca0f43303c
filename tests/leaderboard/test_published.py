"""The results in leaderboard/, which anyone may add to by pull request."""

import csv
import gzip
import io
import runpy
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from running import read_folder

from align_eval._results import ResultSet, read_file
from align_eval._results.files import as_lines, write_text
from align_eval._results.slimming import slimmed
from align_eval.leaderboard import _published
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


@pytest.mark.slow
def test_the_package_carries_the_boards_scores_and_gives_its_ranks(published):
    carried = gzip.decompress(_published.FILE.read_bytes()).decode()
    is_current = carried == as_lines(slimmed(published.results))
    assert is_current, "Run: python tools/publish_board.py"

    def ranked(board):
        rows = [(table.id, row) for table in board.tables for row in table.rows if row.rank]
        ranks = {(table, row.model): (row.rank, row.layer, row.value) for table, row in rows}
        return ranks, {(table, row.model): row.ci_high for table, row in rows}

    (ranks, ends), (slim_ranks, slim_ends) = (
        ranked(published),
        ranked(Board(ResultSet(read_file(_published.FILE)))),
    )
    assert slim_ranks == ranks
    assert slim_ends == pytest.approx(ends, abs=1e-4)


def test_the_folder_and_the_packages_copy_stay_small():
    assert sum(path.stat().st_size for path in TOOL["RESULTS"].rglob("*")) < 20e6
    assert _published.FILE.stat().st_size < 1e6


@pytest.fixture
def layered(record, suite):
    """A model's records on a suite of the tasks x and y, from its value at each layer."""

    def make(model, values, tasks="xy", suites=(), **fields):
        entries = [suite(Only="x y") | {"one_layer": True}, *suites]
        return [
            each
            for task in tasks
            for each in (
                record(model, max(values), task=task, suites=entries, **fields),
                *(
                    record(model, value, task=task, layer=at, main=False, **fields)
                    for at, value in enumerate(values)
                ),
            )
        ]

    return make


@pytest.fixture
def carry(folder_of, tmp_path, monkeypatch):
    """Makes these records the published board."""

    def publish(*records):
        monkeypatch.setattr(_published, "FILE", tmp_path / "published.jsonl.gz")
        write_text(_published.FILE, as_lines(slimmed(ResultSet.merged([folder_of(*records)]))))

    return publish


def overall(cli, folder, name="mine"):
    rows = csv.DictReader(io.StringIO(cli("leaderboard", folder, "--published", "--format", "csv").stdout))
    fields = ("value", "layer", "rank_best", "rank_worst")
    return {row["model"]: " ".join(map(row.get, fields)).strip() for row in rows if row["score"] == name}


def test_a_users_model_is_ranked_among_the_published_by_the_paired_test(cli, carry, layered, folder_of):
    gaps = np.random.default_rng(0).normal(0, 0.2, (2, 16))
    carry(*layered("paired", [0.1, 0.5], gaps=gaps[0]), *layered("noisy", [0.5, 0.2], gaps=gaps[1]))
    folder = folder_of(*layered("own", [0.1, 0.2, 0.49], gaps=gaps[0]))
    assert overall(cli, folder) == {"paired": "0.5 1 1 2", "noisy": "0.5 0 1 3", "own": "0.49 2 2 3"}
    assert list(_published.standings(ResultSet.merged([folder]))) == [
        "Among the published models, own ranks 2-3 of 3 on mine (protocol fair)."
    ]
    assert "paired" not in cli("leaderboard", folder).stdout.replace("paired test", "")


def test_a_rank_is_given_only_beside_published_scores_of_the_same_kind(carry, layered, folder_of):
    carry(*layered("a", [0.5]))
    for other in ({"protocol": "paper"}, {"limit": 20}, {"tasks": "x"}):
        assert not list(_published.standings(ResultSet.merged([folder_of(*layered("own", [0.4], **other))])))


def test_a_users_scores_replace_the_published_ones_of_that_name(cli, carry, layered, folder_of):
    carry(*layered("a", [0.1, 0.5]), *layered("b", [0.3]))
    assert overall(cli, folder_of(*layered("a", [0.1, 0.75], tasks="x")))["a"] == "0.625 1 1 1"
    retrained = layered("a", [0.1, 0.75], tasks="x", about={"fingerprint": "other"})
    assert overall(cli, folder_of(*retrained))["a"].split() == ["1"]  # It has a layer, and no score.


def test_the_one_layer_that_is_carried_never_stands_for_another_suites_best(
    cli, carry, layered, suite, folder_of
):
    other = [suite("other", Only="x z") | {"one_layer": True}]
    carry(*layered("a", [0.1, 0.5], suites=other))
    own = layered("a", [0.9, 0.1], tasks="z", suites=other)
    assert overall(cli, folder_of(*own), "other")["a"].split() == ["0"]


@pytest.mark.parametrize(
    "name",
    ["hf:/home/me/best", "hf:./best", "st:~/best", r"hf:C:\best", "npz:mine.npz", "hf:runs/best", "../best"],
)
def test_a_name_that_is_a_local_path_is_refused(record, folder_of, tmp_path, name):
    about = {"architecture": "bert", "revision": None} if name == "hf:runs/best" else {}
    with pytest.raises(SystemExit, match="local paths"):
        TOOL["add"]([folder_of(record("fine", 0.1), record(name, 0.1, about=about))], tmp_path)
    assert not list(tmp_path.glob("*.gz"))


def test_a_local_model_with_a_name_is_added_without_its_folder(record, folder_of, tmp_path):
    local = {"spec": "hf:/home/me/best", "architecture": "bert", "options": {"adapter": "~/me/lora", "n": 1}}
    public = {"architecture": "bert", "revision": "abc"}
    TOOL["add"](
        [folder_of(record("ours", 0.1, about=local), record("hf:org/net", 0.1, about=public))], tmp_path
    )
    models = {each["model"]: each["provenance"]["model"] for each in read_folder(tmp_path)}
    assert (models["ours"]["spec"], models["ours"]["options"]) == ("hf:best", {"adapter": "lora", "n": 1})
    assert models["hf:org/net"]["spec"] == "hf:org/net"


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
