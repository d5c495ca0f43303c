"""A failed copy or a failed rerun loses no result, and never lets the gate pass."""

import gzip
import subprocess
import sys

import numpy as np
import pytest
from running import Plugin, Spy, cli, norms, npz, read_folder, table

from align_eval import compare, evaluate
from align_eval.core import Main, Task, UsageError


@pytest.fixture
def tasks(tmp_path):
    return [f"concepts:{table(tmp_path / f'{n}.csv', **norms(n)[0])}" for n in (24, 28)]


def test_a_compressed_baseline_that_is_cut_short_is_refused(tasks, tmp_path):
    _, texts, vectors = norms(28, noise=0.3)
    noise = np.random.default_rng(1).normal(size=vectors.shape)
    for name, each in (("old", vectors), ("new", noise)):
        evaluate(npz(tmp_path / f"{name}.npz", texts, each), tasks, resamples=0, output_path=tmp_path / name)
    whole = gzip.compress(b"".join(file.read_bytes() for file in (tmp_path / "old").glob("*.jsonl")), 0)
    baseline = tmp_path / "baseline.jsonl.gz"
    baseline.write_bytes(whole)
    assert cli("compare", baseline, tmp_path / "new").exit_code == 1
    for length in (len(whole) // 3, len(whole) // 2, len(whole) - 4):
        baseline.write_bytes(whole[:length])
        refused = cli("compare", baseline, tmp_path / "new")
        assert refused.exit_code == 2
        assert "cut short" in refused.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the address space")
def test_a_line_of_a_gigabyte_is_refused_under_a_memory_limit(tmp_path):
    (path := tmp_path / "huge.jsonl.gz").write_bytes(gzip.compress(b"x" * 2**24, 1) * 64)
    limited = "import resource as r; r.setrlimit(r.RLIMIT_AS, (10**9, 10**9)); import align_eval.__main__"
    done = subprocess.run(
        [sys.executable, "-c", limited, "compare", path, path], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "which no record has" in done.stderr


def run(tasks, folder, spy=None, **options):
    plugins = [Plugin(backends=[spy or Spy()])]
    return evaluate(
        "spy:a", tasks, metrics="ami", resamples=0, plugins=plugins, output_path=folder, **options
    )


def scored(folder):
    return sorted((r for r in read_folder(folder) if r["status"] == "ok"), key=str)


@pytest.mark.parametrize("change", [{"dtype": "bfloat16"}, {"model_args": {"shift": 1.0}}])
def test_a_rerun_that_fails_moves_nothing_and_fails_the_gate(tasks, tmp_path, change):
    folder = tmp_path / "results"
    baseline, before = run(tasks, folder), scored(folder)
    assert run(tasks[:1], folder, Spy(lambda *_: 1 / 0), **change).failures
    assert scored(folder) == before
    assert not (folder / "replaced").exists()
    assert "error" in [change.verdict for change in compare(baseline, folder).changes]

    new = run(tasks, folder, **change)
    assert sorted(read_folder(folder), key=str) == sorted(scored(folder), key=str)
    assert {r["provenance"]["model"]["fingerprint"] for r in scored(folder)} == {
        new.records[0]["provenance"]["model"]["fingerprint"]
    }
    assert sum(len(file.read_text().splitlines()) for file in folder.glob("replaced/*")) == len(before)


def test_scores_of_earlier_weights_stay_until_their_task_is_rerun_and_the_gate_refuses_the_mixture(
    tasks, tmp_path, caplog
):
    folder = tmp_path / "results"
    baseline = run(tasks, folder)
    run(tasks[:1], folder, dtype="bfloat16")
    assert {record["task"] for record in read_folder(folder)} == set(tasks)
    assert f"other weights or settings, on {tasks[1]}" in caplog.text
    with pytest.raises(UsageError, match="NEW mixes several runs"):
        compare(baseline, folder)


def test_a_task_against_data_that_fails_to_load_is_not_recorded_as_against_a_panel():
    task = Task(name="mine", load=lambda _: 1 / 0, metrics=["ami"], main=[Main("ami")])
    (record,) = evaluate("random:", "mine", plugins=[Plugin(tasks=[task])])
    assert [record[name] for name in ("status", "against", "layer")] == ["error", "data", "peak"]


def test_among_peers_a_task_that_fails_to_load_is_recorded_against_each_peer():
    task = Task(name="mine", load=lambda _: 1 / 0, metrics=["rsa"], main=[Main("rsa")])
    results = evaluate(["random:", "bow:"], "mine", reference="peers", plugins=[Plugin(tasks=[task])])
    assert [(r["model"], r["reference"]) for r in results.failures] == [
        ("random:", "bow:"),
        ("bow:", "random:"),
    ]
