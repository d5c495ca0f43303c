"""A result folder tells the truth, whatever was run into it and whatever users have made of it."""

import errno
import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from running import Plugin, Spy, cli, corpus, norms, npz, one, read_folder, sentences, table

from align_eval import compare, evaluate
from align_eval.core import UsageError
from align_eval.registry import Registry

TEXTS = sentences(30)
COLUMNS, WORDS, VECTORS = norms()


def model(name, seed, layers=(), texts=TEXTS):
    return npz(f"{name}.npz", texts, np.random.default_rng(seed).normal(size=(*layers, len(texts), 8)))


def run(spec="npz:m.npz", task=None, **options):
    usual = {"reference": model("r", 0), "resamples": 0, "output_path": "out"}
    return evaluate(spec, task or corpus("c.csv", TEXTS), **usual | options)


def mains(folder="out"):
    return [record for record in read_folder(folder) if record["main"]]


def samples():
    return [entry for path in Path("out/samples").iterdir() for entry in json.loads(path.read_text())]


def concepts():
    return f"concepts:{table('words.csv', **COLUMNS)}"


# Runs into one folder


def test_new_weights_at_the_same_path_leave_no_record_of_the_old(caplog):
    first = run(model("m", 1, [5]), log_samples=True)
    second = run(model("m", 2, [3]))
    assert read_folder("out") == second.records
    assert not samples()
    assert "its weights or their settings have changed" in caplog.text
    aside = [line for path in Path("out/replaced").iterdir() for line in path.read_text().splitlines()]
    assert len(aside) == len(first.records)


def test_a_reference_with_new_weights_leaves_no_score_against_the_old():
    run(model("m", 1), reference=[model("a", 2), model("b", 3)], metrics="nw_rsa,cka")
    run(reference=["npz:a.npz", model("b", 4)], metrics="nw_rsa")
    assert {row["reference"] for row in read_folder("out") if row["metric"] == "cka"} == {"npz:a.npz"}
    assert len(mains()) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "other", [{"limit": 20}, {"reference": ["npz:a.npz", "bow:"]}, {"reference": "npz:a.npz"}]
)
def test_a_run_that_measured_something_else_is_kept_beside_the_first(other, caplog):
    panel = {"reference": [model("a", 2), model("b", 3)]}
    first = run(model("m", 1), **panel)
    second = run(**panel | other)
    assert "Kept an earlier run" in caplog.text
    for _ in range(2):  # and each then finds its own file again
        assert sorted(map(json.dumps, read_folder("out"))) == sorted(map(json.dumps, [*first, *second]))
        run(**panel | other)
        run(**panel)
    assert sorted(change.verdict for change in compare(first, "out").changes) == ["new", "ok"]


def test_scores_on_a_file_that_was_edited_or_under_another_seed_are_replaced_aloud(caplog):
    run(model("m", 1), metrics="nw_rsa,cka")
    edited = run(task=corpus("c.csv", TEXTS[:25]), metrics="nw_rsa")
    assert read_folder("out") == edited.records
    assert "they came from other data" in caplog.text
    run(task="corpus:c.csv", metrics="nw_rsa", seed=1)
    assert "--seed was 0" in caplog.text


def test_a_renamed_group_has_its_new_name():
    model("m", 1)
    for name in ("before", "after"):
        run(task=f"groups:{table('g.csv', group=[name] * 15 + ['other'] * 15, text=TEXTS)}", log_samples=True)
    assert {entry["group"] for entry in samples()} == {"after", "other"}


def test_per_item_results_of_other_metrics_are_kept():
    for metric in ("ami", "typicality_rho"):
        run(npz("m.npz", WORDS, VECTORS), concepts(), metrics=metric, log_samples=True)
    assert {entry["metric"] for entry in samples()} == {"ami", "typicality_rho"}


def test_a_reference_that_was_saved_again_is_the_same_reference():
    model("m", 1)
    old = run()
    with np.load("r.npz") as arrays:
        again = {name: arrays[name] for name in ("vectors", "texts")}
    np.savez_compressed("r.npz", **again)
    new = evaluate("npz:m.npz", "corpus:c.csv", reference="npz:r.npz", resamples=0, output_path="out")
    assert [change.verdict for change in compare(old, new).changes] == ["ok"]
    assert len(mains()) == 1
    assert not Path("out/replaced").exists()


