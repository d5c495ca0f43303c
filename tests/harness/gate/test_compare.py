import json
import math
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt
from scipy import stats

import align_eval
from align_eval import assert_no_regression, compare
from align_eval._cli import main
from align_eval.core import UsageError
from align_eval.registry import Registry

TEXTS = [f"text {i}" for i in range(60)]


@pytest.fixture(autouse=True)
def _task(_in_an_empty_folder):
    Path("pairs.csv").write_text("\n".join(["text,perturbed", *(f"{text},not {text}" for text in TEXTS)]))


def model(name, seed, noise=0.5, layers=None, lacking=0):
    """The same meanings through a noise of its own."""
    meanings = np.random.default_rng(99).normal(size=(len(TEXTS), 8))
    vectors = meanings + noise * np.random.default_rng(seed).normal(size=meanings.shape)
    vectors[:lacking] = 0
    vectors = np.tile(vectors, (layers, 2, 1) if layers else (2, 1))
    np.savez(f"{name}.npz", texts=[*TEXTS, *(f"not {text}" for text in TEXTS)], vectors=vectors)
    return f"npz:{name}.npz"


def run(models, **options):
    usual = {"tasks": "pairs:pairs.csv", "reference": model("ref", 0), "metrics": "rsa", "resamples": 8}
    return align_eval.evaluate(models, **usual | options)


def cli(*arguments):
    return CliRunner().invoke(main, ["compare", *arguments], catch_exceptions=False)


def verdicts(comparison):
    return [change.verdict for change in comparison.changes]


def main_score(results):
    [score] = [record for record in results if record["main"]]
    return score


def record(value=0.5, halves=(0.5, 0.5), provenance=(), **fields):
    """A main score, as a run would write it."""
    made = {"data_hash": "d" * 64, "task_version": 1, "task_options": {}, "seed": 0, "limit": None}
    return {
        "schema": 1,
        "protocol": "paper",
        "task": "t",
        "model": "m",
        "reference": "human",
        "metric": "ami",
        "params": {},
        "condition": None,
        "layer": "peak",
        "value": value,
        **dict.fromkeys(("ci_low", "ci_high", "chance")),
        "n": 100,
        "main": True,
        "status": "ok",
        "details": {"halves": list(halves)},
        "provenance": made | {"model": {"fingerprint": "f"}} | dict(provenance),
    } | fields


