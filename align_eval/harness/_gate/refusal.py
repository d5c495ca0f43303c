"""Why two runs cannot be compared, and what to run so that they can."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from align_eval._records import Record, differences, footing
from align_eval.core import UsageError
from align_eval.leaderboard._tables.commands import reproducing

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


def require_comparable(pairs: Sequence[tuple[Record, Record]]) -> None:
    problems = []
    for before, now in pairs:
        try:
            require_same_footing(before, now)
        except Incomparable as problem:
            problems.append((now["task"], problem))
    if problems:
        raise refusal(problems, pairs)


def _flags(before: Record, now: Record) -> _Flags:
    was, has = footing(before), footing(now)
    old, new = before["provenance"], now["provenance"]
    flags: dict[str, Sequence[Any]] = {}
    if was.version != has.version or was.superseded != has.superseded:
        return flags  # No flag brings back earlier stimuli or an earlier definition.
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
    return flags


def refusal(
    problems: Sequence[tuple[str, Incomparable]], pairs: Sequence[tuple[Record, Record]]
) -> UsageError:
    """`pairs` holds every score that both runs have, whether or not it can be compared."""
    lines = ["The runs are not comparable.", *dict.fromkeys(f"  {task}: {why}" for task, why in problems)]
    if all(problem.flags for _, problem in problems):
        lines += _flags_for_new(problems)
    else:
        lines += ["To renew the baseline, score OLD's model as NEW was scored, in an empty folder:"]
        lines += [f"  {command}" for command in _commands_for_old(pairs)]
    return UsageError("\n".join(lines))


def _commands_for_old(pairs: Sequence[tuple[Record, Record]]) -> Iterator[str]:
    by_model: dict[str, list[Record]] = defaultdict(list)
    for before, now in pairs:
        provenance = now["provenance"] | {"model": before["provenance"]["model"]}
        by_model[now["model"]].append(now | {"provenance": provenance})
    for records in by_model.values():
        yield from reproducing(records, "--output-path", "new-baseline").splitlines()


def _flags_for_new(problems: Sequence[tuple[str, Incomparable]]) -> list[str]:
    by_task: dict[str, dict[str, Sequence[Any]]] = defaultdict(dict)
    for task, problem in problems:
        by_task[task] |= problem.flags
    together = {flag: values for flags in by_task.values() for flag, values in flags.items()}
    if any(together[flag] != values for flags in by_task.values() for flag, values in flags.items()):
        return [f"To reproduce OLD's settings, run {task} {_typed(flags)}" for task, flags in by_task.items()]
    return [f"To reproduce OLD's settings, run NEW {_typed(together)}"]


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
