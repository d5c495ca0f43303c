"""Whole runs on a lab's data, with vectors whose scores are known."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from running import npz, one, read_folder, table
from scipy.stats import spearmanr

from align_eval import evaluate
from align_eval.metrics import encoding_r, odd_one_out, similarity_rho

RAW = {"vectors": "raw"}


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(texts, vectors, shape, resamples=0, **columns):
    return evaluate(
        [npz("m.npz", texts, vectors)], [f"{shape}:{table('t.csv', **columns)}"], resamples=resamples
    )


def names(n):
    return [f"w{i:03}" for i in range(n)]


def test_a_reversed_pair_counts_once_and_an_unknown_word_only_against_coverage():
    cosines = np.array([0.9, 0.4, 0.6, 0.2, 0.1])
    words, vectors = (
        ["hub", *"abcde"],
        np.vstack([[1, 0], np.column_stack([cosines, np.sqrt(1 - cosines**2)])]),
    )
    rows = [("hub", word, rating) for word, rating in zip("abcde", [9, 7, 5, 3, 1], strict=True)]
    for more, coverage in (([], 1), ([("b", "hub", 7)], 1), ([("b", "hub", 7), ("hub", "zzz", 8)], 5 / 6)):
        first, second, ratings = zip(*rows, *more, strict=True)
        record = one(run(words, vectors, "similarity", word1=first, word2=second, rating=ratings), params=RAW)
        assert (record["value"], record["n"], record["details"]["coverage"]) == pytest.approx(
            (0.9, 5, coverage)
        )


def test_orthogonal_vectors_score_a_third_in_any_order_of_the_columns():
    for a, b, c in itertools.permutations("xyz"):
        records = run(
            [*"xyz"], np.eye(3), "triplets", item1=[a] * 4, item2=[b] * 4, item3=[c] * 4, odd=[a] * 4
        )
        assert [(record["value"], record["chance"]) for record in records] == [
            pytest.approx((1 / 3, 1 / 3))
        ] * 2


def test_trials_score_as_the_plain_function_does():
    rng = np.random.default_rng(0)
    vectors, words = rng.normal(size=(8, 4)).astype(np.float32), np.array(names(8))
    trials = np.argsort(rng.random((200, 8)))[:, :3]
    a, b, c = words[rng.permuted(trials, axis=1).T]
    record = one(
        run(words, vectors, "triplets", item1=a, item2=b, item3=c, odd=words[trials[:, 2]]), main=True
    )
    assert (record["value"], record["n"]) == pytest.approx((odd_one_out(vectors, trials), 200))


def test_a_matrix_with_empty_cells_is_scored_on_the_pairs_that_both_sides_have():
    rng = np.random.default_rng(1)
    vectors, upper, words = (
        rng.normal(size=(16, 5)).astype(np.float32),
        np.triu(rng.random((16, 16)), 1),
        names(16),
    )
    distances = upper + upper.T
    distances[0, 1:4] = distances[1:4, 0] = np.nan
    columns = dict(zip(words, distances.tolist(), strict=True))
    record = one(run(words[:15], vectors[:15], "rdm", 4, label=words, **columns), main=True)
    pairs = np.column_stack(np.triu_indices(15, 1))
    assert record["value"] == pytest.approx(similarity_rho(vectors[:15], pairs, -distances[tuple(pairs.T)]))
    assert (record["n"], record["details"]["unrated_pairs"]) == (102, 3)
    assert record["details"]["coverage"] == pytest.approx(102 / 117)
    assert record["ci_low"] < record["value"] < record["ci_high"]


def test_passages_that_are_blocks_do_not_leak_across_folds():
    rng = np.random.default_rng(2)
    x, y = (rng.normal(size=(40, d)).repeat(4, axis=0) + 0.3 * rng.normal(size=(160, d)) for d in (64, 20))
    columns = {"text": names(160), **{f"v{i}": column for i, column in enumerate(y.T)}}
    blocked = one(run(names(160), x, "responses", block=np.arange(160) // 4, **columns), main=True)
    assert abs(blocked["value"]) < 0.1
    assert blocked["value"] == pytest.approx(encoding_r(x, y, np.arange(160) // 4), abs=1e-5)
    assert encoding_r(x, y) > 0.7


def test_dead_voxels_are_counted_and_cost_no_coverage():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(60, 6))
    y = x @ rng.normal(size=(6, 20)) + rng.normal(size=(60, 20))
    dead = [np.zeros(60), np.full(60, np.nan), np.where(np.arange(60) % 5, y[:, 0], 1)]
    np.savez("bold.npz", texts=names(60), responses=np.column_stack([y, *dead]))
    record = one(evaluate([npz("m.npz", names(60), x)], ["responses:bold.npz"], resamples=2), main=True)
    assert record["value"] == pytest.approx(encoding_r(x, y), abs=1e-5)
    assert [record["details"][key] for key in ("channels", "channels_left_out", "coverage")] == [20, 3, 1]


def two_participants(agreement, signal):
    """Their responses correlate exactly so much, and `signal` is the model's part in their mean."""
    rng = np.random.default_rng(4)
    noise = rng.normal(size=(200, 3))
    shared, apart, other = np.linalg.qr(noise - noise.mean(axis=0))[0].T
    responses = [np.sqrt(1 + agreement) * shared + sign * np.sqrt(1 - agreement) * apart for sign in (1, -1)]
    np.savez("bold.npz", texts=names(200), responses=np.array(responses)[..., None])
    model = npz("m.npz", names(200), (signal * shared + np.sqrt(1 - signal**2) * other)[:, None])
    return one(evaluate([model], ["responses:bold.npz"], resamples=0), main=True)


