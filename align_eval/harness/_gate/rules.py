"""What the gate holds, and how tightly: its options, from flags, a config file or Python."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

from align_eval._options import read_yaml
from align_eval.core import Options, UsageError

CHECKS = ("coverage", "health", "inconclusive", "last-layer", "no-main")
"""What `skip` can turn off."""
_OF_A_TASK = ("margin", "layers", "metrics", "skip")


@dataclass(frozen=True)
class Rule:
    margin: float = 0.005
    layers: Sequence[int | str] = ()
    metrics: Sequence[str] = ()
    skip: Sequence[str] = ()

    def holds(self, check: str) -> bool:
        return check not in self.skip


class Rules:
    """An argument overrides the config file. Within each, what is set for one task overrides the rest."""

    def __init__(self, config: str | PathLike[str] | None, margins: Options | None, **given: Any) -> None:
        stored = {} if config is None else read_yaml(fspath(config), "margin and tasks")
        tasks = _mapping("tasks", stored.pop("tasks", {}))
        given = _parsed({name: each for name, each in given.items() if each is not None})
        shared = _parsed(stored) | given
        own = {task: _parsed(_mapping(task, options)) | given for task, options in tasks.items()}
        for task, margin in (margins or {}).items():
            own[task] = own.get(task, {}) | _parsed({"margin": margin})
        self.shared = Rule(**shared)
        self.own = {task: Rule(**shared | options) for task, options in own.items()}

    def of(self, task: str) -> Rule:
        return self.own.get(task, self.shared)


def _mapping(name: str, value: Any) -> Options:
    if not isinstance(value, Mapping):
        raise UsageError(f"In the gate's config, {name} must hold keys and values, as in {{margin: 0.01}}.")
    return value


def _parsed(options: Options) -> dict[str, Any]:
    parsed: dict[str, Any] = {}
    for name, value in options.items():
        if name not in _OF_A_TASK:
            raise UsageError.unknown("key", name, [*_OF_A_TASK, "tasks"])
        parse = {"layers": _layer, "skip": _check}.get(name, str)
        parsed[name] = _margin(value) if name == "margin" else [parse(item) for item in _listed(value)]
    return parsed


def _listed(value: Any) -> list[str]:
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [part.strip() for item in items for part in str(item).split(",") if part.strip()]


def _margin(value: Any) -> float:
    try:
        if 0 <= float(value) < math.inf:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise UsageError(f"The margin must be a number from 0 up, not {value}.")


def _layer(name: str) -> int | str:
    if name in ("all", "static", "last", "peak", "mean"):
        return name
    try:
        return int(name)
    except ValueError:
        raise UsageError(f"A layer is all, static, last, peak, mean or a number, not '{name}'.") from None


def _check(name: str) -> str:
    if name not in CHECKS:
        raise UsageError.unknown("check", name, CHECKS)
    return name
