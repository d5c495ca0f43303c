import json
import math

import numpy as np
import pytest
from scipy import stats

TABLE = "rosch75: protocol fair"
PANEL = ["p1", "p2", "p3", "p4"]


def ranks(table):
    return {model: int(row["rank"]) if row["rank"] else None for model, row in table.items()}


@pytest.fixture
def sentence(record):
    def make(model, value, *, references=PANEL, fingerprint="panel", **fields):
        partial = model in references
        details = {"references": [name for name in references if name != model], "partial_panel": partial}
        defaults = {
            "task": "nwrsa_web",
            "task_group": None,
            "protocol": "paper",
            "metric": "nw_rsa",
            "layer": 5,
        }
        defaults |= {"reference": "panel", "panel": "default-v1", "chance": -0.6, "details": details}
        made = record(model, value, **defaults | fields)
        made["provenance"]["reference"] = fingerprint + model * partial
        return made

    return make


@pytest.mark.parametrize(("share", "rank"), [(0.99, 1), (1.01, 2)])
def test_ranks_part_exactly_at_the_paired_tests_margin(board, record, share, rank):
    ours, theirs = np.random.default_rng(0).normal(0, 0.05, (2, 16))
    margin = stats.t.ppf(0.975, 16) * math.sqrt(np.mean((ours - theirs) ** 2) / 4)
    table = board(record("a", 0.5 + share * margin, gaps=ours), record("b", 0.5, gaps=theirs))[TABLE]
    assert ranks(table) == {"a": 1, "b": rank}


@pytest.mark.parametrize(("other", "rank"), [({}, 2), ({"seed": 1}, 1), ({"gaps": [0.2, -0.2]}, 1)])
def test_errors_cancel_only_on_the_same_halves(board, record, other, rank):
    gaps = {"gaps": [0.2, -0.2, 0.1, 0.3]}
    assert ranks(board(record("a", 0.51, **gaps), record("b", 0.5, **gaps | other))[TABLE])["b"] == rank


def test_a_row_shows_its_interval_chance_coverage_and_protocol(cli, record, folder_of):
    control = record("random:", 0.25, chance=0.01, about={"control": True}, details={"coverage": 0.9})
    line = cli("leaderboard", folder_of(control)).stdout.strip().splitlines()[-1]
    cells = [cell.strip() for cell in line.strip("|").split("|")]
    assert cells == ["1", "random:", "0.250", "0.200 to 0.300", "0.010", "90.0%", "fair", "control"]


def test_rows_that_cannot_be_compared_are_kept_apart(board, record):
    tables = board(
        *(record("a", 0.5), record("b", 0.4), record("a", 0.9, protocol="paper")),
        *(record("a", 0.8, limit=20, data_hash="cccc"), record("c", 0.7, data_hash="bbbb")),
    )
    overall = tables.pop("Concepts")
    assert {title: ranks(table) for title, table in tables.items()} == {
        f"{TABLE}, data aaaa": {"a": 1, "b": 2},
        f"{TABLE}, data bbbb": {"c": 1},
        f"{TABLE}, --limit 20": {"a": 1},
        "rosch75: protocol paper": {"a": 1},
    }
    assert ranks(overall) == {"a": 1, "b": 2}
    assert (overall["a"]["value"], overall["a"]["Score, paper"]) == ("0.5", "0.9")
    assert (overall["a"]["Rank, paper"], overall["b"]["Rank, paper"]) == ("1", "")


def test_other_panels_are_kept_apart_and_a_members_mean_is_not_ranked(board, sentence):
    tables = board(
        *(sentence("a", 0.2), sentence("b", 0.1, protocol="fair"), sentence("p1", 0.9)),
        sentence("c", 0.5, fingerprint="changed"),
        sentence("d", 0.5, panel="custom", references=["x", "y"], fingerprint="xy"),
    )
    assert [ranks(table) for table in tables.values()] == [
        *[{"a": 1, "b": 2, "p1": None}] * 2,
        *({"c": 1}, {"d": 1}),
    ]
    assert "mean over the other 3" in tables["Sentences"]["p1"]["notes"]
    assert float(tables["Sentences"]["p1"]["value"]) == pytest.approx(1.5 / 1.6)


def test_the_overall_score_is_a_mean_of_chance_adjusted_scores(board, record, sentence):
    rho = {"metric": "typicality_rho", "layer": "static"}
    tables = board(
        *(record("a", 0.6, chance=0.2), record("a", 0.3, **rho), record("a", 0.8, task="rosch73")),
        *(sentence("a", 0.2), record("b", 0.9), record("b", 0.9, **rho), sentence("b", 0.9)),
    )
    scores = [
        float(tables[title]["a"]["value"]) for title in ("Concepts", "Sentences", "Concepts and sentences")
    ]
    assert scores == pytest.approx([((0.5 + 0.3) / 2 + 0.8) / 2, 0.5, 0.55])
    assert ranks(tables["Concepts"]) == ranks(tables["Concepts and sentences"]) == {"a": 1, "b": None}
    assert "lacks ami at peak on rosch73" in tables["Concepts"]["b"]["notes"]
    assert ranks(tables["Sentences"]) == {"b": 1, "a": 2}


