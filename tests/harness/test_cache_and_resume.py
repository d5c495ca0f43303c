"""What is recomputed, and what survives damage, failures and kills."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny
from running import Plugin, Spy, cli, corpus, key, norms, npz, one, read_folder, scores, sentences, table

from align_eval import evaluate
from align_eval.harness._cache import VectorCache
from align_eval.harness._score.job import ScoreJob
from align_eval.model_backends._hf import loading

TEXTS = sentences(40)
COLUMNS, WORDS, VECTORS = norms(24)


class Runner:
    """Runs `spy:a` on a concept and a sentence task, and returns what had to be encoded."""

    def __init__(self, spy=None):
        self.spy = spy or Spy()

    def __call__(self, texts=TEXTS, name="c.csv", models=("spy:a",), **options):
        self.spy.asked.clear()
        tasks = [f"concepts:{table('n.csv', **COLUMNS)}", corpus(name, texts)]
        options = {
            "reference": "bow:",
            "resamples": 0,
            "output_path": "out",
            "metrics": "ami,rsa,nw_rsa",
        } | options
        self.results = evaluate(list(models), tasks, plugins=[Plugin(backends=[self.spy])], **options)
        return list(self.spy.asked)


def test_only_what_changed_is_encoded_again():
    run = Runner()
    everything = run()
    assert len(everything) == len(set(everything)) == 28 * 4 + 40
    assert run() == run(batch_size=3, metrics="ami") == run(name="renamed.csv") == []
    assert [stimulus.text for _, stimulus, _ in run([*TEXTS[1:], "A new one."])] == ["A new one."]
    for option in ({"template": "A {word}"}, {"pooling": "last"}):
        assert len(run(task_args=option)) == 28 * 3  # neither the static layer nor the sentences
    assert len(run(dtype="bfloat16")) == len(run(model_args={"shift": "1"})) == len(everything)


def test_an_unchanged_rerun_loads_no_weights_scores_nothing_and_gives_the_same_numbers(monkeypatch):
    arguments = ["--model", f"hf:{tiny.save(Path('m'), 'gpt2')}", "--reference", "bow:", "--tasks", "starter"]
    arguments += ["--limit", 40, "--resamples", 2]
    first = cli(*arguments)
    before = scores("results")
    monkeypatch.delattr(loading, "pretrained")
    with monkeypatch.context() as patch:
        patch.delattr(ScoreJob, "run")
        assert (cli(*arguments).stdout, scores("results")) == (first.stdout, before)
    for entry in (Path(os.environ["ALIGN_EVAL_CACHE_DIR"]) / "scores").iterdir():
        entry.unlink()
    assert (cli(*arguments).stdout, scores("results"), first.exit_code) == (first.stdout, before, 0)


def test_new_vectors_under_an_old_name_give_new_scores():
    task = f"concepts:{table('n.csv', **COLUMNS)}"
    found = [
        one(evaluate([npz("m.npz", WORDS, vectors)], [task], resamples=0), metric="ami", main=True)["value"]
        for vectors in (VECTORS, VECTORS[::-1] ** 2)
    ]
    assert found[0] > found[1]


def flip_a_byte(content):
    middle = len(content) * 2 // 3
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda content: content[:-40], lambda content: b"", flip_a_byte])
def test_damaged_cache_entries_are_computed_again(cache, damage):
    run = Runner()
    everything, before = run(), scores("out")
    for path in [*cache.rglob("*.npz"), *cache.rglob("*.json")]:
        path.write_bytes(damage(path.read_bytes()))
    assert (run(), scores("out")) == (everything, before)


def test_among_many_shards_only_those_that_are_needed_are_opened(tmp_path, monkeypatch):
    rng, opened, load = np.random.default_rng(0), [], np.load
    keys, vectors = [rng.bytes(16) for _ in range(82)], rng.normal(size=(82, 3)).astype(np.float32)
    cache = VectorCache(tmp_path)
    for at in range(0, 80, 2):
        cache.store(0, keys[at : at + 2], vectors[at : at + 2])
    assert cache.lacking(0, keys) == set(keys[80:])
    cache.store(0, keys[80:], vectors[80:])
    assert (cache.load(0, keys[::-1] * 2) == np.vstack([vectors[::-1]] * 2)).all()

    monkeypatch.setattr(
        np, "load", lambda file, **options: opened.append(Path(file.name)) or load(file, **options)
    )
    with monkeypatch.context() as patch:
        patch.setattr(Path, "glob", lambda *_: pytest.fail("The folder was listed."))
        assert not cache.lacking(0, keys[-1:])
        opened.clear()
        assert (cache.load(0, keys[-1:]) == vectors[-1:]).all()
    (shard,), index = opened, tmp_path / "0" / "index"
    shard.unlink()
    assert cache.lacking(0, keys) == set(keys[80:])
    cache.store(0, keys[81:], vectors[81:])
    assert (cache.load(0, keys[81:]) == vectors[81:]).all()
    for content in (flip_a_byte(index.read_bytes()), b""):
        index.write_bytes(content)
        os.utime(index, (0, 0))
        assert cache.lacking(0, keys) == {keys[80]}
        assert index.read_bytes() != content


class Explosive:
    def __reduce__(self):
        return Path("unpickled").touch, ()


def test_no_pickle_is_loaded_from_a_users_file_or_the_cache(cache):
    run = Runner()
    run()
    for path in [*cache.rglob("*.npz"), "m.npz"]:
        np.savez(path, **dict.fromkeys(("keys", "texts", "vectors"), np.array([Explosive()])))
    assert run()
    result = cli("--model", "npz:m.npz", "--tasks", "starter_concepts")
    assert (result.exit_code, "dtype=str" in result.stderr, Path("unpickled").exists()) == (2, True, False)


def test_a_vector_that_overflows_is_named_and_not_cached():
    overflow = Runner(Spy(lambda _, stimulus, vector: vector * (np.inf if stimulus.text == TEXTS[7] else 1)))
    overflow(dtype="float16")
    (failure,) = overflow.results.failures
    assert all(part in failure["reason"] for part in ("spy:a", "layer 1", TEXTS[7], "bfloat16"))
    assert {stimulus.text for _, stimulus, _ in Runner()(dtype="float16")} == set(TEXTS)


def test_a_broken_model_does_not_stop_the_next_and_a_twin_is_warned_of(monkeypatch):
    closed = []
    monkeypatch.setattr(
        "align_eval.model_backends._hf.transformer.Transformer.close", lambda self: closed.append(self)
    )
    specs = [
        f"hf:{tiny.save(Path(name), seed=seed)}" for name, seed in (("a", 0), ("b", 1), ("c", 2), ("d", 0))
    ]
    weights = Path("b/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-999])
    models = [part for spec in specs for part in ("--model", spec)]
    result = cli(*models, "--tasks", "starter_concepts", "--metrics", "ami", "--resamples", 0)
    assert result.exit_code == 1
    assert "Failed:\n  hf:b on starter_concepts" in result.stderr
    assert "hf:a and hf:d have identical weights" in result.stderr
    peaks = {row["model"]: row["status"] for row in read_folder("results") if row["layer"] == "peak"}
    assert peaks == dict(zip(specs, ["ok", "error", "ok", "ok"], strict=True))
    assert len({id(model) for model in closed}) >= 2


def test_a_task_whose_data_is_damaged_does_not_stop_the_next(monkeypatch):
    Path("mirror/human_concepts").mkdir(parents=True)
    Path("mirror/human_concepts/human_concepts.csv").write_text("not the file")
    monkeypatch.setenv("ALIGN_EVAL_DATA_DIR", "mirror")
    result = cli("--model", "random:", "--tasks", "rosch73,starter_concepts", "--resamples", 0)
    assert (result.exit_code, "checksum" in result.stderr) == (1, True)
    statuses = {(row["task"], row["status"]) for row in read_folder("results") if row["main"]}
    assert statuses == {("rosch73", "error"), ("starter_concepts", "ok")}


def test_a_rerun_replaces_its_own_lines_and_keeps_the_rest():
    run = Runner()
    run()
    first = {key(record) for record in read_folder("out")}
    run(metrics="rsa,ari", resamples=2)
    run(protocol="paper", metrics="rsa")
    records = read_folder("out")
    assert first < {key(record) for record in records}
    assert len({key(record) for record in records}) == len(records)
    assert one(records, metric="rsa", protocol="fair")["ci_low"] is not None


def test_a_failure_is_recorded_beside_an_earlier_score_if_the_model_has_changed(monkeypatch):
    def sentence_status():
        return sorted(r["status"] for r in read_folder("out") if r["reference"] == "bow:" and r["main"])

    Runner()()
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", "empty cache")
    failing = Runner(Spy(lambda *_: 1 / 0))
    failing()
    assert (sentence_status(), len(failing.results.failures)) == (["ok"], 2)
    failing(model_args={"shift": 1})
    assert sentence_status() == ["error", "ok"]
    Runner()(model_args={"shift": 1})
    assert {record["status"] for record in read_folder("out")} == {"ok"}


def test_results_hold_no_secret_and_no_home_folder(monkeypatch):
    def leak(*_):
        raise RuntimeError(f"{Path.home()}/weights refused hf_{'x' * 30}")

    Runner(Spy(leak))(model_args={"api_key": "sesame"})
    written = "".join(path.read_text() for path in Path("out").iterdir())
    assert "~/weights refused" in written
    assert not any(secret in written for secret in ("sesame", "hf_xx", f"{Path.home()}/"))


SWEEP = ["--model", "bow:", "--model", "random:", "--reference", "peers", "--resamples", "2", "--limit", "30"]
SWEEP += ["--tasks", "starter", "--metrics", "typicality_rho,rsa", "--layers", "static"]


@pytest.mark.slow
@pytest.mark.parametrize("written", [1, 4, 9])
def test_a_full_disk_is_reported_and_the_same_command_resumes(monkeypatch, written):
    assert cli(*SWEEP, "--output-path", "unbroken").exit_code == 0
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", "second cache")
    room = iter(range(written))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        result = cli(*SWEEP)
    assert (result.exit_code, "No space left" in result.stderr) == (1, True)
    assert (cli(*SWEEP).exit_code, scores("results")) == (0, scores("unbroken"))


DIES = """
import itertools, os, signal, sys
from align_eval._cli import main