def folder(name, *records):
    Path(name).mkdir()
    Path(name, "scores.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in records))
    return name


# The rule


@pytest.mark.parametrize("count", [1, 5])
def test_the_interval_is_the_paired_one_corrected_for_the_number_of_scores(count):
    old = [record(0.5, [0.1, 0.9, 0.3, 0.7], task=f"t{i}") for i in range(count)]
    new = [record(0.4, [0.11, 0.88, 0.3, 0.74], task=f"t{i}") for i in range(count)]
    half_width = stats.t.isf(0.025 / count, 2) * math.sqrt((0.03**2 + 0.04**2) / 2 / 4)
    comparison = compare(old, [*new, record(task="added", provenance={"data_hash": "e"})])
    assert comparison.changes[0].interval == pytest.approx((-0.1 - half_width, -0.1 + half_width))
    assert comparison.changes[0].verdict == ("worse" if count == 1 else "inconclusive")


@pytest.mark.parametrize(
    ("value", "halves", "margin", "verdict"),
    [
        (0.496, (0.4, 0.4), 0.005, "ok"),
        (0.494, (0.4, 0.4), 0.005, "worse"),
        (0.494, (0.4, 0.4), 0.01, "ok"),
        (0.506, (0.4, 0.4), 0.005, "better"),
        (0.5, (0.5, 0.5), 0, "ok"),
    ],
)
def test_the_margin(value, halves, margin, verdict):
    assert verdicts(compare([record()], [record(value, halves)], margin=margin)) == [verdict]


def test_a_fall_within_noise_passes_and_is_pointed_out():
    comparison = compare([record()], [record(0.46, (0.36, 0.56))])
    assert comparison
    assert "not beyond noise" in str(comparison)


@pytest.mark.parametrize(("seed_values", "verdict"), [([0.5, 0.5, 0.44], "ok"), ([0.48] * 3, "worse")])
def test_one_unlucky_start_of_k_means_is_noise_though_no_half_shows_it(seed_values, verdict):
    old, new = (
        record(np.mean(values), details={"halves": [0.5, 0.5], "seed_values": values})
        for values in ([0.5] * 3, seed_values)
    )
    assert verdicts(compare([old], [new])) == [verdict]


@pytest.mark.parametrize("halves", [(), (None, 0.5)])
def test_without_an_estimate_of_noise_the_margin_decides(halves):
    [change] = compare([record()], [record(0.49, halves)]).changes
    assert (change.verdict, change.interval) == ("worse", None)
    assert "the margin alone decides" in change.note


def test_halves_of_other_seeds_are_not_paired():
    halves = [0.48, 0.52, 0.53, 0.47]
    [change] = compare([record(0.5, halves)], [record(0.45, halves, {"seed": 1})]).changes
    half_width = stats.t.isf(0.025, 2 + 2) * math.sqrt(2 * (0.04**2 + 0.06**2) / 2 / 4)
    assert change.interval == pytest.approx((-0.05 - half_width, -0.05 + half_width))
    assert "unpaired" in change.note


def test_without_halves_the_intervals_of_the_two_runs_give_that_of_the_difference():
    old, new = (
        record(value, (), {"resamples": 4}, ci_low=value - width, ci_high=value + width)
        for value, width in ((0.5, 0.03), (0.4, 0.04))
    )
    [change] = compare([old], [new]).changes
    deviations = np.array([0.03, 0.04]) / stats.t.isf(0.025, 4) * math.sqrt(5)
    welch = stats.ttest_ind_from_stats(change.interval[1] + 0.1, deviations[0], 5, 0, deviations[1], 5, False)
    assert welch.pvalue == pytest.approx(0.05)
    assert change.verdict == "worse"


def test_runs_with_other_resamples_pair_on_the_splits_that_both_have():
    [change] = compare(run(model("a", 1)), run("npz:a.npz", resamples=3)).changes
    assert change.interval == (0, 0)
    assert "the 3 splits" in change.note


# Which scores are compared


def test_one_model_is_paired_whatever_its_name_and_depth():
    old, new = run(model("a", 1, layers=3)), run(model("b", 1, noise=2, layers=5))
    [change] = compare(old, new).changes
    assert (change.verdict, change.old, change.new) == (
        "worse",
        *(main_score(r)["value"] for r in (old, new)),
    )
    assert "the layer was 1" in change.note


def test_several_models_are_paired_by_name():
    old = [record(0.5, model="a"), record(0.9, model="b"), record(model="c")]
    new = [record(0.9, model="b"), record(0.5, model="a"), record(model="d")]
    found = {change.record["model"]: change.verdict for change in compare(old, new).changes}
    assert found == {"a": "ok", "b": "ok", "c": "missing", "d": "new"}


def test_a_task_and_a_reference_are_known_by_their_contents_when_their_files_move():
    old = run(model("a", 1))
    shutil.copy("pairs.csv", "moved.csv")
    shutil.copy("ref.npz", "moved.npz")
    assert verdicts(compare(old, run("npz:a.npz", tasks="pairs:moved.csv", reference="npz:moved.npz"))) == [
        "ok"
    ]


@pytest.mark.parametrize("others", [1, 2])
def test_a_panel_member_is_compared_on_the_references_that_both_have(others):
    rest = [model(f"r{i}", 10 + i) for i in range(others)]
    base, tuned = model("base", 1), model("tuned", 1, noise=0.6)
    [change] = compare(run(base, reference=[base, *rest]), run(tuned, reference=[base, *rest])).changes
    [expected] = compare(run(base, reference=rest), run(tuned, reference=rest)).changes
    assert (change.old, change.new) == pytest.approx((expected.old, expected.new))
    assert change.interval == pytest.approx(expected.interval)
    assert change.note.endswith(", ".join(rest))


def test_so_is_a_member_of_the_default_panel_in_another_dtype(monkeypatch):
    members = [model(f"r{i}", 10 + i) for i in range(3)]
    monkeypatch.setattr(Registry, "panel", {spec: {} for spec in members})
    old = run(members[0], reference=None)
    for record in old:
        record["provenance"]["model"] = {"fingerprint": "as in bfloat16"}
    [change] = compare(old, run(model("tuned", 10, noise=0.6), reference=None)).changes
    assert change.note.endswith("npz:r1.npz, npz:r2.npz")


def test_among_peers_a_changed_model_is_gated_against_the_unchanged():
    peers = [model(name, seed) for seed, name in enumerate("abc", 1)]
    old = run(peers, reference="peers")
    model("a", 1, noise=2)
    changes = compare(old, run(peers, reference="peers")).changes
    found = {each.record["model"][4] + each.record["reference"][4]: each.verdict for each in changes}
    assert found == {"ab": "worse", "ac": "worse", "ba": "skipped", "ca": "skipped", "bc": "ok", "cb": "ok"}
    model("b", 7)
    with pytest.raises(UsageError, match=r"npz:a\.npz and npz:b\.npz both changed"):
        compare(old, run(peers, reference="peers"))


def test_other_coverage_and_options_are_pointed_out():
    assert "coverage was 100.0% and is 90.0%" in str(
        compare(run(model("a", 1)), run(model("b", 1, lacking=6)))
    )
    assert "options differ" in str(compare([record()], [record(provenance={"task_options": {"k": 1}})]))


# Scores without a value


def test_a_score_that_became_not_applicable_is_missing():
    old, new = run(model("a", 1)), run(model("b", 1, lacking=40))
    [change] = compare(old, new).changes
    assert (change.verdict, change.note) == ("missing", "only 33% of the items have vectors")
    with pytest.raises(UsageError, match="OLD has no main score"):
        compare(new, old)


def test_a_model_that_failed_is_missing_with_the_reason():
    np.savez("broken.npz", texts=TEXTS, vectors=np.full((60, 8), np.inf))
    [change] = compare(run(model("a", 1)), run("npz:broken.npz")).changes
    assert change.verdict == "missing"
    assert "NaN or infinity" in change.note


@pytest.mark.parametrize("where", [{"task": "added"}, {"metric": "nmi", "main": False}])
def test_an_error_fails_the_gate_even_where_the_old_run_had_no_score(where):
    error = record(None, status="error", reason="out of memory", **where)
    comparison = compare([record()], [record(), error])
    assert not comparison
    assert verdicts(comparison) == ["error", "ok"]
    assert compare([record(), error], [record()])


def test_a_flagged_score_is_not_gated_and_cannot_vouch_for_a_release():
    flagged, other = record(0.9, main=False, details={"flag": "rests on 2 pairs"}), record(metric="other")
    change = compare([record(), other], [flagged, other]).changes[0]
    assert (change.verdict, change.note) == ("missing", "rests on 2 pairs")
    assert verdicts(compare([flagged, other], [record(), other])) == ["ok", "new"]


# Runs that are not comparable


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"limit": 50}, r"other data: its hash is \w{8} in OLD and \w{8} \(--limit 50\) in NEW"),
        ({"reference": "bow:"}, r"other references: npz:ref.npz \(\w{8}\) in OLD, and bow:"),
        ({"reference": ["npz:ref.npz", "bow:"]}, "other references"),
        ({"tasks": "corpus:pairs.csv"}, "nothing to compare"),
    ],
)
def test_runs_that_measured_other_things_are_refused(options, why):
    with pytest.raises(UsageError, match=why):
        compare(run(model("a", 1)), run("npz:a.npz", **options))


