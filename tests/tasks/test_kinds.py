"""The kinds of data that a plugin's task can return, against the plain metric functions."""

import ast
import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from running import Plugin, npz, one, sentences

import align_eval
from align_eval import check_task, core, evaluate, metrics
from align_eval.core import (
    Ceiling,
    Condition,
    Footprint,
    Main,
    Measurements,
    Norms,
    Ratings,
    Readout,
    Sentences,
    Task,
    Traits,
    Trials,
    UsageError,
)

WORDS = np.array([f"word{i:02}" for i in range(40)])
VECTORS = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)


def plugin(data, metric):
    return Plugin(tasks=[Task(name="mine", load=lambda _: data, metrics=[metric], main=[Main(metric)])])


def main_record(data, metric):
    model = npz("m.npz", WORDS, VECTORS)
    return one(evaluate(model, "mine", plugins=[plugin(data, metric)], resamples=4), main=True)


def rows_of(width, count=150):
    return np.argsort(np.random.default_rng(1).random((count, len(WORDS))))[:, :width]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_ratings_score_as_similarity_rho_and_new_ratings_are_scored_anew():
    pairs = rows_of(2)
    related = np.vecdot(*VECTORS[pairs.T]) + np.random.default_rng(2).normal(size=len(pairs))
    for ratings in (related, related[::-1]):
        record = main_record(Ratings(WORDS[pairs].tolist(), ratings), "similarity_rho")
        assert record["value"] == pytest.approx(metrics.similarity_rho(VECTORS, pairs, ratings), abs=1e-9)
        assert record["ci_low"] < record["value"] < record["ci_high"]


def test_trials_score_as_odd_one_out():
    triplets = rows_of(3)
    record = main_record(Trials(WORDS[triplets].tolist(), readout=Readout()), "odd_one_out")
    assert record["value"] == pytest.approx(metrics.odd_one_out(VECTORS, triplets), abs=1e-9)
    assert (record["n"], record["reference"]) == (150, "human")


