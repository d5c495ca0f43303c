"""What the gate holds, and how tightly: its options, from flags, a config file or Python."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike, fspath
from typing import Annotated, Any

from pydantic import BeforeValidator

from align_eval._options import OptionsModel, as_list, one_of, read_yaml, require_known
from align_eval.core import Options, UsageError


def _margin(value: Any) -> float:
    with suppress(TypeError, ValueError):
        if 0 <= float(value) < math.inf:
            return float(value)
    raise UsageError(f"The margin must be a number from 0 up, not {value}.")


def _layer(name: str) -> int | str:
    with suppress(ValueError):
        return name if name in ("all", "static", "last", "peak", "mean") else int(name)
    raise UsageError(f"A layer is all, static, last, peak, mean or a number, not '{name}'.")


def names(value: Any) -> list[str]:
    return [name for item in as_list(value) for name in as_list(str(item))]


_Names = BeforeValidator(names)
_Check = Annotated[
    str, one_of("check", "coverage", "health", "inconclusive", "last-layer", "no-main", "overall")
]


class Rule(OptionsModel):
    """How one task is gated."""

    margin: Annotated[float, BeforeValidator(_margin)] = 0.005
    layers: Annotated[Sequence[Annotated[int | str, BeforeValidator(_layer)]], _Names] = ()
    metrics: Annotated[Sequence[str], _Names] = ()
    skip: Annotated[Sequence[_Check], _Names] = ()

    def holds(self, check: str) -> bool:
        return check not in self.skip


class Rules:
    """An argument overrides the config file. Within each, what is set for one task overrides the rest."""

    def __init__(self, config: str | PathLike[str] | None, margins: Options | None, **given: Any) -> None:
        stored = {} if config is None else read_yaml(fspath(config), "margin and tasks")
        require_known("key", stored, [*Rule.model_fields, "tasks"])
        tasks = _mapping("tasks", stored.pop("tasks", {}))
        given = {name: value for name, value in given.items() if value is not None}
        own = {task: stored | _mapping(task, options) | given for task, options in tasks.items()}
        for task, margin in (margins or {}).items():
            own[task] = own.get(task, stored | given) | {"margin": margin}
        self.shared = Rule.parse(stored | given)
        self.own = {task: Rule.parse(options) for task, options in own.items()}

    def of(self, task: str) -> Rule:
        return self.own.get(task, self.shared)


def _mapping(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise UsageError(f"In the gate's config, {name} must hold keys and values, as in {{margin: 0.01}}.")
    return dict(value)
