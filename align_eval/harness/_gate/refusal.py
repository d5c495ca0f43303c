"""Why two runs cannot be compared, and what to run so that they can."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from align_eval._results import Record, grouped
from align_eval.core import UsageError
from align_eval.leaderboard._commands import option_text, reproducing
from align_eval.leaderboard._names import non_empty

_T = TypeVar("_T")
_Flags: TypeAlias = Mapping[tuple[str, str], Sequence[Any]]
"""For a flag and the name of its option, if it has one: the values to give it. With none, it is to be left out."""


class Incomparable(Exception):
    def __init__(self, reason: str, flags: _Flags | None = None) -> None:
        super().__init__(reason)
        self.flags = flags or {}
        """Those with which NEW would be comparable. There are none if only a new baseline will do."""


def for_each_pair(
    pairs: Sequence[tuple[Record, Record]], function: Callable[[Record, Record], _T]
) -> list[_T]:
    """`function(old, new)` for each pair. All that raise `Incomparable` are refused together."""
    results, problems = [], []
    for before, now in pairs:
        try:
            results.append(function(before, now))
        except Incomparable as problem:
            problems.append((now.task, problem))
    if not problems:
        return results
    reasons = dict.fromkeys(f"  {task}: {problem}" for task, problem in problems)
    remedy = (
        _flags_for_new(problems)
        if all(problem.flags for _, problem in problems)
        else _commands_for_old(pairs)
    )
    raise UsageError("\n".join(["The runs are not comparable.", *reasons, *remedy]))


def require_same_key(before: Record, now: Record) -> None:
    reasons = [
        f"{'other data: its hash' if of_data else what} is {was} in OLD and {has} in NEW"
        for what, was, has, of_data in before.comparison.differences(now.comparison)
    ]
    if reasons:
        raise Incomparable("; ".join(reasons), dict(_flags(before, now)))


def _flags(before: Record, now: Record) -> Iterator[tuple[tuple[str, str], Sequence[Any]]]:
    was, has = before.comparison, now.comparison
    if was.version != has.version or was.superseded != has.superseded:
        return  # No flag brings back earlier stimuli or an earlier definition.
    if was.protocol != has.protocol:
        yield ("--protocol", ""), [was.protocol]
    if was.limit != has.limit:
        yield ("--limit", ""), [was.limit] if was.limit else []
    options = [(before.provenance.settings, now.provenance.settings)]
    if was.data_hash != has.data_hash:
        options.insert(0, (before.provenance.task_options, now.provenance.task_options))
    for old, new in options:
        for name in sorted(old | new):
            if old.get(name) != new.get(name):
                yield ("--task-arg", name), [old[name]] if name in old else []


def _commands_for_old(pairs: Sequence[tuple[Record, Record]]) -> Iterator[str]:
    yield "To renew the baseline, score OLD's model as NEW was scored, in an empty folder:"
    for own in grouped(pairs, lambda pair: pair[1].model).values():
        model = own[0][0].provenance.model
        commands = reproducing([now for _, now in own], "--output-path", "new-baseline", model=model)
        yield from (f"  {command}" for command in commands.splitlines())


def _flags_for_new(problems: Sequence[tuple[str, Incomparable]]) -> Iterator[str]:
    by_task: dict[str, dict[tuple[str, str], Sequence[Any]]] = defaultdict(dict)
    for task, problem in problems:
        by_task[task] |= problem.flags
    together = {flag: values for flags in by_task.values() for flag, values in flags.items()}
    agree = all(together[flag] == values for flags in by_task.values() for flag, values in flags.items())
    for what, flags in ({"NEW": together} if agree else by_task).items():
        yield f"To reproduce OLD's settings, run {what} {_typed(flags)}"


def _typed(flags: _Flags) -> str:
    """The flags to add come last, so that they can be copied from the end of the line."""
    added, dropped = [], []
    for (flag, name), values in flags.items():
        if not values:
            dropped.append(f"{flag} {name}".strip())
        for value in values:
            added += [flag, f"{name}={option_text(value)}" if name else option_text(value)]
    phrases = non_empty(dropped and f"without {' and '.join(dropped)}", added and f"with {shlex.join(added)}")
    return " and ".join(phrases)
