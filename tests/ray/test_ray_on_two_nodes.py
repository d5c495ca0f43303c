import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import tiny
from running import key, read_folder

import align_eval
from align_eval.core import Identity, UsageError
from align_eval.harness import _encode, _ray
from align_eval.harness._cache import VectorCache
from align_eval.harness._plan.plan import Plan

pytestmark = pytest.mark.usefixtures("nodes")

WORDS = [f"{first}{second}" for first in ("do", "ca", "bi") for second in "abcdefghij"]
TEXTS = [f"The {WORDS[i]} saw {WORDS[i * 7 % 11]} and {WORDS[i % 4]}." for i in range(30)]
QUICK = {"tasks": "corpus:texts.txt", "reference": "bow:", "resamples": 2}


@pytest.fixture(autouse=True)
def _files(_in_an_empty_folder):
    Path("texts.txt").write_text("\n".join(TEXTS))
    rows = [f"{word},{word[:2]},{i % 7}" for i, word in enumerate(WORDS)]
    Path("words.csv").write_text("\n".join(["item,category,typicality", *rows]))
    texts = [*TEXTS, *WORDS, "do", "ca", "bi"]
    np.savez("a.npz", texts=texts, vectors=np.random.default_rng(0).normal(size=(len(texts), 8)))


@pytest.fixture
def session(nodes):
    import ray

    ray.init(nodes.address)
    yield ray
    ray.shutdown()


def numbers(records):
    fields = ("value", "ci_low", "ci_high", "chance", "n", "status")
    found = {(key(record), field): record[field] for record in records for field in fields}
    assert len(found) == len(fields) * len(list(records)), "a record came twice"
    return found


def locally(monkeypatch, *arguments, **options):
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", str(Path("another cache").absolute()))
    return pytest.approx(numbers(align_eval.evaluate(*arguments, **options)), abs=1e-5)


def probe(folder, hangs=lambda target, calls: False):
    """A backend that logs each chunk it is given. Being local, its code is sent to the workers."""

    class Model:
        layers = ("static",)

        def __init__(self, target, settings):
            self.target = target

        def identify(self):
            return Identity(self.target)

        def encode(self, stimuli, layers):
            import ray

            node = ray.get_runtime_context().get_node_id() if ray.is_initialized() else None
            with (folder / self.target).open("a") as log:
                print(json.dumps({"pid": os.getpid(), "node": node}), file=log)
            if hangs(self.target, len((folder / self.target).read_text().splitlines())):
                (folder / f"waiting-{os.getpid()}").touch()
                time.sleep(600)
            seeds = [list(f"{self.target}{stimulus.text}".encode()) for stimulus in stimuli]
            return {"static": [np.random.default_rng(seed).normal(size=8) for seed in seeds]}

    backend = SimpleNamespace(name="probe", options={}, open=Model)

    class Plugin:
        @align_eval.hookimpl
        def align_eval_backends(self):
            return [backend]

    return Plugin()


