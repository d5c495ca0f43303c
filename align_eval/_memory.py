"""How much memory this process may use, which in a container or a batch job is less than the machine has."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def usable() -> int:
    """The limit in bytes. Memory that happens to be in use is not subtracted, so that a rerun plans as the run did."""
    return min([psutil.virtual_memory().total, *_cgroup_limits(), *_slurm_limits(), *_process_limits()])


def _cgroup_limits() -> Iterator[int]:
    """The limits of the process's group and of every group above it. In a container only the top one shows."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1, or 2
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # no limit: no file, or the word max
                yield int((_GROUPS / controllers / folder / name).read_text())


def _slurm_limits() -> Iterator[int]:
    """A cluster without cgroups polls a job and kills it. The sizes are in MiB, and 0 is the whole node."""
    per_node, per_cpu, cpus = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if mebibytes := per_node or per_cpu * cpus:
        yield mebibytes * 2**20


def _process_limits() -> Iterator[int]:
    """The limit of `ulimit -v`, which Grid Engine sets."""
    if sys.platform == "linux" and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        yield limit
