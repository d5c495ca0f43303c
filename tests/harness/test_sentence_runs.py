"""Whole runs on two-model tasks, against the literal formulas."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import oracles
import pytest
from oracles import related
from running import cli, corpus, key, npz, one, read_folder, scores, sentences, table

from align_eval import evaluate
from align_eval.core import UsageError
from align_eval.harness._plan import resources
from align_eval.harness._score.comparisons import LayerComparison, ModelLayer, split_into_jobs
from align_eval.metrics._pairs import rdm
from align_eval.registry import Registry

MAIN = {"weights": "knn", "k_prop": 0.05}
TEXTS = sentences(80)
literal_rsa = partial(oracles.rsa, centre="standardise")


def views(count, n=80, seed=0):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(n, 6))
    found = [latent @ rng.normal(size=(6, 12 + i)) + rng.normal(size=(n, 12 + i)) for i in range(count)]
    return [each.astype(np.float32) for each in found]


def models(count, texts=TEXTS):
    vectors = views(count, len(texts))
    return [npz(f"m{i}.npz", texts, each) for i, each in enumerate(vectors)], vectors


def test_a_corpus_run_writes_all_17_settings_as_the_formula_gives_them():
    (a, b), (x, y) = models(2)
    result = cli("--model", b, "--reference", a, "--tasks", corpus("c.csv", TEXTS), "--output_path", "out")
    assert result.exit_code == 0
    records = read_folder("out")
    found = [one(records, metric="nw_rsa", params=setting)["value"] for setting in oracles.SETTINGS]
    assert found == pytest.approx(oracles.nw_rsa(x, y, centre="standardise"), abs=1e-5)
    assert one(records, metric="rsa")["value"] == pytest.approx(literal_rsa(x, y), abs=1e-6)
    main = one(records, main=True)
    assert (len(records), main["params"], main["reference"], main["n"]) == (17, MAIN, a, 80)
    assert main["ci_low"] < main["value"] < main["ci_high"]
    assert main["details"]["chance_adjusted"] == (main["value"] - main["chance"]) / (1 - main["chance"])
    assert f"{main['value']:.3f}" in result.stdout


def test_peers_writes_both_directions_and_ranks_each_model_once(monkeypatch):
    ranked = []
    monkeypatch.setattr(rdm, "points", lambda *given, place=rdm.points: ranked.append(1) or place(*given))
    specs, vectors = models(4)
    records = evaluate(specs, [corpus("c.csv", TEXTS)], reference="peers", resamples=0).records
    found = {(r["model"], r["reference"]): r["value"] for r in records if r["metric"] == "rsa"}
    pairs = [(i, j) for i in range(4) for j in range(4) if i != j]
    assert found == pytest.approx(
        {(specs[i], specs[j]): literal_rsa(vectors[i], vectors[j]) for i, j in pairs}
    )
    assert len(ranked) == 4
    assert all(r["ci_low"] is r["chance"] is None for r in records)


def test_adding_a_model_or_splitting_the_jobs_changes_no_number(monkeypatch):
    specs, _ = models(5)
    common = {"tasks": [corpus("c.csv", TEXTS)], "resamples": 2}
    evaluate(specs[:1], reference=specs[3], output_path="alone", **common)
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", "other cache")
    monkeypatch.setattr(resources, "layers_that_fit", lambda footprint, budget: 2)
    evaluate(specs, reference="peers", output_path="tiled", **common)
    alone, tiled = scores("alone"), scores("tiled")
    assert len(tiled) == 20 * 17
    assert all(tiled[at][:4] == pytest.approx(numbers[:4], abs=1e-9) for at, numbers in alone.items())


@pytest.mark.parametrize("capacity", [2, 3, 8, 16])
def test_jobs_hold_every_comparison_once_within_their_capacity(capacity):
    layers = [ModelLayer(str(i), 0) for i in range(16)]
    comparisons = [LayerComparison(a, b) for a in layers for b in layers if a != b]
    jobs = split_into_jobs(comparisons, capacity)
    assert sorted(comparison for job in jobs for comparison in job) == sorted(comparisons)
    assert max(len({layer for comparison in job for layer in comparison}) for job in jobs) <= capacity
    assert len(jobs) <= {2: 120, 3: 120, 8: 6, 16: 1}[capacity]


@pytest.mark.parametrize(
    ("n", "width", "limit", "message"),
    [
        (20_000, 1, 0.2, "needs 0.4 GB"),
        (40, 100_000, 0.1, "needs 0.2 GB"),
    ],
)
def test_a_run_that_cannot_fit_is_refused_while_planning(n, width, limit, message):
    a, b = (npz(f"{i}.npz", sentences(40), np.full((40, width), i, np.int8)) for i in range(2))
    Path("c.txt").write_text("\n".join(sentences(n)))
    result = cli("--model", b, "--reference", a, "--tasks", "corpus:c.txt", "--max-memory", limit)
    assert result.exit_code == 2
    assert message in result.stderr
    assert "Encoding" not in result.stderr


def test_the_panel_row_is_the_mean_and_a_members_mean_is_marked(monkeypatch):
    specs, vectors = models(4)
    monkeypatch.setattr(Registry, "panel", {spec: {} for spec in specs[1:]})
    member = npz("copy.npz", TEXTS, vectors[1])
    results = evaluate([specs[0], member], [corpus("c.csv", TEXTS)], resamples=4)
    for model, i, others in ((specs[0], 0, [1, 2, 3]), (member, 1, [2, 3])):
        mean = one(results, model=model, reference="panel", metric="rsa")
        assert mean["value"] == pytest.approx(np.mean([literal_rsa(vectors[i], vectors[j]) for j in others]))
        assert mean["details"]["references"] == [specs[j] for j in others]
        assert one(results, model=model, main=True)["details"]["partial_panel"] == (i == 1)
    assert "mean of the other" in repr(results)


def test_a_mean_is_not_taken_over_the_references_that_happen_to_work():
    specs, vectors = models(3)
    broken = npz("nan.npz", TEXTS, np.full_like(vectors[0], np.nan))
    results = evaluate(specs[:1], [corpus("c.csv", TEXTS)], reference=[*specs[1:], broken], resamples=0)
    assert one(results, reference=specs[1], metric="rsa")["status"] == "ok"
    mean = one(results, reference="panel")
    assert (mean["status"], mean["value"], mean["main"]) == ("error", None, True)
    assert broken in mean["reason"]


def test_a_model_is_never_scored_against_itself_under_any_spelling():
    (a,), _ = models(1)
    result = cli("--model", a, "--reference", "npz:./m0.npz", "--tasks", corpus("c.csv", TEXTS))
    assert result.exit_code == 2
    assert "itself" in result.stderr


def test_items_that_either_model_lacks_are_left_out_and_counted():
    x, y = views(2)
    y[20] = 0
    a, b = npz("a.npz", TEXTS[5:][::-1], x[5:][::-1]), npz("b.npz", TEXTS[:-10], y[:-10])
    row = one(evaluate([b], [corpus("c.csv", TEXTS)], reference=a), metric="rsa")
    shared = [i for i in range(5, 70) if i != 20]
    assert (row["n"], row["details"]["coverage"]) == (64, 0.8)
    assert row["value"] == pytest.approx(literal_rsa(x[shared], y[shared]))


@pytest.mark.parametrize(("rows", "constant", "reason"), [(80, True, "the same"), (20, False, "25%")])
def test_constant_or_scarce_vectors_give_no_value_and_a_reason(rows, constant, reason):
    x, y = views(2)
    b = npz("b.npz", TEXTS[:rows], (np.ones_like(y) if constant else y)[:rows])
    main = one(evaluate([b], [corpus("c.csv", TEXTS)], reference=npz("a.npz", TEXTS, x)), main=True)
    assert (main["status"], main["value"], main["params"]) == ("not_applicable", None, MAIN)
    assert reason in main["reason"]


def test_a_score_on_few_effective_pairs_is_flagged():
    x, y = np.random.default_rng(0).normal(size=(2, 80, 300))
    x[1], y[1] = x[0] + 0.1 * x[1], y[0] + 0.1 * y[1]
    results = evaluate([npz("b.npz", TEXTS, y)], [corpus("c.csv", TEXTS)], reference=npz("a.npz", TEXTS, x))
    assert (
        "1.0 effective pairs" in one(results, params={"weights": "geomean", "tau": 0.01})["details"]["flag"]
    )
    assert "flag" not in one(results, params=MAIN)["details"]


def test_pairs_give_only_the_model_under_test_the_perturbed_text():
    x, y = views(2)
    changed = (y + np.random.default_rng(1).normal(size=y.shape) * 2).astype(np.float32)
    others = sentences(80, "changed")
    task = f"pairs:{table('p.csv', text=TEXTS, perturbed=others)}"
    b = npz("b.npz", TEXTS + others, np.vstack([y, changed]))
    results = evaluate([b], [task], reference=npz("a.npz", TEXTS, x))
    found = {(row["metric"], row["condition"]): row for row in results}
    assert found.keys() == {("rsa", "intact"), ("cf_rsa", "perturbed")} | {
        (metric, condition)
        for metric in ("procrustes", "linear_predictivity")
        for condition in ("intact", "perturbed")
    }
    assert found["procrustes", "perturbed"]["value"] == pytest.approx(
        oracles.procrustes(x, y, changed, standardise=True)
    )
    cf = found["cf_rsa", "perturbed"]
    assert cf["value"] == pytest.approx(oracles.cf_rsa(x, y, changed, "standardise"))
    assert cf["details"]["drop"] == pytest.approx(literal_rsa(x, y) - cf["value"])
    assert 0 < cf["details"]["drop_ci"][0] < cf["details"]["drop"] < cf["details"]["drop_ci"][1]


def test_groups_average_the_score_within_groups_and_permute_within_them():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(12), 16)
    # The groups lie far apart in both models, which only a permutation across groups would undo.
    x, y = (each + 9 * rng.normal(size=(12, each.shape[1]))[group] for each in views(2, 192))
    texts, anchor = sentences(192), np.arange(192) % 16 == 0
    task = f"groups:{table('g.csv', group=group, text=texts, anchor=anchor)}"
    results = evaluate([npz("b.npz", texts, y)], [task], reference=npz("a.npz", texts, x))
    within = [literal_rsa(x[(group == g) & ~anchor], y[(group == g) & ~anchor]) for g in range(12)]
    main = one(results, main=True)
    assert (main["metric"], main["condition"], main["n"]) == ("rsa", "neighbours", 12)
    assert main["value"] == pytest.approx(np.mean(within), abs=1e-4)
    assert np.mean(main["details"]["halves"]) == pytest.approx(main["value"])
    assert abs(main["chance"]) < 0.03
    anchors = one(results, metric="rsa", condition="anchors")
    assert anchors["value"] == pytest.approx(literal_rsa(x[anchor], y[anchor]), abs=1e-4)


def test_layers_meet_at_the_same_relative_depth_and_the_main_score_stays_penultimate():
    deep = np.random.default_rng(0).normal(size=(9, 80, 10))
    options = {"tasks": [corpus("c.csv", TEXTS)], "reference": npz("deep.npz", TEXTS, deep), "resamples": 0}
    shallow = npz("shallow.npz", TEXTS, deep[::2])
    swept = evaluate([shallow], layers="all", **options).records
    curve = [
        (r["layer"], r["reference_layer"], r["depth"], r["value"]) for r in swept if r["metric"] == "rsa"
    ]
    assert [row for row in curve if row[2] is not None] == [(i, 2 * i, i / 4, 1.0) for i in range(5)]
    assert len({key(record) for record in swept}) == len(swept)
    main = one(evaluate([shallow], **options), main=True)
    assert (main["layer"], main["reference_layer"]) == (3, 7)
    assert one(swept, main=True)["value"] == main["value"]


def test_log_samples_names_the_pairs_on_which_the_models_disagree_most():
    x, _ = related(80, noise=0.1)
    y = x.copy()
    y[70] = x[np.argmin(np.corrcoef(x - x.mean(axis=0))[70])]  # moved onto its farthest item
    task = f"corpus:{table('c.csv', text=TEXTS, genre=range(80))}"
    evaluate(
        [npz("b.npz", TEXTS[3:], y[3:])],
        [task],
        reference=npz("a.npz", TEXTS, x),
        log_samples=True,
        output_path="o",
    )
    (path,) = Path("o/samples").iterdir()
    first = json.loads(path.read_text())[0]
    side = "item" if first["item"] == TEXTS[70] else "other"
    assert (first[side], first[f"{side}_columns"]) == (TEXTS[70], {"genre": "70"})
    assert abs(first["model_percentile"] - first["reference_percentile"]) > 95
    assert not any("samples" in record for record in read_folder("o"))


@pytest.mark.parametrize("centre", ["none", "standardise"])
def test_the_centring_reaches_every_metric_and_the_records(centre):
    specs, (b, a) = models(2)
    how = {"reference": specs[1], "resamples": 0, "task_args": {"centre": centre}}
    records = evaluate(specs[:1], [corpus("c.csv", TEXTS)], **how).records
    expected = [literal_rsa(a, b, centre=centre), *oracles.nw_rsa(a, b, centre=centre)]
    assert sorted(r["value"] for r in records) == pytest.approx(sorted(expected), abs=1e-6)
    assert {r["provenance"]["settings"]["centre"] for r in records} == {centre}


@pytest.mark.parametrize(("protocol", "centre"), [("paper", "none"), ("fair", "standardise")])
def test_a_protocol_chooses_the_centring_of_every_task(protocol, centre):
    how = {"reference": "random:", "protocol": protocol, "metrics": "rsa", "resamples": 0, "limit": 12}
    records = evaluate(["bow:"], ["starter_sentences", corpus("c.csv", TEXTS)], **how).records
    found = {r["task"] == "starter_sentences": r["provenance"]["settings"]["centre"] for r in records}
    assert found == {True: centre, False: centre}


def test_a_mistyped_centring_is_refused_while_planning():
    with pytest.raises(UsageError, match="Did you mean items"):
        evaluate(["bow:"], [corpus("c.csv", TEXTS)], reference="random:", task_args={"centre": "item"})