@pytest.mark.parametrize("blocks", [None, np.arange(40) // 4])
def test_measurements_score_as_encoding_r(blocks):
    counts = np.rint(3 * VECTORS[:, 0] + np.random.default_rng(3).normal(size=40)).astype(int)
    data = Measurements(WORDS, counts, blocks=() if blocks is None else blocks, brain=True)
    record = main_record(data, "encoding_r")
    assert record["value"] == pytest.approx(metrics.encoding_r(VECTORS, counts, blocks), abs=1e-6)
    assert record["reference"] == "brain"


def kinds(**shown):
    words = ["Hund", "Katze", "Maus", "Haus", "Boot"]
    return {
        "ami": Norms(words, [*"aaabb"], **{key: shown[key] for key in shown if key != "readout"}),
        "similarity_rho": Ratings([(words[i - 1], words[i]) for i in range(5)], range(5), **shown),
        "odd_one_out": Trials([words[:3], words[2:]], **shown),
        "encoding_r": Measurements(words, range(5), **shown),
    }


@pytest.mark.parametrize(
    ("protocol", "options", "in_context", "looked_up"),
    [
        ("fair", {}, "This is a hund. ", " hund"),
        ("paper", {}, "This is a Hund. ", "Hund"),
        ("fair", {"keep_case": True}, "This is a Hund. ", " Hund"),
        ("fair", {"spaced": False}, "This is a hund. ", "hund"),
    ],
)
def test_every_kind_shows_a_word_alike(protocol, options, in_context, looked_up):
    for data in kinds(readout=Readout(), **options).values():
        scored = data.under(protocol, None)
        assert in_context in [shown.text for shown in scored.stimuli()]
        assert looked_up in [shown.text for shown in scored.static_stimuli()]


def test_without_a_readout_items_are_shown_as_they_are():
    scored = kinds()["odd_one_out"].under("fair", None)
    assert [shown.text for shown in scored.stimuli()] == ["Boot", "Haus", "Hund", "Katze", "Maus"]
    assert scored.static_stimuli() == scored.stimuli()


def test_every_kind_takes_its_ceiling_alike():
    for metric in kinds():
        given = {metric: Ceiling(0.8, "published")}
        assert [part.ceilings for part in kinds(ceilings=given)[metric].under("fair", None).parts()] == [
            given
        ]


def test_participants_who_agree_give_a_ceiling_of_one():
    pairs = [("a", "b"), ("a", "c"), ("b", "c")]
    (part,) = Ratings(pairs * 2, [1, 2, 3] * 2, participants=[*"xxxyyy"]).under("fair", None).parts()
    assert part.ceilings == {"similarity_rho": (pytest.approx(1), "split-half")}


def test_a_task_of_ratings_passes_the_check_for_plugins():
    data = Ratings(WORDS[rows_of(2)], np.arange(150))
    check_task("mine", plugins=[plugin(data, "similarity_rho")])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (Ratings([("a", "b")], [1, 2]), "one rating"),
        (Ratings([("a", "b"), ("a", "c")], [1, np.nan]), "finite"),
        (Ratings(["ab", "ac"], [1, 2]), "needs 2 items"),
        (Ratings([("a", "b"), ("a", " ")], [1, 2]), "item is empty"),
        (Ratings([("a", "b"), ("a", "c")], [1, 2], participants=["x"]), "needs a participant"),
        (Ratings([("a", "b"), ("a", "c")], [1, 2], resample="item"), "Did you mean items"),
        (Trials([("a", "b")]), "needs 3 items"),
        (Trials([]), "at least one row"),
        (Measurements([*"abcde"], np.ones((2, 5))), r"5 items x channels, and not float64 of shape \(2, 5\)"),
        (Measurements([*"abcde"], range(5), blocks=["x"]), "needs a block"),
        (Measurements([*"abcde"], range(5), channels=["x", "y"]), "every channel a name"),
    ],
)
def test_rows_that_do_not_fit_together_are_refused(data, message):
    with pytest.raises(UsageError, match=message):
        data.under("fair", None)


def footprint(n, *traits):
    data = Sentences([Condition(None, sentences(n))]).under("fair", None)
    return data.footprint([SimpleNamespace(traits=declared) for declared in traits], 4)


def test_a_cost_that_two_metrics_share_counts_once_and_replaces_the_assumed_one():
    def cost(work):
        return Footprint(held=1000 * work.matrices[0][0] * work.width, working=7, per_side=5)

    plain, shared = footprint(50, Traits(squares=False)), footprint(50, Traits(cost=cost), Traits(cost=cost))
    assert shared == (plain.held + 200_000, pytest.approx(plain.working + 7), 50, 5, 0)


def test_a_metric_that_states_no_cost_is_planned_from_its_other_traits():
    lean, n = Traits(holds=8, squares=False), 3000
    assert footprint(n, lean).held == 8 * n * 4
    assert footprint(n, replace(lean, holds=100)).held == 100 * n * 4
    assert footprint(n, replace(lean, squares=True)).held >= 8 * math.comb(n, 2)
    # A job with operations is one whose pieces the harness spreads over its workers.
    assert footprint(n, replace(lean, together=print)).per_side > footprint(n, lean).per_side == 0


def test_importing_a_kind_imports_no_task_and_no_heavy_library():
    script = "import sys; from align_eval.core import *; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    of_tasks = {name.split(".")[2] for name in modules if name.startswith("align_eval.tasks.")}
    assert of_tasks == {"_english", "_kinds", "_sampling"}
    assert not {"scipy", "pandas", "numba", "torch"} & set(modules)


def test_only_the_command_line_takes_a_kind_from_core():
    """import-linter cannot see that such an import reaches `tasks`."""
    package = Path(align_eval.__file__).parent
    takers = {
        path.relative_to(package).parts[0]
        for path in package.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module == "align_eval.core"
        if {alias.name for alias in node.names} & core._KINDS.keys()
    }
    assert takers <= {"_cli"}
