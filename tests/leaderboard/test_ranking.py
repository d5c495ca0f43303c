import gzip
import json
import math

import numpy as np
import pytest
from scipy import stats

TABLE = "rosch75: protocol fair"
WEB = "web: against panel default-v1, centre=items"


def ranks(table):
    return {model: int(row["rank"]) if row["rank"] else None for model, row in table.items()}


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


def test_a_row_shows_its_interval_chance_coverage_and_ceiling(cli, record, folder_of):
    details = {
        "coverage": 0.9,
        "noise_ceiling": 0.49,
        "ceiling_share": 0.5,
        "noise_ceiling_kind": "split halves",
    }
    control = record("random:", 0.25, chance=0.01, about={"control": True}, details=details | {"layer": 3})
    text = cli("leaderboard", folder_of(control)).stdout
    cells = [cell.strip() for cell in text.strip().splitlines()[-3].strip("|").split("|")]
    assert cells == [
        "1",
        "random:",
        "0.250",
        "0.200 to 0.300",
        "0.010",
        "0.490",
        "50%",
        "90.0%",
        "control; layer 3",
    ]
    assert "split halves" in text
    assert "biased upward" in text
    fitted = record("a", 0.25, details={"layer": 3, "cross_fitted": True})
    assert "biased" not in cli("leaderboard", folder_of(fitted)).stdout


def test_ranges_of_rank_follow_from_holms_method_over_all_pairs(board, record):
    rng = np.random.default_rng(1)
    values, gaps = rng.uniform(0.3, 0.5, 12), rng.normal(0, rng.uniform(0.01, 0.06, (12, 1)), (12, 16))
    p = {
        (i, j): 2 * stats.t.sf((values[i] - values[j]) / np.sqrt(np.mean((gaps[i] - gaps[j]) ** 2) / 4), 16)
        for i, j in np.argwhere(values[:, None] > values).tolist()
    }
    beats = np.zeros((12, 12), bool)
    for done, pair in enumerate(sorted(p, key=p.get)):
        if p[pair] >= 0.05 / (66 - done):
            break
        beats[pair] = True
    table = board(*(record(str(i), values[i], gaps=gaps[i]) for i in range(12)))[TABLE]
    found = [(int(table[str(i)]["rank_best"]), int(table[str(i)]["rank_worst"])) for i in range(12)]
    assert found == list(zip(1 + beats.sum(axis=0), 12 - beats.sum(axis=1), strict=True))
    assert (
        sum(each < 0.05 / 66 for each in p.values()) < beats.sum() < sum(each < 0.05 for each in p.values())
    )


def test_where_lower_is_better_the_lowest_leads(board, record):
    error = {"better": "lower", "perfect": 0.0, "chance": 2.0}
    table = board(record("a", 1.5, **error), record("b", 0.5, **error))[TABLE]
    assert list(ranks(table).items()) == [("b", 1), ("a", 2)]


def test_where_chance_moves_the_rank_is_by_the_adjusted_score_and_the_value_stays_raw(board, record):
    def scored(model, value, chance):
        return record(
            model, value, chance=chance, details={"chance_adjusted": (value - chance) / (1 - chance)}
        )

    table = board(
        scored("sound", -0.37, -0.59), scored("collapsed", -0.18, -0.18), record("c", 0.9, chance=None)
    )[TABLE]
    assert ranks(table) == {"sound": 1, "collapsed": 2, "c": None}
    assert (table["sound"]["value"], float(table["sound"]["Adjusted"])) == (
        "-0.37",
        pytest.approx(0.22 / 1.59),
    )


def test_a_degenerate_model_is_not_ranked(board, record):
    table = board(record("a", 0.3), record("b", 0.9, details={"degenerate": "90% are one vector"}))[TABLE]
    assert ranks(table) == {"a": 1, "b": None}
    assert "90% are one vector" in table["b"]["notes"]


def test_a_model_gains_no_rank_by_lacking_items(board, record):
    def lacking(model, value, share, covered="x"):
        return record(model, value, details={"coverage": share, "covered": covered})

    whole = record("whole", 0.551)
    table = board(
        whole, lacking("most", 0.57, 0.97), lacking("few", 0.917, 0.65), lacking("good", 0.8, 0.97)
    )[TABLE]
    assert ranks(table) == {"good": 1, "whole": 2, "most": 3, "few": None}
    assert f"ranked as {0.97 * 0.57 - 0.03:.3f}" in table["most"]["notes"]
    assert ranks(board(lacking("a", 0.6, 0.65), lacking("b", 0.5, 0.65))[TABLE]) == {"a": 1, "b": 2}
    assert ranks(board(lacking("a", 0.5, 0.66), lacking("b", 0.9, 0.65, "y"))[TABLE]) == {"a": 1, "b": None}


def test_rows_that_cannot_be_compared_are_kept_apart(board, record):
    tables = board(
        *(record("a", 0.5), record("b", 0.4), record("a", 0.9, protocol="paper")),
        *(record("a", 0.8, limit=20, data_hash="cccc"), record("c", 0.7, data_hash="bbbb")),
    )
    assert {title: ranks(table) for title, table in tables.items()} == {
        f"{TABLE}, data aaaa": {"a": 1, "b": 2},
        f"{TABLE}, data bbbb": {"c": 1},
        f"{TABLE}, --limit 20": {"a": 1},
        "rosch75: protocol paper": {"a": 1},
    }


