"""Runs jobs on an existing Ray cluster. Only the driver touches the vector cache and the result files."""

import logging
import os
import socket
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from threadpoolctl import threadpool_limits

import align_eval
from align_eval.core import AlignEvalError, UsageError
from align_eval.harness import _threads
from align_eval.harness._cache import code_digest
from align_eval.harness._encode import EncodeJob
from align_eval.harness._jobs import Executor, Failure, Job, Work, failing_alone, log
from align_eval.harness._plan.plan import Plan
from align_eval.harness._score.job import ScoreJob

_RETRIES = 3


@contextmanager
def cluster(plan: Plan) -> Iterator[Executor]:
    if live := [model.name for model in plan.all_models if model.entry.live]:
        raise UsageError(f"{live[0]} lives in this process. For Ray, save it and name it as hf:FOLDER.")
    if plan.options.device.startswith("cuda:"):
        raise UsageError("Ray chooses each job's GPU. Use --device cuda, with no index.")
    if not find_spec("ray"):
        raise UsageError("--executor ray needs Ray: pip install 'align-eval[ray]'")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    borrowed = ray.is_initialized()
    if not borrowed:
        _connect(os.environ.get("RAY_ADDRESS") or "auto")
    try:
        _most_cpus(gpus=int(plan.options.device != "cpu"))
        _check_nodes()
        if plan.device_is_auto and _has_usable_gpus():
            plan.use_device("cuda")
        yield _run_on_cluster
    finally:
        if not borrowed:
            ray.shutdown()


def _connect(address: str) -> None:
    import ray

    # Ray takes `local` as an order to start a cluster, and its ray:// client cannot stream a task's results.
    if address == "local" or "://" in address:
        raise UsageError(f"RAY_ADDRESS must be the HOST:PORT of a running cluster's head, not '{address}'.")
    try:
        # Ray keeps trying a dead head, such as the one that `auto` still names after a crash.
        if named := _latest_head() if address == "auto" else address:
            head = urlsplit(f"//{named}")
            socket.create_connection((head.hostname, head.port or 0), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise UsageError(
            f"Cannot join a Ray cluster at '{address}': {error}\n"
            "Start one with `ray start --head`, and run this on one of its nodes."
        ) from error


def _latest_head() -> str:
    """The address in the file that `ray.init` documents for `auto`."""
    file = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir(), "ray", "ray_current_cluster")
    return file.read_text().strip() if file.exists() else ""


def _nodes(gpus: int = 0) -> list[dict[str, Any]]:
    """The nodes that could take a job."""
    import ray

    alive = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
    return [node for node in alive if node["Resources"].get("GPU", 0) >= gpus]


def _most_cpus(gpus: int) -> int:
    """Ray would leave a job that fits no node waiting for ever."""
    if not (nodes := _nodes(gpus)):
        raise UsageError(f"No node of the Ray cluster has {f'{gpus} GPU(s)' if gpus else 'a CPU'} for a job.")
    return max(int(node["Resources"]["CPU"]) for node in nodes)


def _code_version() -> str:
    """Two checkouts can share a version and still score differently."""
    return f"{align_eval.__version__} (code {code_digest()[:8]})"


def _require_code_version(expected: str) -> None:
    if (installed := _code_version()) != expected:
        raise AlignEvalError(
            f"{socket.gethostname()} has align-eval {installed}, and the driver has {expected}."
        )


def _check_nodes() -> None:
    _ask_each(_nodes(), _require_code_version, _code_version())


def _has_usable_gpus() -> bool:
    """A job may land on any node that has a GPU, so torch must be able to use one on each."""
    nodes = _nodes(gpus=1)
    usable = all(_ask_each(nodes, _has_torch_for_gpus))
    if not usable:
        log.warning("A GPU node of the Ray cluster has a torch without CUDA, so models run on processors.")
    return bool(nodes) and usable


def _has_torch_for_gpus() -> bool:
    """Ray hides the GPUs from a task that reserved none, so only the build can be asked about."""
    import torch

    return bool(torch.backends.cuda.is_built())


def _ask_each(nodes: Sequence[dict[str, Any]], function: Callable[..., Any], *arguments: Any) -> list[Any]:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On

    task = ray.remote(num_cpus=0)(function)
    asked = [
        task.options(scheduling_strategy=On(node["NodeID"], soft=True)).remote(*arguments) for node in nodes
    ]
    answers = []
    for node, answer in zip(nodes, asked, strict=True):
        try:
            answers.append(ray.get(answer))
        except ray.exceptions.RayError as error:
            raise UsageError(
                f"Install this same align-eval on the Ray node {node['NodeManagerAddress']}: "
                + _failure(error).reason.strip().splitlines()[-1]
            ) from error
    return answers


