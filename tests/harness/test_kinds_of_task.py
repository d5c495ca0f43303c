"""The seam: what a kind of data, a metric and a suite from a plugin get from the harness."""

import csv
import io
from dataclasses import replace

import align_eval_analogies as analogies
import numpy as np
import pytest
from running import Plugin, Spy, cli, norms, npz, one, table
from scipy.spatial.distance import pdist
from scipy.stats import rankdata

from align_eval import compare, evaluate, hookimpl, kit
from align_eval.core import Concepts, Main, Norms, Representation, Request, Score, Suite, Task, Traits

WORDS = [form for verb in analogies.VERBS.split() for form in (verb, f"{verb}ed")]


def model(name, noises, words=WORDS):
    """At each layer a past tense is its verb, one shared step, and that much noise."""
    rng = np.random.default_rng(0)
    exact = np.repeat(rng.normal(size=(18, 8)), 2, axis=0) + np.tile([[0], [1]], (18, 1))
    vectors = np.array([exact + noise * rng.normal(size=exact.shape) for noise in noises])
    return npz(f"{name}.npz", words, vectors[:, : len(words)]), vectors


def literal_error(vectors):
    verbs, pasts = vectors[::2], vectors[1::2]
    guesses = [pasts[i - 1] - verbs[i - 1] + verbs[i] for i in range(18)]
    gaps = [[np.linalg.norm(guess - past) for past in pasts] for guess in guesses]
    return np.mean([gaps[i][j] < gaps[i][i] for i in range(18) for j in range(18) if i != j])


def run(spec, **options):
    return evaluate(spec, "tenses", plugins=[analogies], **options)


def test_a_new_kind_gets_layers_a_lowest_peak_an_interval_and_chance():
    spec, vectors = model("m", [3, 0.6, 1.5])
    results = run(spec)
    errors = [literal_error(layer) for layer in vectors]
    assert [one(results, layer=i)["value"] for i in range(3)] == pytest.approx(errors)
    main = one(results, main=True)
    assert (main["value"], main["layer"], main["details"]["layer"]) == (pytest.approx(min(errors)), "peak", 1)
    assert (main["better"], main["perfect"], main["n"]) == ("lower", 0, 18)
    assert main["ci_low"] < main["value"] < main["ci_high"] < main["chance"]
    assert one(results, layer=1)["chance"] == pytest.approx(0.5, abs=0.05)
    assert main["details"]["selection_bias"] >= 0


def test_its_vectors_are_cached_and_missing_ones_are_counted():
    spy = Spy()
    for _ in range(2):
        evaluate("spy:a", "tenses", plugins=[analogies, Plugin(backends=[spy])], resamples=0)
        assert len(spy.asked) == 36 * 4
    main = one(run(model("m", [1, 1], WORDS[:-1])[0], resamples=0), main=True)
    assert (main["n"], main["details"]["coverage"]) == (16, pytest.approx(16 / 18))


def test_a_limit_applies_to_a_kind_that_knows_nothing_of_it():
    spec, _ = model("m", [1, 1])
    whole, cut = (one(run(spec, limit=limit, resamples=0), main=True) for limit in (None, 10))
    assert (whole["n"], cut["n"], cut["details"]["coverage"]) == (18, 10, 1)
    assert whole["provenance"]["data_hash"] != cut["provenance"]["data_hash"]


def test_the_gate_and_the_board_know_that_lower_is_better():
    for name, noise in ("good", 0.1), ("bad", 5):
        run(model(name, [noise, noise + 0.1])[0], output_path=name)
    assert [change.verdict for change in compare("good", "bad").changes] == ["worse"]
    assert [change.verdict for change in compare("bad", "good").changes] == ["better"]
    rows = csv.DictReader(io.StringIO(cli("leaderboard", "good", "bad", "--format", "csv").stdout))
    assert [(row["rank"], row["model"]) for row in rows] == [("1", "npz:good.npz"), ("2", "npz:bad.npz")]


def concept_run(function, metrics=("mine",), traits=None, **options):
    """On three layers. AMI peaks at layer 0, whose vectors are the shortest."""
    layers = [norms(noise=noise) for noise in (0.1, 6, 3)]
    columns, texts, _ = layers[0]
    spec = npz("m.npz", texts, np.array([vectors for *_, vectors in layers]))
    data = Norms(columns["item"], columns["category"])
    task = Task(name="t", load=lambda _: data, metrics=metrics, main=[Main("mine", layer="peak")])
    metric = kit.Declared("mine", Concepts, function, traits=traits or Traits())
    return evaluate(spec, "t", plugins=[Plugin(tasks=[task], metrics=[metric])], resamples=2, **options)