# What users make of a folder


def test_compressed_files_are_read_and_added_to():
    first = run(model("m", 1), metrics="nw_rsa")
    (path,) = Path("out").iterdir()
    Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert len(compare("out", first).changes) == 1  # with both forms there
    path.unlink()
    second = run(metrics="cka")
    assert [each.name for each in Path("out").iterdir()] == [f"{path.name}.gz"]
    assert read_folder("out") == [*first, *second]


def test_links_are_followed_once_and_a_broken_one_is_refused():
    results = run(model("m", 1), output_path="out/run")
    Path("out/latest").symlink_to("run")
    Path("out/run/up").symlink_to("..")
    Path("out/run/._scores.jsonl").write_bytes(b"\x00\x05\x16\x07")
    assert read_folder("out") == results.records
    Path("out/gone").symlink_to("nowhere")
    with pytest.raises(UsageError, match="gone is a broken link"):
        read_folder("out")


@pytest.mark.parametrize("end", [-50, 0])
def test_a_truncated_result_file_is_refused_before_any_encoding(cache, end):
    options = {"tasks": corpus("c.csv", TEXTS), "reference": "bow:", "resamples": 0, "output_path": "out"}
    evaluate("spy:a", plugins=[Plugin(backends=[Spy()])], **options)
    (path,) = Path("out").iterdir()
    path.write_text(path.read_text()[:end])
    shutil.rmtree(cache)
    with pytest.raises(UsageError, match=path.name):
        evaluate("spy:a", plugins=[Plugin(backends=[spy := Spy()])], **options)
    assert not spy.asked


