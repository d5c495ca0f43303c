"""The published sets, against figures from their authors and from a separate implementation."""

import os
from pathlib import Path

import numpy as np
import pytest
from running import one
from scipy.stats import pearsonr

from align_eval import evaluate
from align_eval.core import Request
from align_eval.tasks import align_eval_suites, align_eval_tasks
from align_eval.tasks._kinds import ceilings
from align_eval.tasks._sources import read_frame

pytestmark = pytest.mark.data

TASKS = {task.name: task for task in align_eval_tasks()}


def loaded(name):
    return TASKS[name].load(Request(options=TASKS[name].options))


def things(name):
    return Path(os.environ["ALIGN_EVAL_DATA_DIR"]) / "things" / name


def spose():
    """The authors' embedding, and the word of each of its rows."""
    words = read_frame("things/things_concepts.tsv", sep="\t")["Word"]
    return np.loadtxt(things("spose_embedding_49d_sorted.txt")), words.tolist()


def test_the_suite_names_tasks_that_exist_at_their_versions():
    human = next(suite for suite in align_eval_suites() if suite.name == "human")
    assert [len(tasks) for tasks in human.domains.values()] == [3, 3, 2, 3, 2]
    assert human.tasks == {name: TASKS[name].version for name in human.tasks}


@pytest.mark.slow
def test_spose_chooses_as_published_in_the_loaded_trials():
    (embedding, words), trials = spose(), loaded("things_triplets")
    assert trials.items == words
    a, b, odd = embedding[trials.triplets.T]
    right = np.vecdot(a, b) > np.maximum(np.vecdot(a, odd), np.vecdot(b, odd))
    assert right.mean() == pytest.approx(0.6405, abs=5e-5)


def test_spose_correlates_with_the_loaded_matrix():
    (embedding, words), data = spose(), loaded("things_matrix").under("fair", None)
    a, b = embedding[[words.index(item.text) for item in data.items]][data.design.shown.T]
    assert pearsonr(np.vecdot(a, b), data.answers).statistic == pytest.approx(0.875, abs=0.001)


def test_the_published_ceiling_of_the_triplets_and_the_unbiased_one():
    answers = np.loadtxt(things("test_triplets.csv"), int)
    ordered, odd = np.sort(answers[:, :3]), answers[np.arange(len(answers)), answers[:, 3] - 1]
    triplet, chosen = (
        np.unique(ordered, axis=0, return_inverse=True)[1].ravel(),
        (ordered == odd[:, None]).argmax(axis=1),
    )
    votes = np.bincount(3 * triplet + chosen).reshape(-1, 3)
    assert np.mean(votes.max(axis=1) / votes.sum(axis=1)) == pytest.approx(0.6722, abs=5e-5)
    assert ceilings.of_choices(triplet, chosen, np.arange(len(answers))).value == pytest.approx(
        0.644, abs=5e-4
    )


@pytest.mark.slow
def test_sizes_and_ceilings():
    assert len(loaded("things_categories").items) == 992
    assert loaded("binder_features").responses.shape == (535, 62)
    assert {name: len(rows) for name, rows in loaded("sts3k").conditions.items()} == {
        "adversarial": 1664,
        "non-adversarial": 1065,
        None: 2800,
    }
    leuven = loaded("leuven_similarity_nl")  # both halves of each matrix; one pair is in two categories
    assert (len(leuven.ratings), len(leuven.under("fair", None).answers)) == (2 * 5723, 5722)
    assert [
        round(loaded(name).ceilings["similarity_rho"].value, 2) for name in ("simverb3500", "wordsim353")
    ] == [0.96, 0.97]


@pytest.mark.slow
def test_no_word_is_put_into_a_template_of_another_language():
    names = [name for name, task in TASKS.items() if task.group == "multisimlex"]
    every = {name: loaded(name) for name in [*names, "leuven_similarity_nl"]}
    assert len({data.readout.template for data in every.values()}) == 14
    assert sorted(len(every[name].ratings) for name in names) == [1887] + [1888] * 12
    assert "Le mot est bras. " in [
        shown.text for shown in every["multisimlex_fr"].under("fair", None).stimuli()
    ]
    assert "手臂" in [shown.text for shown in every["multisimlex_zh"].under("fair", None).static_stimuli()]


REFERENCE = {
    ("simlex999", None): (0.526, 0.528),
    ("men", None): (0.801, 0.804),
    ("things_triplets", None): (0.417, 0.413),
    ("raw_c", None): (0.399, 0.389),
}


@pytest.mark.slow
def test_minilm_scores_the_reference_values():
    model, tasks = ["hf:all-MiniLM-L6-v2"], [*dict.fromkeys(task for task, _ in REFERENCE)]
    records = evaluate(model, tasks, layers=[6], resamples=0)
    for (task, condition), expected in REFERENCE.items():
        found = [
            one(records, task=task, condition=condition, params=p)["value"] for p in ({}, {"vectors": "raw"})
        ]
        assert found == pytest.approx(expected, abs=0.005), task


@pytest.mark.slow
def test_minilm_scores_the_reference_values_beyond_surface_form():
    records = evaluate(["hf:all-MiniLM-L6-v2"], ["sts3k", "stsb"], layers=[3, 6], resamples=0)
    for task, (n, *expected) in {"sts3k": (2785, 0.199, 0.349), "stsb": (1377, 0.175, 0.596)}.items():
        found = [one(records, task=task, condition=None, params={}, layer=layer) for layer in (3, 6)]
        assert [(r["n"], r["value"]) for r in found] == [(n, pytest.approx(e, abs=0.002)) for e in expected]
    for condition, expected in {None: 0.489, "adversarial": -0.051, "non-adversarial": 0.852}.items():
        plain = one(records, task="sts3k", condition=condition, params={"covariates": "ignored"}, layer=6)
        assert plain["value"] == pytest.approx(expected, abs=0.005)
