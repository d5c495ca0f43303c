"""Why two runs cannot be compared, and the flags with which the new one would be."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from align_eval._records import Record, differences, footing
from align_eval.core import UsageError

_Flags: TypeAlias = Mapping[str, Sequence[Any]]
"""A flag, with the name of a `--task-arg`, and each value that it is given with. No value: leave it out."""


class Incomparable(Exception):
    def __init__(self, reason: str, flags: _Flags | None = None) -> None:
        super().__init__(reason)
        self.flags = flags or {}


def require_same_footing(before: Record, now: Record) -> None:
    if found := [f"{what} is {was} in OLD and {has} in NEW" for what, was, has in differences(before, now)]:
        reason = "; ".join(found).replace("the data's hash", "other data: its hash")
        raise Incomparable(reason, _flags(before, now))


def _flags(before: Record, now: Record) -> _Flags:
    was, has = footing(before), footing(now)
    old, new = before["provenance"], now["provenance"]
    flags: dict[str, Sequence[Any]] = {}
    if was.protocol != has.protocol:
        flags["--protocol"] = [was.protocol]
    if was.limit != has.limit:
        flags["--limit"] = [was.limit] * bool(was.limit)
    options = old.get("task_options", {}), new.get("task_options", {})
    settings = old.get("settings", {}), new.get("settings", {})
    for first, second in [options] * (was.data_hash != has.data_hash) + [settings]:
        for name in sorted(first | second):
            if first.get(name) != second.get(name):
                flags[f"--task-arg {name}="] = [first[name]] if name in first else []
    if was.version != has.version:
        flags["--task-arg version="] = [was.version]
    return flags


def refusal(problems: Sequence[tuple[str, Incomparable]]) -> UsageError:
    lines = ["The runs are not comparable.", *dict.fromkeys(f"  {task}: {why}" for task, why in problems)]
    by_task: dict[str, dict[str, Sequence[Any]]] = defaultdict(dict)
    for task, problem in problems:
        by_task[task] |= problem.flags
    together = {flag: values for flags in by_task.values() for flag, values in flags.items()}
    if any(together[flag] != values for flags in by_task.values() for flag, values in flags.items()):
        lines += [
            f"To reproduce OLD's settings, run {task} {_typed(flags)}"
            for task, flags in by_task.items()
            if flags
        ]
    elif together:
        lines.append(f"To reproduce OLD's settings, run NEW {_typed(together)}")
    return UsageError("\n".join(lines))


def _typed(flags: _Flags) -> str:
    """The flags to add come last, so that they can be copied from the end of the line."""
    added = []
    for flag, values in flags.items():
        name, _, option = flag.partition(" ")
        added += [word for value in values for word in (name, option + _text(value))]
    dropped = " and ".join(flag.rstrip("=") for flag, values in flags.items() if not values)
    return " and ".join([f"without {dropped}"] * bool(dropped) + [f"with {shlex.join(added)}"] * bool(added))


def _text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