def test_a_full_disk_is_named_and_finished_work_is_kept(monkeypatch):
    def fsync(descriptor):
        if any(Path("out").glob("*.partial")) and any(Path("out").glob("*.jsonl")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    tasks = f"{corpus('c.csv', TEXTS)},{corpus('d.csv', TEXTS[:20])}"
    result = cli(
        "--model",
        model("m", 1),
        "--reference",
        "bow:",
        "--tasks",
        tasks,
        "--resamples",
        0,
        "--output-path",
        "out",
    )
    assert result.exit_code == 1
    assert f"Cannot write {Path('out', 'npz-m-npz__corpus-d-csv')}" in result.stderr
    assert [record["task"] for record in mains()] == ["corpus:c.csv"]


# Scores


def test_a_metric_that_raises_on_a_half_is_reported_and_not_cached(monkeypatch, caplog):
    metric = type(Registry().find_metric("nw_rsa"))
    real = metric.score

    def score(self, pair):
        if len(pair.a.vectors) < len(TEXTS):
            raise MemoryError("no room")
        return real(self, pair)

    with monkeypatch.context() as patch:
        patch.setattr(metric, "score", score)
        failed = one(run(model("m", 1), metrics="nw_rsa", resamples=2), main=True)
    assert "MemoryError: no room" in caplog.text
    assert (failed["ci_low"], failed["details"]["failed_draw"]) == (None, "MemoryError: no room")
    assert one(run(metrics="nw_rsa", resamples=2), main=True)["ci_low"] is not None


def test_models_of_different_depth_that_are_each_others_reference():
    texts = [*TEXTS, *sentences(30, "other")]
    task = f"pairs:{table('p.csv', text=texts[:30], perturbed=texts[30:])}"
    a, b = model("a", 1, [3], texts), model("b", 2, [7], texts)

    def values(models, reference):
        results = evaluate(models, task, reference=reference, layers=[1], metrics="rsa", resamples=0)
        assert not results.failures
        return [record["value"] for record in results]

    assert values([a, b], [a, b]) == pytest.approx(values(a, b) + values(b, a))


def test_three_distinct_vectors_for_six_clusters_are_flagged():
    columns, words, vectors = norms(k=6)
    task, few = f"concepts:{table('six.csv', **columns)}", vectors[np.arange(66) % 3]
    ami = one(run(npz("m.npz", words, few), task), metric="ami", layer="peak")
    assert (ami["details"].get("flag"), ami["main"]) == ("only 3 distinct vectors for 6 clusters", False)
    assert one(run(npz("m.npz", words, np.stack([few, vectors])), task), metric="ami", layer="peak")["main"]


def test_an_item_with_a_zero_vector_is_named():
    spec = npz("m.npz", WORDS, VECTORS * (np.arange(64) != 7)[:, None])
    assert (
        "Without a vector: 1\n    'word007'" in cli("inspect", "--model", spec, "--tasks", concepts()).stdout
    )
    run(spec, concepts(), log_samples=True)
    assert [entry["item"] for entry in samples() if "dropped" in entry] == ["word007"]


def test_so_is_one_that_the_reference_lacks():
    run(model("m", 1), reference=model("short", 2, texts=TEXTS[1:]), log_samples=True)
    [entry] = [entry for entry in samples() if "dropped" in entry]
    assert (entry["item"], entry["dropped"]) == (TEXTS[0], "npz:short.npz has no vector for it")


def test_layers_may_be_an_array():
    assert {row["layer"] for row in run(model("m", 1, [3]), layers=np.arange(2))} == {0, 1}


# Config files


def configured(text, *flags):
    Path("run.yaml").write_text(f"{text}\nresamples: 0\n")
    return cli("--config", "run.yaml", *flags)


def test_a_tilde_is_the_home_folder(monkeypatch, tmp_path):
    (home := tmp_path / "home [1]").mkdir()
    monkeypatch.setenv("HOME", str(home))
    model(home / "m", 1)
    corpus(home / "c.csv", TEXTS)
    result = configured(
        "models: [{glob: 'npz:~/m*'}]\nreference: ['bow:']\ntasks: ['corpus:~/c.csv']\noutput_path: ~/out"
    )
    assert result.exit_code == 0
    assert [(record["model"], record["task"]) for record in mains(home / "out")] == [
        ("npz:~/m.npz", "corpus:~/c.csv")
    ]
    assert not Path("~").exists()


@pytest.mark.parametrize("name", ["", "''", "' '"])
def test_an_empty_display_name_is_refused(name):
    result = configured(
        f"models:\n  - spec: 'bow:'\n    name: {name}\ntasks: {concepts()}\nmetrics: typicality_rho"
    )
    assert (result.exit_code, "The name of bow: is empty" in result.stderr) == (2, True)


def test_a_merge_key_merges():
    models = "models:\n  - &first {spec: 'random:', name: one}\n  - {<<: *first, name: two}"
    assert configured(f"{models}\ntasks: {concepts()}\nmetrics: typicality_rho").exit_code == 0
    assert {(row["model"], row["provenance"]["model"]["spec"]) for row in mains("results")} == {
        ("one", "random:"),
        ("two", "random:"),
    }


def test_a_flag_wins_over_a_tasks_option_in_the_config():
    def rho(*flags):
        task = f"tasks: [{{spec: '{concepts()}', options: {{typical: lower}}}}]"
        configured(f"models: ['{npz('m.npz', WORDS, VECTORS)}']\n{task}\nmetrics: typicality_rho", *flags)
        value = mains("results")[0]["value"]
        shutil.rmtree("results")
        return value

    assert rho("--task-arg", "typical=higher") == pytest.approx(-rho())
    assert rho() < 0


# Reports


@pytest.mark.parametrize("name", ["@team", "(@org/team) #12 :tada:", "a`@b`"])
def test_a_name_in_markdown_is_never_a_mention(name):
    run({"spec": model("m", 1), "name": name})
    assert cli("compare", "out", "out", "--markdown", "gate.md").exit_code == 0
    tokens = MarkdownIt("js-default").parse(Path("gate.md").read_text("utf-8"))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert not any(
        mark in part.content for cell in cells for part in cell if part.type == "text" for mark in "@#"
    )
    assert name in ["".join(part.content for part in cell) for cell in cells]


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["compare out out --markdown gate.md --junit gate.xml", "--config run.yaml", "leaderboard out"]
)
def test_standard_output_in_cp1252(command):
    run({"spec": model("m", 1), "name": "β=0.1"})
    config = {
        "models": [{"spec": "npz:m.npz", "name": "β=0.1"}],
        "tasks": "corpus:c.csv",
        "reference": "npz:r.npz",
    }
    Path("run.yaml").write_text(json.dumps(config | {"resamples": 0}))
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(
        [sys.executable, "-m", "align_eval", *command.split()], env=environment, capture_output=True
    )
    assert (done.returncode, rb"\u03b2=0.1" in done.stdout) == (0, True)
    assert all(
        "β=0.1" in Path(word).read_text("utf-8") for word in command.split() if word.startswith("gate.")
    )