def _failure(error: Exception) -> Failure:
    """Ray wraps what a task raised, and puts the traceback in its message."""
    return Failure.of(getattr(error, "cause", None) or error)


@dataclass
class _RunningJob:
    work: Work
    cpus: int
    streams: bool
    """Whether it yields several results."""


def _run_on_cluster(queue: Iterable[Work]) -> None:
    import ray

    running: dict[Any, _RunningJob] = {}
    try:
        for work in queue:
            with failing_alone(work):
                running |= _launch(work)
            # A job holds its vectors, so none is made until the cluster is about to have room for it.
            while sum(started.cpus for started in running.values()) > ray.cluster_resources().get("CPU", 0):
                _collect(running)
        while running:
            _collect(running)
    finally:
        for results in running:
            ray.cancel(results, force=True)  # a job deep in native code would not hear a polite request


def _launch(work: Work) -> dict[Any, _RunningJob]:
    import ray

    job = work.job()
    encodes = isinstance(job, EncodeJob)
    if isinstance(job, ScoreJob) and job.parallel_map:
        job = replace(job, parallel_map=_cluster_map, report=None)
    # A scoring job names its threads. Beside a GPU, those of an encoding job only tokenize.
    cpus = min(getattr(job, "workers", 2 if job.gpus else 8), _most_cpus(job.gpus))
    # Only the end of its process is sure to give back a model's memory, or a GPU's.
    task = ray.remote(
        num_cpus=cpus, num_gpus=job.gpus, max_retries=_RETRIES, max_calls=int(encodes or job.gpus > 0)
    )
    return {task(_on_worker).remote(job, cpus, _code_version(), Path.cwd()): _RunningJob(work, cpus, encodes)}


def _collect(running: dict[Any, _RunningJob]) -> None:
    """Take one result. Ray runs a killed job again, and does not repeat the results that it had yielded."""
    import ray

    [results], _ = ray.wait(list(running))
    started = running.pop(results)
    try:
        result = ray.get(next(results))
    except StopIteration:
        return
    except Exception as error:
        started.work.fail(_failure(error))
        return
    with failing_alone(started.work):
        started.work.receive(result)
        # A scoring job is done at its one result: were its worker to die now, it must not fail as well.
        if started.streams:
            running[results] = started


def _on_worker(job: Job, cpus: int, code_version: str, folder: Path) -> Iterator[Any]:
    _require_code_version(code_version)  # the node may have joined since the start
    _threads.reserved = cpus
    # The variables reach the libraries that are yet to be loaded, such as torch.
    os.environ.update({f"{pool}_NUM_THREADS": str(cpus) for pool in ("OMP", "MKL", "OPENBLAS", "RAYON")})
    with threadpool_limits(cpus):
        if isinstance(job, EncodeJob):
            _open(job, folder)
        yield from job.run()


def _cluster_map(function: Callable[[Any, Any], Any], shared: Any, pieces: Sequence[Any]) -> Iterator[Any]:
    """A job's pieces as tasks on any node. While the job waits for them, Ray lends out its cores."""
    import ray

    task, stored = ray.remote(num_cpus=1, max_retries=_RETRIES)(_piece), ray.put(shared)
    started: deque[Any] = deque()
    ahead = 2 * ray.cluster_resources()["CPU"]
    for piece in pieces:
        started.append(task.remote(function, stored, piece, _code_version()))
        if len(started) > ahead:  # or results would pile up in the object store
            yield ray.get(started.popleft())
    while started:
        yield ray.get(started.popleft())


def _piece(function: Callable[[Any, Any], Any], shared: Any, piece: Any, code_version: str) -> Any:
    _require_code_version(code_version)
    with threadpool_limits(1):
        return function(shared, piece)


def _open(job: EncodeJob, folder: Path) -> None:
    with suppress(OSError):  # on a shared disk, a relative path then means what it does to the driver
        os.chdir(folder)
    try:
        job.model.opened  # noqa: B018  (opens it)
    except (AlignEvalError, OSError) as error:
        raise AlignEvalError(
            f"The Ray worker on {socket.gethostname()} cannot open {job.model.name}: {error} "
            "Models are not sent to workers, so a local path must hold the same files on every node."
        ) from error