def test_the_ceiling_of_responses_and_the_share_of_it():
    record = two_participants(0.4, 0.3)
    assert record["details"]["noise_ceiling"] == pytest.approx(0.756, abs=5e-4)
    assert record["value"] == pytest.approx(0.3, abs=0.03)
    assert record["details"]["ceiling_share"] == pytest.approx(record["value"] / 0.756, abs=1e-3)
    assert "above_ceiling" not in record["details"]
    assert two_participants(0.4, 0.95)["details"]["above_ceiling"]
    opposed = two_participants(-0.2, 0.3)["details"]
    assert opposed["noise_ceiling"] <= 0
    assert "ceiling_share" not in opposed


def test_the_ceiling_of_ratings_is_what_the_true_values_score():
    rng = np.random.default_rng(5)
    truth, words = rng.normal(size=300), np.array(names(301))
    panel = truth[:, None] + 2 * rng.normal(size=(300, 12))
    pair, person = np.nonzero(rng.random(panel.shape) < 0.7)
    columns = {
        "word1": words[pair],
        "word2": words[pair + 1],
        "rating": panel[pair, person],
        "participant": person,
    }
    records = run(words, rng.normal(size=(301, 4)), "similarity", **columns)
    expected = spearmanr(truth, np.bincount(pair, panel[pair, person]) / np.bincount(pair)).statistic
    assert [record["details"]["noise_ceiling"] for record in records] == [
        pytest.approx(expected, abs=0.04)
    ] * 2


def test_two_random_answers_give_a_ceiling_at_chance():
    rng = np.random.default_rng(6)
    trials = np.array(names(900)).reshape(300, 3).repeat(2, axis=0)
    columns = dict(zip(["item1", "item2", "item3"], trials.T, strict=True))
    odd = trials[np.arange(600), rng.integers(3, size=600)]
    records = run(
        names(900), rng.normal(size=(900, 3)), "triplets", **columns, odd=odd, participant=[1, 2] * 300
    )
    assert one(records, main=True)["details"]["noise_ceiling"] == pytest.approx(
        np.mean(odd[::2] == odd[1::2])
    )


def test_the_main_score_finds_the_good_layer_and_skips_a_constant_one():
    rng = np.random.default_rng(7)
    layers, words = rng.normal(size=(3, 120, 6)), np.array(names(120))
    layers[0] = 1
    ratings = np.vecdot(layers[2, :60], layers[2, 60:])
    records = run(words, layers, "similarity", word1=words[:60], word2=words[60:], rating=ratings)
    main, best = one(records, main=True), one(records, layer=2, params={})
    assert (main["layer"], main["details"]["layer"], main["details"]["cross_fitted"]) == ("peak", 2, True)
    assert main["value"] == pytest.approx(best["value"], abs=0.03)
    assert one(records, layer=0, params={})["status"] == "not_applicable"


def test_the_covariates_own_score_is_the_same_for_one_layer_and_for_several():
    rng = np.random.default_rng(8)
    layers, words, length = rng.normal(size=(3, 70, 4)), names(70), rng.normal(size=70)
    blocks = np.repeat(np.arange(7), [4, 6, 8, 10, 12, 14, 16])
    path = table("times.csv", word=words, block=blocks, length=length, time=length + rng.normal(size=70))
    scores = []
    for depth in (1, 3):
        np.savez(f"{depth}.npz", texts=words, vectors=layers[:depth])
        task_args = {"covariates": "length", "channels": "time"}
        records = evaluate(f"npz:{depth}.npz", f"responses:{path}", task_args=task_args)
        main = one(records, main=True)
        scores.append(one(records, layer=main["layer"], params={"covariates": "alone"})["value"])
    assert scores[0] == pytest.approx(scores[1], abs=1e-9)


def test_a_model_without_words_in_context_gives_the_whole_texts():
    first, second = ([f"Bat number {i}{side}." for i in range(8)] for side in (1, 2))
    task = f"similarity:{table('t.csv', text1=first, text2=second, target=['bat'] * 8, rating=range(8))}"
    vectors = np.random.default_rng(0).normal(size=(16, 5))
    found = one(evaluate([npz("m.npz", first + second, vectors)], [task]), main=True)
    expected = similarity_rho(vectors, np.arange(16).reshape(2, 8).T, range(8))
    assert found["value"] == pytest.approx(expected, abs=1e-6)
    layered = npz("layers.npz", first + second, np.stack([vectors[::-1], vectors]))
    assert one(evaluate([layered], [task], layers=[1]), params={})["value"] == found["value"]


@pytest.mark.parametrize(("size", "limit", "pairs"), [(6, 10, 10), (12, 9, 36)])
def test_a_limit_samples_the_units_and_per_item_results_average_to_the_score(size, limit, pairs):
    rng = np.random.default_rng(8)
    first, second = zip(*itertools.combinations(names(size), 2), strict=True)
    path = table("t.csv", word1=first, word2=second, rating=rng.random(len(first)), category=first)
    model = npz("m.npz", names(size), rng.normal(size=(size, 4)))
    evaluate([model], [f"similarity:{path}"], limit=limit, resamples=0, log_samples=True, output_path="out")
    (file,) = Path("out/samples").iterdir()
    samples = json.loads(file.read_text())
    assert len(samples) == pairs
    assert all(each["category"] == each["item"] < each["other"] for each in samples)
    assert np.mean([each["value"] for each in samples]) == pytest.approx(
        one(read_folder(Path("out")), main=True)["value"]
    )
