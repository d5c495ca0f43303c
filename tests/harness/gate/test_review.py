"""A suite's overall and domain scores, a subset of a baseline, and a report that reads like a review."""

import gzip
import json
import math
import re
import shlex
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tiny
import torch
from markdown_it import MarkdownIt
from running import cli, read_folder
from scipy import stats
from transformers import AutoModelForCausalLM

from align_eval import compare, evaluate
from align_eval.core import UsageError

DOMAINS = {"Categories": ("a", "b", "c", "d"), "Words": ("e",)}
SPLITS = 16
PUBLISHED = Path(__file__).parents[3] / "leaderboard" / "results"


def run(curves=(), *, errors=0.0, weights="new", suite="mine", domains=DOMAINS, details=()):
    """A run on a suite. A task's curve gives its score at each layer, and `errors` the standard error of each."""
    entry = {
        "name": suite,
        "version": 1,
        "description": "",
        "protocol": "fair",
        "one_layer": True,
        "weights": {},
    }
    entry["domains"] = {domain: dict.fromkeys(tasks, 1) for domain, tasks in domains.items()}
    records = []
    for task in (task for tasks in domains.values() for task in tasks):
        curve = dict(curves).get(task, (0.3, 0.5, 0.4))
        provenance = {"data_hash": task, "task_options": {}, "seed": 0, "limit": None, "suites": [entry]}
        for layer, value in (*enumerate(curve), ("peak", max(curve))):
            records.append(
                {"schema": 1, "protocol": "fair", "task": task, "model": "m", "reference": "human"}
                | {"against": "data", "metric": "ami", "params": {}, "condition": None, "layer": layer}
                | {"depth": None if layer == "peak" else layer / (len(curve) - 1), "main": layer == "peak"}
                | {"value": value, "ci_low": None, "ci_high": None, "chance": 0.0, "n": 100, "status": "ok"}
                | {"better": "higher", "perfect": 1.0}
                | {"details": {"halves": [value - errors, value + errors] * SPLITS, **dict(details)}}
                | {"provenance": provenance | {"model": {"fingerprint": weights}}}
            )
    return records


def shifted(tasks, by):
    return {task: np.add((0.3, 0.5, 0.4), by).tolist() for task in tasks}