def test_a_reference_that_changed_under_its_name_is_refused():
    old = run(model("a", 1), reference=[model("r", 2), "npz:ref.npz"])
    with pytest.raises(UsageError, match="other references"):
        compare(old, run("npz:a.npz", reference=[model("r", 3), "npz:ref.npz"]))


@pytest.mark.parametrize(
    ("records", "why"),
    [
        ([record(provenance={"task_version": 2})], "version is 1 in OLD and 2 in NEW"),
        ([record(), record(0.1)], "mixes several runs"),
        ([record(math.nan)], "has no value"),
        ([record() | {"provenance": {}}], "provenance"),
        ([record(schema=2)], "schema"),
        ([], "nothing to compare"),
    ],
)
def test_a_refusal_exits_with_2_and_says_why(records, why):
    result = cli(folder("old", record()), folder("new", *records))
    assert (result.exit_code, result.stdout) == (2, "")
    assert why in result.stderr


@pytest.mark.parametrize(
    "arguments", ["absent", "old --margin -1", "old --margin nan", "old --junit pairs.csv/report.xml"]
)
def test_bad_usage_exits_with_2(arguments):
    assert cli(folder("old", record()), *arguments.split()).exit_code == 2


# Reports


def test_the_command_and_the_assertion_need_only_result_files(cache):
    run(model("a", 1), output_path="old")
    run(model("b", 1, noise=2), output_path="new")
    shutil.rmtree(cache)
    for path in [*Path().glob("*.npz"), Path("pairs.csv")]:
        path.unlink()
    failed, passed = cli("old", "new"), cli("old", "new", "--margin", "1")
    assert (failed.exit_code, passed.exit_code) == (1, 0)
    assert "Failed at margin 0.005: 1 worse." in failed.stdout
    assert_no_regression(Path("new"), "old")
    with pytest.raises(AssertionError, match=r"worse +pairs:pairs\.csv"):
        assert_no_regression("old", "new")


def test_names_stay_text_in_markdown_and_xml():
    name = "<b>é</b> | *a* _b_ `c` [d](e) ~~f~~ &amp; \\ ]]> \x1b\n"
    shown = name.replace("\x1b\n", "\\x1b\\n")
    old = [record(task=task, provenance={"data_hash": task}) for task in ("same", "worse", "lost")]
    new = [old[0], old[1] | {"value": 0.1}, record(task="added")]
    new.append(record(None, task="broken", status="error", reason=name))
    folders = folder("old", *old), folder("new", *(each | {"model": name} for each in new))
    assert cli(*folders, "--markdown", "out/gate.md", "--junit", "out/gate.xml").exit_code == 1

    tokens = MarkdownIt("js-default", {"html": True}).parse(Path("out/gate.md").read_text("utf-8"))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for cell in cells for part in cell} == {"text"}
    assert ["".join(part.content for part in cell) for cell in cells].count(shown.strip()) == 6

    suite = ElementTree.parse("out/gate.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["5", "2", "1", "1"]
    outcomes = {case.get("classname"): case[0].tag for case in suite}
    assert outcomes == {
        "same": "system-out",
        "worse": "failure",
        "lost": "failure",
        "broken": "error",
        "added": "skipped",
    }
    assert all(case.get("name").startswith(shown) for case in suite)


def test_a_models_labels_are_marked_in_the_run_and_in_the_gate():
    run = align_eval.evaluate("bow:", "starter_concepts", metrics="typicality_rho", resamples=0)
    for table in (repr(run), repr(compare(run, run))):
        assert "model-labelled" in table
        assert " labels " in table
        assert "human" not in table
