"""Further layers and metrics, margins by task, directions, and baselines of the first release."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from running import Plugin, cli, corpus, norms, npz, sentences, table

from align_eval import assert_no_regression, compare, evaluate
from align_eval.core import Concepts, Traits, UsageError
from align_eval.kit import Declared

pytestmark = pytest.mark.slow

COLUMNS, WORDS, VECTORS = norms(noise=0.5)
NOISE = np.random.default_rng(1).normal(size=VECTORS.shape)
TASK = "concepts:words.csv"


def run(*layers, **options):
    table("words.csv", **COLUMNS)
    return evaluate(
        npz("m.npz", WORDS, np.stack(layers)), TASK, **{"metrics": "ami,ari", "resamples": 4} | options
    )


def failed(comparison):
    return {(each.record["metric"], each.record["layer"]) for each in comparison.checks if each.failed}


def test_further_layers_and_metrics_are_gated_when_asked_for():
    old, new = run(VECTORS, VECTORS, VECTORS), run(VECTORS, NOISE, VECTORS)
    assert compare(old, new)
    assert compare(old, new, layers=[0], metrics="ari")
    for layers in ("1", -2, "all", np.arange(3)):
        assert failed(compare(old, new, layers=layers)) == {("ami", 1)}
    comparison = compare(old, new, layers="1,last", metrics="ari,ami")
    assert failed(comparison) == {("ami", 1), ("ari", 1)}
    assert (len(comparison.changes), sum(each.kind == "score" for each in comparison.checks)) == (1, 5)
    with pytest.raises(AssertionError, match="ami at 1"):
        assert_no_regression(old, new, layers=[1])


def test_a_metric_that_was_asked_for_and_is_absent():
    both, one = run(VECTORS), run(VECTORS, metrics="ami")
    assert [each.verdict for each in compare(both, one, metrics="ari").checks if each.failed] == ["missing"]
    assert "OLD has no value for it" in str(passed := compare(one, both, metrics="ari"))
    assert passed


def test_the_last_layer_meets_the_last_at_any_depth():
    [check] = compare(
        run(VECTORS, VECTORS), run(VECTORS, VECTORS, VECTORS, NOISE), skip="health,coverage"
    ).checks
    assert (check.verdict, check.record["layer"], check.note) == ("worse", 3, "the layer was 1")


def test_two_models_last_layer_is_held_where_both_runs_scored_it():
    texts, random = sentences(60), np.random.default_rng(0)
    x = random.normal(size=(60, 8)) + 0.3 * random.normal(size=(4, 60, 8))
    panel = [npz(f"r{i}.npz", texts, x[i]) for i in range(2)]

    def scored(last, layers):
        model = npz("m.npz", texts, np.stack([x[2], x[3], last]))
        return evaluate(
            model, corpus("c.csv", texts), reference=panel, layers=layers, metrics="nw_rsa", resamples=4
        )

    old, noise = scored(x[3], "all"), random.normal(size=(60, 8))
    assert failed(compare(old, scored(noise, [-2, -1]))) == {("nw_rsa", 2)}
    assert "NEW did not score its last layer" in str(passed := compare(old, scored(noise, None)))
    assert passed


def test_a_task_has_its_own_margin_and_flags_override_the_config():
    run(VECTORS, output_path="old")
    run(NOISE, output_path="new")
    Path("gate.yaml").write_text(f"margin: 0.01\ntasks:\n  {TASK}: {{margin: 2}}\n")
    Path("shared.yaml").write_text("margin: 2\n")
    for flags, status in {
        f"--task-margin {TASK}=2": 0,
        "--config gate.yaml": 0,
        f"--config gate.yaml --task-margin {TASK}=0": 1,
        "--config gate.yaml --margin 0.02": 1,
        "--config shared.yaml": 0,
        "--config shared.yaml --margin 0.1": 1,
    }.items():
        assert cli("compare", "old", "new", *flags.split()).exit_code == status, flags


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"margins": {"concepts:word.csv": 1}}, "Did you mean concepts:words.csv"),
        ({"margins": {TASK: "wide"}}, "a number from 0 up"),
        ({"layers": "7"}, "for the layer 7"),
        ({"layers": "final"}, "A layer is"),
        ({"metrics": "rsa"}, "for the metric rsa"),
        ({"skip": "helth"}, "Did you mean health"),
        ({"config": "gate.yaml"}, "Did you mean margin"),
    ],
)
def test_an_option_that_would_gate_nothing_is_refused(options, hint):
    Path("gate.yaml").write_text("margn: 1")
    old = run(VECTORS, VECTORS, resamples=0)
    with pytest.raises(UsageError, match=hint):
        compare(old, old, **options)


@pytest.mark.parametrize(
    ("better", "verdicts"), [("lower", ["worse", "better"]), ("higher", ["better", "worse"])]
)
def test_a_metric_says_which_way_is_better(better, verdicts):
    def size(sample):
        return float(np.abs(sample.items.vectors).mean())

    plugins = [Plugin(metrics=[Declared("size", Concepts, size, (), Traits(better=better))])]
    small, large = (run(scale * VECTORS, metrics="size", plugins=plugins) for scale in (1, 2))
    assert [compare(*pair).checks[0].verdict for pair in ((small, large), (large, small))] == verdicts


def test_a_score_that_is_neither_is_never_gated():
    old, new = ([each | {"better": None} for each in run(x, resamples=0)] for x in (VECTORS, NOISE))
    comparison = compare(old, new)
    assert (comparison.passed, [change.verdict for change in comparison.changes]) == (True, ["skipped"])


def test_an_unchanged_model_is_never_inconclusive_under_another_seed():
    old = run(VECTORS + 3 * NOISE, resamples=1, metrics="ami").records
    new = [
        each | {"value": each["value"] - 0.1, "provenance": each["provenance"] | {"seed": 1}} for each in old
    ]
    assert compare(old, new)
    for each in new:
        each["provenance"]["model"] = {"fingerprint": "other weights"}
    assert [change.verdict for change in compare(old, new).changes] == ["inconclusive"]


# The flags that a refusal names


def test_a_refusal_names_the_flags_that_reproduce_the_baseline():
    command = [
        "--model",
        "bow:",
        "--reference",
        "random:",
        "--tasks",
        "starter_concepts,perturbation",
        "--resamples",
        0,
    ]
    command += ["--metrics", "typicality_rho,rsa"]
    flags = "--protocol paper --limit 30 --task-arg centre=items"
    cli(*command, *flags.split(), "--output-path", "old")
    cli(*command, "--limit", 24, "--protocol", "fair", "--output-path", "new")
    refused = cli("compare", "old", "new")
    named = shlex.split(refused.stderr.rpartition(" with ")[2])
    assert (refused.exit_code, sorted(named)) == (2, sorted(flags.split()))
    cli(*command, *named, "--output-path", "new")
    assert cli("compare", "old", "new").exit_code == 0


def test_a_released_baseline_gates_and_what_it_lacks_is_skipped_with_a_note(monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[2] / "released", "released"))
    command = [
        "--tasks",
        "starter_concepts",
        "--limit",
        24,
        "--resamples",
        2,
        "--metrics",
        "ami,typicality_rho",
    ]
    cli("--model", "npz:layers.npz", *command, "--output-path", "fair")
    assert cli("compare", "results/concepts", "fair").stderr.endswith("run NEW with --protocol paper\n")
    cli("--model", "npz:layers.npz", *command, "--protocol", "paper", "--output-path", "same")
    passed = cli("compare", "results/concepts", "same", "--explain")
    assert passed.exit_code == 0
    assert "Skipped the health check on starter_concepts: OLD does not record" in passed.stdout
    assert "ami at 1" in passed.stdout  # the last layer

    with np.load("layers.npz") as arrays:
        texts, vectors = arrays["texts"], arrays["vectors"]
    vectors[-1] = 1
    cli(
        "--model",
        npz("broken.npz", texts, vectors),
        *command,
        "--protocol",
        "paper",
        "--output-path",
        "worse",
    )
    assert cli("compare", "results/concepts", "worse").exit_code == 1