def test_versions_and_settings_are_kept_apart_with_the_reason(cli, board, record, against_panel, folder_of):
    records = [record("a", 0.5), record("b", 0.9, task_version=2)]
    records += [*against_panel("a", 0.5), *against_panel("b", 0.9, settings={"centre": "none"})]
    assert {title: ranks(table) for title, table in board(*records).items()} == {
        **{f"{TABLE}, version 1": {"a": 1}, f"{TABLE}, version 2": {"b": 1}},
        **{WEB: {"a": 1}, WEB.replace("items", "none"): {"b": 1}},
    }
    text = cli("leaderboard", folder_of(*records)).stdout
    assert "the task's version is 2 here and 1 there" in text
    assert "centre is items here and none there" in text


def test_other_panels_are_kept_apart(board, against_panel):
    tables = board(
        *(*against_panel("a", 0.2), *against_panel("b", 0.1, protocol="fair")),
        *against_panel("c", 0.5, weights="changed"),
        *(
            each | {"provenance": each["provenance"] | {"panel": "custom"}}
            for each in against_panel("d", 0.5, panel="xy")
        ),
    )
    assert sorted(map(ranks, tables.values()), key=list) == [{"a": 1, "b": 2}, {"c": 1}, {"d": 1}]


def test_panel_members_are_ranked_on_the_references_that_neither_is(board, against_panel):
    # p1 is hard to match. Spared that, it has the best mean, though a is nearer to both p2 and p3.
    records = [
        *against_panel("a", [0.0, 0.6, 0.6]),
        *against_panel("p1", [0.5, 0.5]),
        *against_panel("p2", [0.0, 0.4]),
    ]
    table = board(*records)[WEB]
    assert list(ranks(table).items()) == [("a", 1), ("p1", 2), ("p2", 3)]
    assert float(table["p1"]["value"]) > float(table["a"]["value"])
    assert ranks(board(*records[4:])[WEB]) == {"p1": 1, "p2": 2}
    assert ranks(board(*(each for each in records if each["main"]))[WEB]) == {"a": 1, "p1": None, "p2": None}


def test_a_counterfactual_table_leads_with_the_drop_beside_that_of_a_bag_of_words(
    cli, against_panel, folder_of
):
    def scores(model, intact, drop):
        details = {"drop": drop, "drop_ci": [drop - 0.01, drop + 0.01]}
        perturbed = against_panel(
            model, intact - drop, metric="any", condition="changed", main=False, details=details
        )
        return [*against_panel(model, intact), *perturbed]

    def lines(*records):
        text = cli("leaderboard", folder_of(*records)).stdout
        return text, [
            [cell.strip() for cell in line.split("|")[1:6]] for line in text.splitlines() if "|" in line
        ]

    header, _, *rows = lines(*scores("a", 0.6, 0.1), *scores("b", 0.5, 0.4), *scores("bow:", 0.3, 0.2))[1]
    assert header == ["Model", "Drop", "Drop's 95% interval", "Bag of words' drop", "Rank"]
    assert rows[0] == ["b", "0.400", "0.390 to 0.410", "0.200", "2"]
    assert [row[0] for row in rows] == ["b", "bow:", "a"]
    assert "Add --model bow:" in lines(*scores("a", 0.6, 0.1))[0]


def test_flagged_scores_failures_and_l_are_shown_and_not_ranked(board, record):
    objective = {"metric": "l_objective", "params": {"partition": "human", "beta": 1.0}, "main": False}
    objective |= {"better": None, "beside": "L human"}
    table = board(
        *(record("a", 0.5), record("a", 7.0, **objective)),
        record("b", 0.9, main=False, stands_for="peak", details={"flag": "few pairs"}),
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
    assert [line for line in result.stdout.splitlines() if line.startswith("##")] == [
        "## Each task",
        "### words: ami at peak (protocol fair)",
        "### words: typicality_rho at static (protocol fair)",
        "## Agreement between models",
        "### corpus: nw_rsa knn k_prop=0.05 (against clear + second + third, centre=standardise)",
        "### groups: rsa (neighbours) (against clear + second + third, centre=standardise)",
        "### pairs: rsa (intact) (against clear + second + third, centre=standardise)",
    ]
    for shown in ("L human", "L k-means", "(flagged)", "Bag of words' drop", "panel member", "Adjusted"):
        assert shown in result.stdout
    assert not result.stderr


def test_folders_are_read_through_links_and_compressed(cli, record, folder_of, tmp_path):
    (tmp_path / "linked").symlink_to(folder_of(record("a", 0.5)))
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(json.dumps(record("b", 0.3)).encode()))
    assert (
        cli("leaderboard", tmp_path).stdout
        == cli("leaderboard", folder_of(record("a", 0.5), record("b", 0.3))).stdout
    )


def test_latex_marks_the_best_of_each_task(cli, record, folder_of):
    error = {"task": "errors", "better": "lower", "perfect": 0.0, "chance": 2.0}
    folder = folder_of(
        *(record("a", 0.5, details={"noise_ceiling": 0.8}), record("b", 0.49), record("c", 0.1)),
        *(record("a", 1.5, **error), record("b", 0.7, **error)),
    )
    lines = cli("leaderboard", folder, "--format", "latex").stdout.splitlines()
    assert [line for line in lines if " & " in line][:5] == [
        r"Model & errors (lower is better) & rosch75 \\",
        r"b & \textbf{0.700} & 0.490 \\",
        r"a & 1.500 & \textbf{0.500} \\",
        r"c & - & 0.100 \\",
        r"Noise ceiling & - & 0.800 \\",
    ]


def test_the_csv_has_the_interval_of_an_adjusted_score(board, record):
    (table,) = board(
        record("a", 0.0, chance=-1.0, ci_low=-0.2, ci_high=0.2, details={"chance_adjusted": 0.5})
    ).values()
    assert [float(table["a"][f"Adjusted{end}"]) for end in (" ci_low", "", " ci_high")] == [0.4, 0.5, 0.6]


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
