"""Overall and domain scores."""

import math
from functools import partial

import pytest
from scipy import stats

MINE = "mine: protocol fair"


def ranks(table):
    return {model: int(row["rank"]) if row["rank"] else None for model, row in table.items()}


@pytest.fixture
def two(record, suite):
    """A score in a suite of the tasks x and y."""
    return partial(record, suites=[suite(Only="x y")])


def test_domains_are_weighted_and_tasks_and_main_scores_are_equal_within(board, record, suite):
    score = partial(record, "a", suites=[suite(Words="x y", Brain="z", weights={"Brain": 3})])
    row = board(
        score(0.6, task="x", chance=0.2, main_scores=2),
        score(0.3, task="x", metric="rho", layer="static", main_scores=2),
        score(0.4, task="y", better="lower", perfect=0.0, chance=2.0, details={"noise_ceiling": 0.2}),
        score(0.2, task="z", details={"noise_ceiling": 0.5}),
    )[MINE]["a"]
    words = ((0.5 + 0.3) / 2 + 0.8) / 2
    found = [float(row[name]) for name in ("value", "Words", "Brain", "Below ceiling")]
    assert found == pytest.approx([(words + 3 * 0.2) / 4, words, 0.2, (0.1 + 0.3) / 2])
    assert row["task"] == "Overall"


def test_below_ceiling_depends_on_no_other_model(board, two):
    def capped(model, value, ceiling, task, **fields):
        return two(
            model, value, task=task, details={"noise_ceiling": ceiling, **fields.pop("details", {})}, **fields
        )

    partial = [
        capped("a", 0.2, 0.5, "x"),
        capped("a", 0.5, 0.6, "y", details={"coverage": 0.99, "covered": "c"}),
    ]
    unable = [
        capped("b", 0.2, 0.5, "x"),
        capped("b", None, 0.9, "y", status="not_applicable", chance=None, gaps=()),
    ]
    whole = [capped("c", 0.2, 0.5, "x"), capped("c", 0.5, 0.9, "y")]
    for others in ([], whole):
        table = board(*partial, *unable, *others)[MINE]
        assert float(table["a"]["Below ceiling"]) == pytest.approx((0.3 + 0.6 - (0.99 * 0.5 - 0.01)) / 2)
        assert table["b"]["Below ceiling"] == ""


def test_the_interval_adds_the_tasks_variances(board, two):
    row = board(two("a", 0.5, gaps=[0.1] * 8, task="x"), two("a", 0.5, gaps=[0.1] * 8, task="y"))[MINE]["a"]
    assert float(row["ci_high"]) - 0.5 == pytest.approx(stats.t.ppf(0.975, 16) * 0.05 / math.sqrt(2))


def test_a_task_that_a_model_cannot_do_counts_as_chance_and_is_marked(board, two):
    unable = two("a", None, task="y", status="not_applicable", reason="no context", chance=None, gaps=())
    row = board(two("a", 0.5, task="x", gaps=[0.1] * 8), unable)[MINE]["a"]
    assert (row["rank"], row["value"]) == ("1", "0.25")
    assert float(row["ci_high"]) - 0.25 == pytest.approx(stats.t.ppf(0.975, 8) * 0.05 / 2)
    assert "counted as chance: y" in row["notes"]


def test_a_score_never_gains_from_dropped_items(board, two):
    dropped = two("few", 0.917, task="y", details={"coverage": 0.65, "covered": "c"})
    table = board(two("all", 0.5, task="x"), two("all", 0.551, task="y"), two("few", 0.5, task="x"), dropped)[
        MINE
    ]
    assert ranks(table) == {"all": 1, "few": 2}
    assert float(table["few"]["value"]) == pytest.approx((0.5 + 0.65 * 0.917 - 0.35) / 2)
    assert "items that it lacks: y" in table["few"]["notes"]