writes = itertools.count(1)

def fsync(descriptor):
    if next(writes) == int(sys.argv[1]):
        os.ftruncate(descriptor, 20)
        os.kill(os.getpid(), getattr(signal, sys.argv[2]))

signal.signal(signal.SIGINT, signal.default_int_handler)
os.fsync = fsync
main(sys.argv[3:])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "signal"),
    [(2, "SIGKILL"), (6, "SIGKILL"), (7, "SIGKILL"), (10, "SIGKILL"), (13, "SIGKILL"), (8, "SIGINT")],
)
def test_a_run_killed_in_the_middle_of_a_write_resumes_to_the_same_scores(monkeypatch, write, signal):
    """The writes are, in turn, vectors (2, 6), kept scores (7) and result files (8, 10, 13)."""
    unbroken = cli(*SWEEP, "--output-path", "unbroken")
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", "second cache")
    killed = subprocess.run(
        [sys.executable, "-c", DIES, str(write), signal, *SWEEP], capture_output=True, text=True
    )
    assert killed.returncode == {"SIGKILL": -9, "SIGINT": 1}[signal]
    assert "Traceback" not in killed.stderr
    resumed = cli(*SWEEP)
    assert (resumed.exit_code, scores("results")) == (0, scores("unbroken"))
    assert ("Encoding with bow:" in resumed.stderr) == (write == 2)
    assert resumed.stdout == unbroken.stdout