def folder(name, records):
    Path(name).mkdir()
    Path(name, "scores.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in records))
    return name


def verdicts(comparison):
    return {change.domain or change.layer: change.verdict for change in comparison.overall}


OLD = run(weights="old")


# The overall score


def test_falls_that_no_task_can_show_are_shown_by_the_overall_score():
    comparison = compare(OLD, run(shifted("abcde", -0.025), errors=0.01))
    assert {change.verdict for change in [*comparison.changes, *comparison.checks]} <= {"ok", "skipped"}
    assert not comparison

    variances = (0.01 * np.array([1 / 8] * 4 + [1 / 2])) ** 2
    freedom = variances.sum() ** 2 / (variances**2 / SPLITS).sum()
    noise = stats.t.isf(0.025 / 2, freedom) * math.sqrt(variances.sum())
    best = comparison.overall[0]
    assert (best.verdict, best.suite, best.layer) == ("worse", "mine", 1)
    assert (best.old, best.new, *best.interval) == pytest.approx((0.5, 0.475, -0.025 - noise, -0.025 + noise))
    assert (
        str(comparison)
        .splitlines()[1]
        .startswith("Overall score of mine at layer 1: worse, 0.5000 to 0.4750")
    )
    assert compare(OLD, run(shifted("abcde", -0.025), errors=0.01), skip="overall")


def test_the_last_layer_has_an_overall_score_of_its_own():
    new = run(shifted("abcde", (0, 0, -0.025)), errors=0.01)
    assert verdicts(compare(OLD, new)) == {1: "ok", "last": "worse", "Categories": "ok", "Words": "ok"}
    assert compare(OLD, new, skip="last-layer")


def test_a_domain_whose_scores_all_fall_is_not_better_because_one_check_rose():
    comparison = compare(OLD, run(shifted("abcd", (0, -0.02, 0.05)), errors=0.001))
    assert "better" in {check.verdict for check in comparison.checks}
    [domain] = [change for change in comparison.overall if change.domain == "Categories"]
    assert (domain.verdict, domain.difference) == ("worse", pytest.approx(-0.02))
    assert verdicts(comparison)["Words"] == "ok"


def test_noise_that_makes_another_layer_the_best_moves_no_domain():
    old, new = (
        run(dict.fromkeys("abcd", (0.6, 0.4, 0.1)) | {"e": (0.4, tie, 0.1)}) for tie in (0.599, 0.601)
    )
    comparison = compare(old, new)
    assert (comparison.overall[0].layer, comparison.overall[0].note) == (1, "the layer was 0")
    assert set(verdicts(comparison).values()) == {"ok"}


def test_a_task_whose_margin_is_wide_does_not_fail_the_gate_through_the_overall_score():
    new = run(shifted("e", -0.1))
    assert compare(OLD, new, margins={"e": 0.11})
    assert verdicts(compare(OLD, new, margins={"e": 0.09}))[1] == "worse"


def test_the_seeds_of_k_means_count_as_noise_in_the_overall_score():
    old, new = (
        run(shifted("abcde", by), details={"seed_values": [0.5, 0.5, 0.5 + 3 * by]}) for by in (0, -0.01)
    )
    best = compare(old, new).overall[0]
    noise = stats.norm.isf(0.025 / 2) * 0.01 * math.hypot(*[1 / 8] * 4, 1 / 2)
    assert (best.verdict, best.interval) == ("ok", pytest.approx((-0.01 - noise, -0.01 + noise)))


def test_an_overall_score_in_doubt_is_not_judged_and_says_why():
    [change] = compare(OLD, run(details={"degenerate": "only 2 vectors are distinct"})).overall
    assert (change.verdict, change.old) == ("skipped", None)
    assert change.note == "NEW has none, as its score on a is in doubt (only 2 vectors are distinct)"


@pytest.mark.parametrize("errors", [0.0, 0.01, 0.2])
def test_a_pass_says_how_large_a_fall_would_have_been_caught(errors):
    passed = compare(OLD, run(errors=errors))
    overall, task = passed.overall[0].detectable, passed.changes[0].detectable
    assert f"A fall of more than {overall:.4f} would have been caught." in str(passed).splitlines()[1]
    assert f"main score, a fall of more than {task:.4f} would" in str(passed)
    for factor, fails in ((0.99, False), (1.01, True)):
        assert (
            compare(OLD, run(shifted("abcde", -factor * overall), errors=errors)).overall[0].failed == fails
        )
        assert compare(OLD, run(shifted("abcde", -factor * task), errors=errors)).changes[0].failed == fails


# A subset of the baseline


def test_a_subset_is_gated_against_a_full_baseline():
    new = [record for record in run(shifted("e", -0.1)) if record["task"] in "abe"]
    old, new = folder("old", OLD), folder("new", new)
    whole, some = cli("compare", old, new), cli("compare", old, new, "--tasks", "a,b")
    assert (whole.exit_code, some.exit_code) == (1, 0)
    assert "name them with --tasks" in whole.stdout
    assert "Not gated: c, d, e." in some.stdout

    best = compare(old, new, tasks=["a", "b", "e"]).overall[0]
    assert (best.suite, best.verdict, best.new) == ("part of mine", "worse", pytest.approx(0.45))
    assert [change.verdict for change in compare(old, new, tasks="a,c").changes] == ["missing", "ok"]
    assert compare(old, new, tasks="a", margins={"c": 1})


def test_a_suite_names_its_tasks_and_gets_its_own_overall_score():
    small = {"domains": {"Few": ("x", "y")}, "suite": "small"}
    comparison = compare(OLD + run(weights="old", **small), run(**small), tasks="small")
    assert comparison
    assert ({change.suite for change in comparison.overall}, len(comparison.changes)) == ({"small"}, 2)


@pytest.mark.parametrize(
    ("tasks", "why"), [("a,nine", "Unknown task of OLD 'nine'"), ("mine", "OLD lacks e of the suite mine")]
)
def test_a_subset_that_the_baseline_lacks_is_refused(tasks, why):
    with pytest.raises(UsageError, match=why):
        compare([record for record in OLD if record["task"] != "e"], run(), tasks=tasks)


# Notes agree with their numbers


def test_a_fall_whose_interval_lies_below_zero_is_not_called_noise():
    error = 0.0145 / stats.t.isf(0.025, SPLITS)
    [change] = compare(OLD, run(shifted("a", -0.0165), errors=error), tasks="a").changes
    assert change.interval == pytest.approx((-0.031, -0.002))
    assert (change.verdict, change.note) == ("ok", "a real fall, but it may be within the margin")


def test_a_large_fall_of_ami_fails_however_its_seeds_disagree():
    old = run(details={"seed_values": [0.5, 0.5, 0.5]})
    new = run(shifted("a", -0.135), details={"seed_values": [0.5, 0.365, 0.23]})
    assert compare(old, new, tasks="a").changes[0].verdict == "inconclusive"


def test_the_manual_gives_the_limits_that_the_code_has():
    manual = (Path(__file__).parents[3] / "docs" / "regression-tests.md").read_text("utf-8")
    margin = float(re.search(r"margin is ([\d.]+) unless", manual)[1])
    large = float(re.search(r"more than the margin plus ([\d.]+),", manual)[1])
    assert [compare(OLD, run(errors=errors)).changes[0].detectable for errors in (0, 1)] == pytest.approx(
        [margin, margin + large]
    )


@pytest.mark.slow
def test_a_ruined_output_head_is_said_to_be_unseen():
    model = tiny.model("gpt_neox", auto=AutoModelForCausalLM, tie_word_embeddings=False)

    def scored(name):
        model.save_pretrained(name)
        tiny.tokenizer("gpt_neox").save_pretrained(name)
        return evaluate(f"hf:./{name}", "starter_concepts", metrics="typicality_rho", limit=48, resamples=0)

    old = scored("old")
    torch.nn.init.normal_(model.get_output_embeddings().weight)
    report = str(compare(old, scored("head")))
    assert "The weights of hf:./head changed, but no vector did" in report
    assert "Output heads are not read" in report
    torch.nn.init.normal_(model.gpt_neox.layers[-1].mlp.dense_4h_to_h.weight)
    assert "no vector did" not in str(compare(old, scored("block")))
    assert "The weights of hf:./old are the same in both runs" in str(compare(old, old))


# What is posted, and what is committed


def published(model):
    """A real model's records on the tasks that have no reference model."""
    [file] = PUBLISHED.glob(f"{model}__*")
    return [each for each in read_folder(file) if each["against"] == "data" and each["protocol"] == "fair"]


def test_a_pass_on_human_fits_a_pull_request():
    old = published("hf-all-MiniLM-L6-v2")
    new = [each | {"value": each["value"] - 0.001} if each["value"] else each for each in old]
    result = cli("compare", folder("old", old), folder("new", new), "--explain", "--markdown", "gate.md")
    assert result.exit_code == 0
    text = Path("gate.md").read_text("utf-8")
    in_view = [line for line in text.partition("<details>")[0].splitlines() if line]
    assert in_view[0] == "### The gate passed"
    assert re.match(r"Overall score of human.*: ok, .* would have been caught\.$", in_view[1])
    assert len(in_view) <= 8
    assert text.endswith("</details>\n")
    assert len(text) < 65_536 / 2  # GitHub's limit on a comment


def test_failures_are_in_view_and_a_suites_names_stay_text():
    name = "</details> <b>x</b> | *a* [d](e)"
    named = {"suite": name, "domains": {name: "abcd", "Words": "e"}}
    old, new = folder("old", run(**named)), folder("new", run(shifted("abcde", -0.1), **named))
    assert cli("compare", old, new, "--markdown", "gate.md", "--junit", "gate.xml").exit_code == 1
    text = Path("gate.md").read_text("utf-8")
    assert text.startswith("### The gate failed on 14 checks\n")
    assert [part.count("\n| worse") for part in text.split("<details>")] == [10, 4]
    tokens = MarkdownIt("js-default", {"html": True}).parse(text)
    assert {part.type for token in tokens for part in token.children or ()} == {"text"}
    assert sum(token.type == "html_block" for token in tokens) == 2
    assert ElementTree.parse("gate.xml").find("testsuite/testcase").get("classname") == "Overall"


def test_the_baseline_of_human_that_the_manual_commits_is_under_a_megabyte():
    manual = (Path(__file__).parents[3] / "docs" / "regression-tests.md").read_text("utf-8")
    [command] = re.findall(r"align-eval .*--output-path baseline.*\n.*", manual)
    assert "--log-samples" not in command
    assert "gzip baseline/*.jsonl" in command

    records = published("hf-all-MiniLM-L6-v2")
    Path("baseline").mkdir()
    for record in records:
        with Path("baseline", f"{record['task']}.jsonl").open("a") as file:
            print(json.dumps(record), file=file)
    for file in list(Path("baseline").iterdir()):
        file.with_suffix(".jsonl.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    assert sum(file.stat().st_size for file in Path("baseline").iterdir()) < 1e6
    assert compare("baseline", records).overall[0].suite == "human"


PLUGIN = """
import dataclasses
import align_eval
from align_eval.tasks import _starter

VERSION = 1

@align_eval.hookimpl
def align_eval_tasks():
    return [dataclasses.replace(_starter.CONCEPTS, name="mine", version=VERSION, metrics=["typicality_rho"])]
"""


def test_the_advice_for_a_plugins_task_whose_version_rose_works(tmp_path, monkeypatch, request):
    Path("versioned.py").write_text(PLUGIN)
    Path("versioned-1.dist-info").mkdir()
    Path("versioned-1.dist-info/METADATA").write_text("Name: versioned\nVersion: 1\n")
    Path("versioned-1.dist-info/entry_points.txt").write_text("[align_eval]\nversioned = versioned\n")
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("versioned", None))

    command = ["--model", "random:", "--tasks", "mine", "--resamples", 0, "--output-path"]
    cli(*command, "old")
    sys.modules["versioned"].VERSION = 2
    cli(*command, "new")
    refused = cli("compare", "old", "new")
    assert refused.exit_code == 2
    assert cli(*shlex.split(refused.stderr.splitlines()[-1])[1:]).exit_code == 0
    assert cli("compare", "new-baseline", "new").exit_code == 0