def logged(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def killing_waiters(folder, run):
    """Call `run`, and kill each worker that hangs meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        while not running.done():
            for marker in folder.glob("waiting-*"):
                marker.unlink()
                os.kill(int(marker.name.partition("-")[2]), signal.SIGKILL)
            time.sleep(0.1)
        return running.result()


def test_the_command_gives_the_local_scores(nodes, home, monkeypatch):
    models = ["npz:a.npz", "bow:", f"hf:{tiny.save(Path('tiny'), 'bert')}"]
    tasks = "corpus:texts.txt,concepts:words.csv"
    arguments = [f"--model={model}" for model in models]
    arguments += [f"--tasks={tasks}", "--reference=peers", "--resamples=2", "--executor=ray"]
    monkeypatch.setenv("RAY_ADDRESS", nodes.address)
    done = subprocess.run([sys.executable, "-m", "align_eval", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    records = read_folder("results")
    assert {record["model"] for record in records if record["main"] and record["ci_low"]} == set(models)
    assert numbers(records) == locally(monkeypatch, models, tasks, reference="peers", resamples=2)
    assert list(Path("cache").rglob("*.npz"))
    assert not list((home / "cache").rglob("*.npz")), "a worker stored vectors"


def test_a_killed_worker_costs_only_its_own_job(session, tmp_path, monkeypatch):
    monkeypatch.setattr(_encode, "_CHUNK", 10)
    stored, store = Counter(), VectorCache.store

    def counting(cache, layer, keys, vectors):
        stored[cache._folder, keys[0]] += 1
        store(cache, layer, keys, vectors)

    monkeypatch.setattr(VectorCache, "store", counting)
    models = ["probe:victim", "probe:one", "probe:two"]
    plugin = probe(tmp_path, hangs=lambda target, calls: (target, calls) == ("victim", 3))
    results = killing_waiters(
        tmp_path, lambda: align_eval.evaluate(models, plugins=[plugin], executor="ray", **QUICK)
    )
    victim, others = logged("victim"), logged("one") + logged("two")
    assert list(Counter(call["pid"] for call in victim).values()) == [3, 3]
    assert list(Counter(call["pid"] for call in others).values()) == [3, 3]
    assert len({call["node"] for call in victim + others}) == 2
    assert list(stored.values()) == [1] * 12
    assert not results.failures
    assert numbers(results) == locally(monkeypatch, models, plugins=[probe(tmp_path)], **QUICK)


def test_a_model_that_always_kills_its_worker_fails_alone(session, tmp_path):
    plugin = probe(tmp_path, hangs=lambda target, calls: target == "victim")
    results = killing_waiters(
        tmp_path,
        lambda: align_eval.evaluate(["probe:victim", "npz:a.npz"], plugins=[plugin], executor="ray", **QUICK),
    )
    assert len(logged("victim")) == 4
    mains = {record["model"]: record for record in results if record["main"]}
    assert mains["npz:a.npz"]["status"] == "ok"
    assert "worker died" in mains["probe:victim"]["reason"]


def test_a_file_that_workers_cannot_see_or_that_differs_is_named(monkeypatch):
    np.savez("b.npz", texts=TEXTS, vectors=np.eye(30))
    prepare = Plan.prepare

    def then_change_the_files(plan):
        prepare(plan)
        Path("a.npz").replace("b.npz")

    monkeypatch.setattr(Plan, "prepare", then_change_the_files)
    results = align_eval.evaluate(["npz:a.npz", "npz:b.npz"], executor="ray", **QUICK)
    unseen, different = (record["reason"] for record in results.failures)
    assert "cannot open npz:a.npz: There is no file" in unseen
    assert "same files on every node" in unseen
    assert "its files differ" in different


def test_gpus_that_no_node_has_are_refused():
    with pytest.raises(UsageError, match="No node of the Ray cluster has 1 GPU"):
        align_eval.evaluate("npz:a.npz", executor="ray", device="cuda", **QUICK)


def test_another_release_on_the_workers_is_refused(monkeypatch):
    monkeypatch.setattr(align_eval, "__version__", "0.0.0")
    with pytest.raises(UsageError, match=r"Install this same align-eval .* the driver has 0\.0\.0"):
        align_eval.evaluate("npz:a.npz", executor="ray", **QUICK)


def test_so_are_workers_that_cannot_import_the_code(monkeypatch):
    module = ModuleType("only_on_the_driver")
    exec("def check(release): pass", vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr(_ray, "_require_code_version", module.check)
    with pytest.raises(
        UsageError, match=r"Install this same align-eval .* No module named 'only_on_the_driver'"
    ):
        align_eval.evaluate("npz:a.npz", executor="ray", **QUICK)


def test_a_session_that_the_caller_opened_stays_open(session):
    assert not align_eval.evaluate("npz:a.npz", executor="ray", **QUICK).failures
    assert session.is_initialized()


class Errand:
    """A piece of work whose job runs `function`."""

    def __init__(self, function, events, **needs):
        self.function, self.events, self.needs = function, events, {"gpus": 0, "workers": 1} | needs

    def job(self):
        self.events.append("made")
        return SimpleNamespace(run=self.function, **self.needs)

    def receive(self, result):
        self.events.append(result)

    def fail(self, failure):
        self.events.append(failure)


def test_jobs_are_made_only_as_room_comes_free(session):
    events = []
    _ray._run_on_cluster(Errand(lambda: iter(["done"]), events) for _ in range(12))
    assert events.count("done") == 12
    assert np.cumsum([1 if event == "made" else -1 for event in events]).max() == 3  # two run, one waits


def test_a_job_keeps_to_the_cores_that_were_reserved(session):
    def report():
        import ray
        import torch
        from threadpoolctl import threadpool_info

        from align_eval.harness._threads import cores, threads

        with threads(64):
            pools = {pool["num_threads"] for pool in threadpool_info()}
        yield (
            ray.get_runtime_context().get_assigned_resources()["CPU"],
            cores(),
            torch.get_num_threads(),
            pools,
        )

    events = []
    _ray._run_on_cluster([Errand(report, events, workers=64)])
    assert events == ["made", (1, 1, 1, {1})]


def test_a_job_ends_once_whatever_goes_wrong(session):
    def dies_after_its_result():
        yield "done"
        time.sleep(0.5)
        os._exit(1)

    def raises():
        raise OSError("the worker's disk is full")

    late, broken, greedy = [], [], []
    errands = [Errand(dies_after_its_result, late), Errand(raises, broken), Errand(raises, greedy, gpus=2)]
    _ray._run_on_cluster(errands)
    assert late == ["made", "done"]
    assert [failure.reason for failure in broken[1:]] == ["OSError: the worker's disk is full"]
    assert [failure.reason for failure in greedy[1:]] == [
        "No node of the Ray cluster has 2 GPU(s) for a job."
    ]


def test_a_full_disk_on_the_driver_stops_the_run_and_frees_the_cluster(session):
    class Unwritable(Errand):
        def receive(self, result):
            raise OSError("no space left")

    def slow():
        started.touch()
        time.sleep(600)
        yield

    def quick():
        while not started.exists():
            time.sleep(0.1)
        yield 1

    def meets_a_twin():
        folder.joinpath(str(os.getpid())).touch()
        deadline = time.monotonic() + 60
        while not (met := len(list(folder.iterdir())) == 2) and time.monotonic() < deadline:
            time.sleep(0.1)
        yield "met" if met else "alone"

    started = Path("started").absolute()
    with pytest.raises(OSError, match="no space left"):
        _ray._run_on_cluster([Errand(slow, []), Unwritable(quick, [])])
    (folder := Path("meeting").absolute()).mkdir()
    events = []
    _ray._run_on_cluster([Errand(meets_a_twin, events), Errand(meets_a_twin, events)])  # takes both cores
    assert events.count("met") == 2


def test_a_job_that_needs_a_gpu_goes_to_the_node_that_declares_one(nodes, session):
    def report():
        import ray

        yield ray.get_runtime_context().get_node_id(), os.environ["CUDA_VISIBLE_DEVICES"]

    node, events = nodes.add_node(num_cpus=1, num_gpus=1, node_ip_address="127.0.0.1"), []
    try:
        _ray._run_on_cluster([Errand(report, events, gpus=1)])
    finally:
        nodes.remove_node(node)
    assert events == ["made", (node.node_id, "0")]


def test_the_tiles_of_one_large_sample_run_on_both_nodes(session, monkeypatch):
    texts = [f"Sentence {i}." for i in range(2600)]
    Path("many.txt").write_text("\n".join(texts))
    latent = np.random.default_rng(0).normal(size=(len(texts), 12))
    np.savez("x.npz", texts=texts, vectors=latent[:, :8])
    np.savez("y.npz", texts=texts, vectors=latent[:, 4:])
    folder, piece = Path("nodes").absolute(), _ray._piece
    folder.mkdir()

    def noting(*given):
        import ray

        (folder / ray.get_runtime_context().get_node_id()).touch()
        time.sleep(0.5)
        return piece(*given)

    # Once replaced, `_cluster_map` is sent to the workers by value, and takes `_piece` with it.
    monkeypatch.setattr(_ray, "_piece", noting)
    monkeypatch.setattr(_ray, "_cluster_map", lambda *given, original=_ray._cluster_map: original(*given))
    how = {"tasks": "corpus:many.txt", "reference": "npz:y.npz", "resamples": 0}
    there = numbers(align_eval.evaluate("npz:x.npz", executor="ray", **how))
    assert len(list(folder.iterdir())) == 2
    assert there == locally(monkeypatch, "npz:x.npz", **how)