def length(sample):
    return float(np.linalg.norm(sample.items.vectors, axis=1).mean())


@pytest.mark.parametrize(
    ("metrics", "traits", "layer"),
    [(["mine"], Traits(), 1), (["mine", "ami"], Traits(), 1), (["mine"], Traits(peak="ami"), 0)],
)
def test_a_metric_peaks_at_its_own_best_layer_unless_it_follows_another(metrics, traits, layer):
    results = concept_run(length, metrics, traits)
    main = one(results, main=True)
    assert (main["details"]["layer"], main["value"]) == (
        layer,
        one(results, metric="mine", layer=layer)["value"],
    )
    assert {record["metric"] for record in results} == set(metrics)


def test_a_plugins_details_never_collide_with_the_harnesss():
    details = {"held_out": 0.5, "coverage": 0.1, "flag": 3, "halves": "two", "drop": "x", "layer": [], "k": 2}
    results = concept_run(lambda sample: [Score(length(sample), details=details)], output_path="results")
    for record in one(results, layer=0), one(results, main=True):
        assert record["details"]["coverage"] == 1
        assert {
            name: record["details"].get(f"own_{name}", record["details"].get(name)) for name in details
        } == details
    assert "mine" in repr(results)
    assert cli("leaderboard", "results").exit_code == 0


def test_a_metrics_options_are_typed_and_reach_it():
    traits = Traits(options={"factor": 1.0}, settings=["factor"])
    results = concept_run(lambda sample: sample.options["factor"], traits=traits, task_args={"factor": "2.5"})
    main = one(results, main=True)
    assert (main["value"], main["provenance"]["settings"]) == (2.5, {"factor": 2.5})


class Suites:
    @hookimpl
    def align_eval_suites(self):
        domains = {"Words": {"starter_concepts": 1}, "Grammar": {"tenses": 1}}
        return [Suite(name="mine", domains=domains, weights={"Grammar": 3}, version=2)]


def test_a_suites_tasks_follow_the_protocol_and_no_task_can_join_it():
    joiner = replace(*analogies.align_eval_tasks(), name="joiner", group="mine")
    options = {"plugins": [analogies, Suites(), Plugin(tasks=[joiner])], "resamples": 0, "limit": 12}
    mains = {r["task"]: r for r in evaluate("random:", "mine", **options) if r["main"]}
    assert {task: r["protocol"] for task, r in mains.items()} == {
        "starter_concepts": "fair",
        "tenses": "fair",
        "joiner": "fair",
    }
    (suite,) = mains["tenses"]["provenance"]["suites"]
    assert (suite["version"], suite["weights"], suite["domains"]["Grammar"]) == (
        2,
        {"Words": 1, "Grammar": 3},
        {"tenses": 1},
    )
    assert mains["joiner"]["provenance"]["suites"] == []
    assert {r["protocol"] for r in evaluate("random:", "mine", protocol="paper", **options)} == {"paper"}


def test_the_kit_ranks_distances_as_scipy_does_and_reads_a_table():
    x = np.random.default_rng(0).normal(size=(20, 6))
    expected = rankdata(pdist(x - x.mean(axis=0), "correlation"))
    assert kit.ranked_distances(Representation(x)).tolist() == expected.tolist()
    path = table("t.csv", Word=[" dog", "cat"], age=["2,5", "3"])
    read = kit.Table(Request(path=path, options=kit.Table.options("word", "age")), ["word", "age"])
    assert (read.words("word"), read.numbers("age")) == (["dog", "cat"], [2.5, 3])


def test_debug_prints_the_traceback_of_a_failed_job():
    columns, texts, vectors = norms()
    arguments = [
        "--model",
        npz("m.npz", texts, vectors * np.inf),
        "--tasks",
        f"concepts:{table('n.csv', **columns)}",
    ]
    plain, debugged = cli(*arguments), cli(*arguments, "--debug")
    assert plain.exit_code == debugged.exit_code == 1
    assert "Traceback" not in plain.stderr and "Traceback" in debugged.stderr


def test_layers_come_in_order_and_the_last_has_a_name():
    spec, _ = model("m", [1, 1, 1, 1])
    assert [record["layer"] for record in run(spec, layers="last,2,0", resamples=0)] == [0, 2, 3]
    assert one(run("random:", layers="last", resamples=0), main=True)["status"] == "ok"