def test_the_overall_interval_adds_the_tasks_variances(board, record):
    row = board(record("a", 0.5, gaps=[0.1] * 8), record("a", 0.5, gaps=[0.1] * 8, task="rosch73"))[
        "Concepts"
    ]["a"]
    assert float(row["ci_high"]) - 0.5 == pytest.approx(stats.t.ppf(0.975, 16) * 0.05 / math.sqrt(2))


def test_a_new_model_changes_no_other_models_score(board, record):
    before = [record("a", 0.5), record("b", 0.4)]
    new = [record("c", 0.9), record("c", 0.9, task="banks_connell", task_group="native")]
    old, now = board(*before)["Concepts"], board(*before, *new)["Concepts"]
    assert [old[model] | {"rank": ""} for model in "ab"] == [now[model] | {"rank": ""} for model in "ab"]
    assert ranks(now) == {"c": 1, "a": 2, "b": 3}


@pytest.mark.parametrize(
    "fields",
    [
        {"task": "starter_concepts", "task_group": "starter", "authorship": "model-labelled"},
        {"task": "rosch75_es", "task_group": "shani_es", "authorship": "model-translated"},
        {"task": "concepts:mine.csv", "task_group": None},
        {"limit": 20},
    ],
)
def test_what_stays_out_of_the_overall_rank(board, record, fields):
    (title,) = board(record("a", 0.5, **fields))
    assert title.startswith(fields.get("task", "rosch75"))
    assert fields.get("authorship", "") in title


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"chance": None}, "no chance level"),
        ({"about": {"fingerprint": "retrained"}}, "different weights"),
        ({"main": False, "details": {"flag": "few pairs"}}, "in doubt"),
        ({"protocol": "paper"}, "lacks ami at peak on rosch73"),
    ],
)
def test_an_overall_rank_needs_every_score_to_be_sound(board, record, fields, reason):
    sound = [record("a", 0.5), record("a", 0.5, task="rosch73"), record("b", 0.9)]
    table = board(*sound, record("b", 0.9, task="rosch73", **fields))["Concepts"]
    assert ranks(table) == {"a": 1, "b": None}
    assert reason in table["b"]["notes"]


def test_a_run_under_paper_alone_is_ranked_only_beside(board, record):
    row = board(record("a", 0.5, protocol="paper"))["Concepts"]["a"]
    assert (row["rank"], row["Rank, paper"]) == ("", "1")
    assert "--protocol fair" in row["notes"]


def test_flagged_scores_failures_and_l_are_shown_and_not_ranked(board, record):
    objective = {"metric": "l_objective", "params": {"partition": "human", "beta": 1.0}, "main": False}
    table = board(
        *(record("a", 0.5), record("a", 7.0, **objective)),
        record("b", 0.9, main=False, details={"flag": "few pairs"}),
        record("c", None, status="error", reason="out of memory"),
    )[TABLE]
    assert ranks(table) == {"a": 1, "b": None, "c": None}
    assert (table["a"]["L human"], table["b"]["value"]) == ("7.0", "0.9")
    assert "few pairs" in table["b"]["notes"]
    assert "out of memory" in table["c"]["notes"]
    (alone,) = board(record("a", 7.0, **objective), record("b", 8.0, **objective)).values()
    assert ranks(alone) == {"a": None, "b": None}


def test_folders_that_disagree_are_reported(cli, record, folder_of):
    one, other = folder_of(record("a", 0.5), record("b", 0.3)), folder_of(record("a", 0.6), record("b", 0.3))
    result = cli("leaderboard", one, other, "--format", "csv")
    assert f"0.5 in {one}" in result.stderr
    assert f"0.6 in {other}" in result.stderr
    rows = [line.split(",")[4:7] for line in result.stdout.splitlines() if line.startswith("rosch75")]
    assert rows == [["1", "b", "0.3"], ["", "a", "0.5"], ["", "a", "0.6"]]
    assert cli("leaderboard", other, one, "--format", "csv").stdout == result.stdout


def test_real_runs_give_one_table_for_each_main_score(cli, results):
    result = cli("leaderboard", results)
    assert [line for line in result.stdout.splitlines() if line.startswith("###")] == [
        "### nw_rsa knn k_prop=0.05 (against clear + second + third)",
        "### rsa (neighbours) (against clear + second + third)",
        "### rsa (intact) (against clear + second + third)",
        "### ami at peak (protocol paper)",
        "### typicality_rho at static (protocol paper)",
    ]
    for shown in ("L human", "L k-means", "(flagged)", "Drop", "a panel member's mean over the other 2"):
        assert shown in result.stdout
    assert not result.stderr


def test_bad_input_is_refused(cli, record, folder_of, tmp_path):
    assert "no result files" in cli("leaderboard", tmp_path, status=2).stderr
    assert "malformed" in cli("leaderboard", folder_of(record("a", 0.5) | {"value": "high"}), status=2).stderr
    assert "no main score" in cli("leaderboard", folder_of(record("a", 0.5, main=False)), status=2).stderr
    assert (
        "--output-path"
        in cli("leaderboard", folder_of(record("a", 0.5)), "--format=figures", status=2).stderr
    )
    (tmp_path / "new.jsonl").write_text(json.dumps(record("a", 0.5) | {"schema": 2}))
    assert "schema is 2" in cli("leaderboard", tmp_path, status=2).stderr