def test_no_other_model_changes_a_score_and_no_task_joins_by_its_group(board, record, two):
    before = [two(model, value, task=task) for model, value in (("a", 0.5), ("b", 0.4)) for task in "xy"]
    new = [
        two("c", 0.9, task="x"),
        two("c", 0.9, task="y"),
        record("c", 0.1, task="plugin", task_group="mine"),
    ]
    old, now = board(*before)[MINE], board(*before, *new)[MINE]
    assert all(old[m][name] == now[m][name] for m in "ab" for name in ("value", "ci_low", "ci_high"))
    assert ranks(now) == {"c": 1, "a": 2, "b": 3}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"chance": None}, "no chance level"),
        ({"about": {"fingerprint": "retrained"}}, "different weights"),
        ({"main": False, "stands_for": "peak", "details": {"flag": "few pairs"}}, "in doubt (few pairs)"),
        ({"details": {"degenerate": "one vector"}}, "in doubt (one vector)"),
        ({"status": "error", "value": None, "reason": "no memory"}, "no memory"),
        ({"protocol": "paper"}, "the protocol is paper, not fair"),
        ({"task_version": 2}, "the task's version is 2, not 1"),
        ({"limit": 20}, "Run: align-eval --model b --tasks y --protocol fair"),
    ],
)
def test_an_overall_rank_needs_every_score_to_be_sound(board, two, fields, reason):
    sound = [two("a", 0.5, task="x"), two("a", 0.5, task="y"), two("b", 0.9, task="x")]
    table = board(*sound, two("b", **{"value": 0.9, "task": "y"} | fields))[MINE]
    assert ranks(table) == {"a": 1, "b": None}
    assert reason in table["b"]["notes"]


def test_part_of_a_suite_or_of_a_task_gives_no_overall_score_and_the_command_for_the_rest(board, two):
    alone = board(two("hf:a", 0.5, task="x", protocol="paper"))[MINE]["hf:a"]
    assert alone["value"] == ""
    assert alone["notes"].endswith("Run: align-eval --model hf:a --tasks x,y --protocol fair")
    half = board(two("a", 0.5, task="x"), two("a", 0.5, task="y", main_scores=2))[MINE]["a"]
    assert (half["value"], "lacks y" in half["notes"]) == ("", True)


def test_a_whole_run_under_another_protocol_has_its_own_table(board, two):
    tables = board(
        *(two(m, 0.5, task=task, protocol=p) for task in "xy" for m, p in (("a", "paper"), ("b", "fair")))
    )
    assert [(title, ranks(table)) for title, table in tables.items()][:2] == [
        (MINE, {"b": 1}),
        ("mine: protocol paper", {"a": 1}),
    ]


def test_agreement_comes_last_in_its_own_section_and_never_mixes_settings(
    cli, board, folder_of, two, suite, against_panel
):
    pair = partial(against_panel, suites=[suite("agreement", Text="web w2 w3")])
    fair = {"protocol": "fair", "settings": {"centre": "standardise"}}
    records = [two("a", 0.5, task=task) for task in "xy"]
    for task in ("web", "w2", "w3"):
        records += [
            *pair("a", 0.2, task=task),
            *pair("p1", 0.4, task=task),
            *pair("a", 0.7, task=task, **fair),
        ]
        records += pair("mixed", 0.9, task=task, **fair if task == "web" else {})
    tables = board(*records)
    assert ranks(tables["agreement: centre=items"]) == {"p1": 1, "a": 2, "mixed": None}
    assert float(tables["agreement: centre=standardise"]["a"]["value"]) == pytest.approx(0.7)
    text = cli("leaderboard", folder_of(*records)).stdout
    assert (
        text.index("Overall: mine")
        < text.index("## Agreement between models")
        < text.index("Overall: agreement")
    )


def test_a_new_version_of_a_suite_counts_the_scores_of_its_unchanged_tasks(board, record, suite):
    first = suite(Only="x y")
    second = first | {"version": 2, "domains": {"Only": {"x": 1, "y": 2}}}
    unchanged, new = (
        record("a", 0.2, task="x", suites=[first]),
        record("a", 0.6, task="y", task_version=2, suites=[second]),
    )
    overall = {title: table for title, table in board(unchanged, new).items() if title.startswith("mine")}
    assert {title: float(table["a"]["value"]) for title, table in overall.items()} == {
        f"{MINE}, version 2": pytest.approx(0.4)
    }
    both = board(unchanged, new, record("a", 0.4, task="y", suites=[first]))
    assert float(both[f"{MINE}, version 1"]["a"]["value"]) == pytest.approx(0.3)
