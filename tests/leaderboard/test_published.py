"""The results in leaderboard/, which anyone may add to by pull request."""

from pathlib import Path

import pytest

from align_eval.leaderboard._publish import publish
from align_eval.leaderboard._select.merge import merge

FOLDER = Path(__file__).parents[2] / "leaderboard"


@pytest.fixture(scope="module")
def records():
    return merge([FOLDER / "results"])


def test_the_records_are_valid(records):
    for record in records:
        where = f"{record['metric']} of {record['model']} on {record['task']}"
        assert "conflict" not in record, f"There are two values for {where}."
        assert record["status"] in ("ok", "not_applicable"), where
        assert (record["value"] is not None) == (record["status"] == "ok"), where
        if record["ci_low"] is not None:
            assert record["ci_low"] <= record["value"] <= record["ci_high"], where
        if record["main"]:
            assert record["provenance"]["data_hash"], where
            assert record["provenance"]["model"]["fingerprint"], where


def test_the_rendered_board_is_current(records):
    is_current = (FOLDER / "README.md").read_text(encoding="utf-8") == publish(records, "md", None)
    assert is_current, "Run: align-eval leaderboard leaderboard/results --output-path leaderboard/README.md"


def test_the_folder_stays_small():
    assert sum(path.stat().st_size for path in FOLDER.rglob("*")) < 20e6