def test_processes_share_one_cache_and_one_result_folder(monkeypatch):
    command = [sys.executable, "-m", "align_eval", *SWEEP[:-4], "--layers", "static", "--metrics"]
    metrics = ["rsa", "cka", "typicality_rho"]
    processes = [subprocess.Popen([*command, metric], stdout=subprocess.DEVNULL) for metric in metrics]
    assert [process.wait() for process in processes] == [0, 0, 0]
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", "second cache")
    cli(*command[3:], ",".join(metrics), "--output-path", "alone")
    assert scores("results") == scores("alone")


def test_the_cache_command_shows_and_prunes(cache):
    cli(*SWEEP)
    (cache / "notes.txt").write_text("not ours")
    assert all(name in cli("cache").stdout for name in ("bow:", "random:", "scores"))
    assert cli("cache", "prune", "--model", "bwo:").exit_code == 2
    for harmless in ([], ["--older-than", 1]):
        assert "in 0 entries" in cli("cache", "prune", *harmless).stdout
    cli("cache", "prune", "--model", "bow:")
    assert [json.loads(path.read_text())["model"] for path in cache.rglob("about.json")] == ["random:"]
    cli("cache", "prune", "--all")
    assert {path.name for path in cache.iterdir() if path.name not in ("vectors", "locks")} == {"notes.txt"}
    assert not list(cache.rglob("*.npz"))
