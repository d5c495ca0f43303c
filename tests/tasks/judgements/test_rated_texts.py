"""Ratings with covariates, and judgements that are given as arrays."""

import itertools

import numpy as np
import pytest
from running import cli, npz, one, read_folder, table
from scipy.stats import rankdata
from sklearn.linear_model import LinearRegression

from align_eval import evaluate
from align_eval.core import Covariates, Ratings, Readout, Trials, UsageError
from align_eval.kit import pair_covariates
from align_eval.metrics import similarity_rho

RNG = np.random.default_rng(0)
WORDS = np.array(["the", "a", "dog", "cat", "saw", "chased", "old", "bird", "river", "slowly"])
TEXTS = sorted({" ".join(RNG.choice(WORDS, RNG.integers(3, 8))) for _ in range(40)})
PAIRS = RNG.permutation(list(itertools.combinations(range(len(TEXTS)), 2)))[:200]
VECTORS = RNG.normal(size=(len(TEXTS), 6)).astype(np.float32)
SURFACE = pair_covariates(TEXTS, PAIRS)
RATINGS = 4 * SURFACE[:, 1] + np.vecdot(*VECTORS[PAIRS.T]) / 3 + RNG.normal(size=200) / 2
PLAIN, BEYOND = (similarity_rho(VECTORS, PAIRS, RATINGS, covariates=known) for known in (None, SURFACE))


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def model_and_task(**columns):
    first, second = np.array(TEXTS)[PAIRS.T]
    path = table("t.csv", text1=first, text2=second, rating=RATINGS, **columns)
    return npz("m.npz", TEXTS, VECTORS), f"similarity:{path}"


def test_on_a_users_texts_the_plain_score_is_main_and_the_table_shows_what_surface_form_gets():
    model, task = model_and_task()
    shown = cli("--model", model, "--tasks", task, "--output-path", "out").stdout
    ranks = rankdata(SURFACE, axis=0), rankdata(RATINGS)
    alone = np.sqrt(1 - (1 - LinearRegression().fit(*ranks).score(*ranks)) * 199 / 190)
    assert one(read_folder("out"), main=True)["value"] == pytest.approx(PLAIN)
    assert f"beyond surface form {BEYOND:.3f}; surface form alone {alone:.3f}" in shown


@pytest.mark.parametrize("option", ["surface", "surface,mine"])
def test_the_option_makes_the_score_beyond_them_main(option):
    mine = RATINGS + np.random.default_rng(1).normal(size=200)
    records = evaluate(*model_and_task(mine=mine), task_args={"covariates": option}, log_samples=True)
    known = SURFACE if option == "surface" else np.column_stack([SURFACE, mine])
    main = one(records, main=True)
    assert main["value"] == pytest.approx(similarity_rho(VECTORS, PAIRS, RATINGS, covariates=known))
    assert np.mean([row["value"] for row in main["samples"]]) == pytest.approx(main["value"])
    assert one(records, params={"covariates": "ignored"})["value"] == pytest.approx(PLAIN)


def test_only_the_plain_score_has_the_noise_ceiling():
    first, second = np.array(TEXTS)[PAIRS.repeat(2, axis=0).T]
    ratings = RATINGS.repeat(2) + np.random.default_rng(2).normal(size=400)
    path = table("t.csv", text1=first, text2=second, rating=ratings, participant=[1, 2] * 200)
    records = evaluate(
        npz("m.npz", TEXTS, VECTORS), f"similarity:{path}", task_args={"covariates": "surface"}
    )
    assert "noise_ceiling" in one(records, params={"covariates": "ignored"})["details"]
    for params in ({}, {"vectors": "raw"}):
        assert "noise_ceiling" not in one(records, params=params)["details"]


def test_a_collapsed_model_has_a_main_record_without_a_value_though_the_covariates_have_theirs():
    _, task = model_and_task()
    records = evaluate(npz("flat.npz", TEXTS, np.ones((2, len(TEXTS), 3))), task)
    assert one(records, main=True)["status"] == "not_applicable"
    assert one(records, layer="peak", params={"covariates": "alone"})["status"] == "ok"


def test_given_covariates_are_part_of_the_data_and_drop_an_items_pair_with_itself():
    def scored(values):
        pairs = [("a", "b"), ("b", "a"), ("a", "c"), ("c", "c")]
        return Ratings(pairs, range(4), covariates=Covariates(values)).under("fair", None)

    assert scored([1, 2, 5, 9]).design.covariates.values.tolist() == [[1.5], [5]]
    assert scored([1, 2, 5, 9]).digest() == scored([2, 1, 5, 0]).digest() != scored([1, 2, 6, 9]).digest()
    with pytest.raises(UsageError, match="have 3 rows, and the data has 4"):
        scored([1, 2, 5])


@pytest.mark.parametrize("limit", [None, 20])
def test_positions_in_items_are_the_same_data_as_rows_of_words(limit):
    items = ["unused", "Dog", *WORDS]
    rows = 2 + np.argsort(np.random.default_rng(3).random((80, 10)))[:, :3].astype(np.uint8)
    spelled = np.array(items)[rows]
    rows[::2][rows[::2] == items.index("dog")] = 1
    for kind, width, more in ((Trials, 3, ()), (Ratings, 2, (np.arange(80),))):
        given = kind(rows[:, :width], *more, items=items, readout=Readout())
        listed = kind(spelled[:, :width].tolist(), *more, readout=Readout())
        assert given.under("fair", limit).digest() == listed.under("fair", limit).digest()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (Trials(np.array([[0, 1, 3]]), items=[*"abc"]), "from 0 to 2"),
        (Trials(np.array([[0, 1, -1]]), items=[*"abc"]), "from 0 to 2"),
        (Trials(np.array([[0, 1, 2]])), "give items="),
    ],
)
def test_bad_positions_are_refused(data, message):
    with pytest.raises(UsageError, match=message):
        data.under("fair", None)


def test_very_many_judgements_have_per_item_results_for_each_stimulus(monkeypatch):
    model, task = model_and_task()
    by_pair = one(evaluate(model, task, log_samples=True, resamples=0), main=True)["samples"]
    monkeypatch.setattr("align_eval.metrics._judgements.cosines._MOST_LISTED", 100)
    by_text = one(evaluate(model, task, log_samples=True, resamples=1), main=True)["samples"]
    assert [row["item"] for row in by_text] == TEXTS
    for row in by_text:
        own = [pair["value"] for pair in by_pair if row["item"] in (pair["item"], pair["other"])]
        assert (row["judgements"], row["value"]) == (len(own), pytest.approx(np.mean(own)))
