"""Intervals for judgements that share words, against the formulas written out."""

import itertools
from functools import partial

import calibration
import judged_worlds as judged
import numpy as np
import pytest
from running import Plugin, npz, one
from scipy.stats import t, zscore

from align_eval import evaluate
from align_eval._intervals import standard_error
from align_eval.core import Covariates, Main, Ratings, Score, Similarities, Task, Traits, Trials
from align_eval.harness._score.draws import plan_draws
from align_eval.harness._score.influence import SharedWords
from align_eval.kit import Declared

RNG = np.random.default_rng(0)
WORDS = [f"w{i:02}" for i in range(60)]
VECTORS = RNG.normal(size=(60, 5)).astype(np.float32)
PAIRS = RNG.permutation(list(itertools.combinations(range(60), 2)))[:300]
UNITS = zscore(VECTORS.astype(float)) / np.linalg.norm(zscore(VECTORS.astype(float)), axis=1, keepdims=True)
COSINES = np.vecdot(*UNITS[PAIRS.T])
RATINGS = (2 * COSINES + RNG.normal(size=60)[PAIRS].sum(axis=1)).round()
KNOWN = np.column_stack([RATINGS, COSINES]) + 2 * RNG.normal(size=(300, 2))


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(data, metric, vectors=VECTORS, metrics=(), **options):
    task = Task(name="mine", load=lambda request: data, metrics=[metric], main=[Main(metric)])
    plugin = Plugin(tasks=[task], metrics=metrics)
    return evaluate([npz("m.npz", WORDS, vectors)], ["mine"], plugins=[plugin], **options)


def weighted_rho(weights, covariates):
    """Spearman's correlation, if each pair counted `weights` times."""
    columns = np.column_stack([COSINES, RATINGS, covariates]).T
    ranks = np.column_stack([np.sign(x[:, None] - x) @ weights for x in columns])
    precision = np.linalg.inv(np.cov(ranks.T, aweights=weights))
    return -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])


def cluster_robust_error(influence, shown):
    incidence = np.eye(60)[shown].sum(axis=1)
    shared = incidence @ incidence.T
    np.fill_diagonal(shared, 1)
    return np.sqrt(influence @ shared @ influence / (1 - shared.mean()))


@pytest.mark.parametrize("count", [0, 2])
def test_the_error_of_rho_is_cluster_robust_by_word(count):
    known, steps = KNOWN[:, :count], 1 + 1e-6 * np.eye(300)
    value = weighted_rho(np.ones(300), known)
    influence = np.array([weighted_rho(weights, known) - value for weights in steps]) / 1e-6
    error = cluster_robust_error(influence, PAIRS) * np.sqrt(299 / (299 - count))

    data = Ratings(PAIRS, RATINGS, items=WORDS, covariates=Covariates(known) if count else None)
    record = one(run(data, "similarity_rho"), main=True)
    assert record["value"] == pytest.approx(value)
    assert standard_error(record["details"]["halves"]) == pytest.approx((error, 16), rel=1e-4)
    assert record["ci_high"] - record["value"] == pytest.approx(t.ppf(0.975, 16) * error, rel=1e-4)


def test_the_error_of_triplets_is_cluster_robust_or_on_request_binomial():
    rng = np.random.default_rng(1)
    trials = rng.permutation(list(itertools.combinations(range(60), 3)))[:500]
    closeness = np.vecdot(UNITS[trials[:, [1, 0, 0]]], UNITS[trials[:, [2, 2, 1]]])
    right = (trials < 50).all(axis=1)  # The model is wrong about ten of the words.
    odd = np.where(right, closeness.argmax(axis=1), closeness.argmin(axis=1))
    trials = np.take_along_axis(trials, (odd[:, None] + [1, 2, 3]) % 3, axis=1)
    errors = {
        "auto": cluster_robust_error((right - right.mean()) / 500, trials),
        "judgements": right.std(ddof=1) / np.sqrt(500),
    }
    assert errors["auto"] > 2 * errors["judgements"]
    for resample, error in errors.items():
        record = one(run(Trials(trials, items=WORDS, resample=resample), "odd_one_out"), main=True)
        assert record["value"] == pytest.approx(right.mean())
        assert standard_error(record["details"]["halves"])[0] == pytest.approx(error)


def test_a_layer_is_chosen_on_pairs_that_share_no_word_with_those_that_score_it():
    draws = plan_draws(0, 0, 4)
    words = SharedWords(PAIRS, np.arange(300), draws, 0)
    reach = np.array([list(words.values(0, influence).values()) for influence in np.eye(300)]) != 0
    for choosing, scoring in reach.T.reshape(4, 2, -1):
        assert choosing.any() and scoring.any()
        assert not set(PAIRS[choosing].ravel()) & set(PAIRS[scoring].ravel())


def test_a_layer_that_is_clearly_best_gives_the_peak_its_own_score_and_interval():
    layers = np.array([np.random.default_rng(2).normal(size=(60, 5)), VECTORS])
    records = run(Ratings(PAIRS, COSINES + 0.05 * RATINGS, items=WORDS), "similarity_rho", layers)
    peak, best = one(records, main=True), one(records, layer=1, params={})
    assert [peak[key] for key in ("value", "ci_low")] == pytest.approx(
        [best["value"], best["ci_low"]], abs=1e-3
    )


def test_a_metric_without_influence_is_run_on_halves_of_the_words():
    seen = []

    def mean_rating(sample):
        seen.append(set(sample.design.shown[sample.rows].ravel()))
        return [Score(sample.ratings.mean())]

    metric = Declared("mean_rating", Similarities, mean_rating, traits=Traits(chance=0.0))
    record = one(
        run(Ratings(PAIRS, RATINGS, items=WORDS), "mean_rating", metrics=[metric], resamples=3), main=True
    )
    assert record["ci_low"] < record["value"]
    # The whole sample comes first, and again in each permutation for the best layer's chance level.
    whole, halves = seen[:7], seen[7:]
    assert whole == 7 * seen[:1]
    assert len(halves) == 6
    assert not any(halves[at] & halves[at + 1] for at in (0, 2, 4))


def rests_on(pairs):
    return (
        Ratings(np.array(pairs), np.arange(len(pairs)), items=[*map(str, range(999))])
        .under("fair", None)
        .rests_on()
    )


def test_an_anchor_is_held_fixed_and_a_few_sentences_that_belong_together_are_drawn_as_one():
    assert len(np.unique(rests_on([(0, other) for other in range(1, 41)]), axis=0)) == 40
    assert not np.diff(rests_on([(0, other) for other in range(1, 41)])).any()
    families = rests_on(
        [pair for at in range(0, 120, 4) for pair in itertools.combinations(range(at, at + 4), 2)]
    )
    assert np.bincount(families.ravel()).tolist() == [12] * 30


@pytest.mark.slow
@pytest.mark.data
@pytest.mark.parametrize(("task", "shares_many"), [("simlex999", False), ("men", True)])
def test_intervals_cover_a_new_draw_of_words_in_a_real_design(task, shares_many):
    """With 80 replicates, 87% is over three standard errors below 95%."""
    found = calibration.replicate(partial(calibration.with_new_words, partial(judged.published, task)), 80)
    for name in ("layer", "peak", "difference"):
        assert calibration.coverage(found[name]) >= 0.87, name
        assert calibration.relative_width(found[name]) < 1.5, name
    narrower = calibration.relative_width(found["independent"]) / calibration.relative_width(found["layer"])
    assert narrower < 1
    assert (narrower < 0.9) == shares_many  # A word is in 8 of MEN's pairs, and in 2 of SimLex's.
