"""Finds tasks, backends and metrics by name, among the built-ins and the installed plugins."""

import difflib
import logging
from collections.abc import Iterable, Mapping
from importlib.metadata import EntryPoint, entry_points
from types import MappingProxyType
from typing import Any

import pluggy

from align_eval.core import Backend, Figure, Metric, Options, Suite, Task, UsageError
from align_eval.core._models import BackendAbilities

__all__ = ["Registry"]

_log = logging.getLogger("align_eval")

_GROUP = "align_eval"
_BUILT_INS = ("align_eval.tasks", "align_eval.model_backends", "align_eval.metrics", "align_eval._papers")
_REQUIRED_MEMBERS = {
    "task": ("name", "load", "metrics", "main"),
    "backend": ("name", "options", "open"),
    "metric": ("name", "takes", "invariances", "score"),
    "suite": ("name", "domains", "tasks"),
    "figure": ("name", "draw", "scope", "own_metrics"),
}


_hookspec = pluggy.HookspecMarker(_GROUP)


class _Hooks:
    """The hooks that a plugin may implement. The built-in parts use the same ones."""

    @_hookspec
    def align_eval_tasks(self) -> None:
        """Return an iterable of `Task`."""

    @_hookspec
    def align_eval_suites(self) -> None:
        """Return an iterable of `Suite`."""

    @_hookspec
    def align_eval_backends(self) -> None:
        """Return an iterable of `Backend`."""

    @_hookspec
    def align_eval_metrics(self) -> None:
        """Return an iterable of `Metric`."""

    @_hookspec
    def align_eval_figures(self) -> None:
        """Return an iterable of `Figure`."""


class Registry:
    """Every task, suite, backend, metric and figure, with the plugin that owns it.

    `plugins` adds modules or objects that implement the hooks without being installed.
    """

    default_tasks = "starter"
    """What is run if no task is named. It needs no download."""
    panel_name = "default-v1"
    """Records name the panel by it, so it must change with the panel."""
    panel: Mapping[str, Options] = MappingProxyType(
        {
            "hf:bert-base-uncased": {"revision": "86b5e0934494bd15c9632b12f734a8a67f723594"},
            "hf:roberta-base": {"revision": "e2da8e2f811d1448a5b465c236feacd80ffbac7b"},
            "hf:all-MiniLM-L12-v2": {"revision": "a50ef00143b4d5391434df20ae11632588ac25be"},
            "hf:gpt2": {"revision": "607a30d783dfa663caf39e06633721c8d4cfcd7e"},
        }
    )
    """The models that another is compared with if no reference is named, each with its options."""

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        self.tasks: dict[str, Task] = {}
        self.suites: dict[str, Suite] = {}
        self.backends: dict[str, Backend] = {}
        self.metrics: dict[str, Metric] = {}
        self.figures: dict[str, Figure] = {}
        self.owners: dict[tuple[str, str], str] = {}
        """The plugin behind each (kind, name)."""
        self.broken: dict[str, str] = {}
        """The plugins that were skipped, each with its error."""
        for module in _BUILT_INS:
            self._add(module, _contributions(EntryPoint(module, module, _GROUP).load()))
        installed = []
        for point in sorted(entry_points(group=_GROUP), key=lambda point: point.name):
            try:
                plugin = point.load()
                contributions = _contributions(plugin)
            except (Exception, SystemExit) as error:
                self.broken[point.name] = f"{type(error).__name__}: {error}"
                _log.warning(
                    "Skipped the plugin '%s' (%s): %s", point.name, point.value, self.broken[point.name]
                )
            else:
                self._add(point.name, contributions)
                installed.append(plugin)
        for plugin in plugins:
            if plugin not in installed:
                self._add(getattr(plugin, "__name__", type(plugin).__name__), _contributions(plugin))

    def _add(self, owner: str, contributions: list[tuple[str, Any]]) -> None:
        for kind, value in contributions:
            if other := self.owners.get((kind, value.name)):
                raise UsageError(f"The {kind} '{value.name}' is defined by both '{other}' and '{owner}'.")
            self.owners[kind, value.name] = owner
            getattr(self, f"{kind}s")[value.name] = value

    def is_built_in(self, kind: str, name: str) -> bool:
        return self.owners[kind, name] in _BUILT_INS

    def find_tasks(self, spec: str) -> list[tuple[str, Task, str]]:
        """Return the tasks that a name, a suite, a group or `NAME:PATH` stands for, as (name, task, path)."""
        prefix, colon, path = spec.partition(":")
        if task := self.tasks.get(prefix + colon):
            if colon and not path:
                raise UsageError(f"The task '{spec}' needs a file, as in {spec}PATH.")
            return [(spec, task, path)]
        members = list(self.suites[spec].tasks) if spec in self.suites else []
        if missing := [name for name in members if name not in self.tasks]:
            raise UsageError(f"The suite '{spec}' needs tasks that are not installed: {', '.join(missing)}.")
        if members := members + [task.name for task in self.tasks.values() if task.group == spec]:
            return [(name, self.tasks[name], "") for name in dict.fromkeys(members)]
        groups = {task.group for task in self.tasks.values() if task.group}
        raise UsageError.unknown("task", prefix + colon, {*self.tasks, *self.suites, *groups})

    def find_backend(self, spec: str) -> tuple[Backend, str]:
        """Return the backend and the target of `NAME:TARGET`."""
        name, colon, target = spec.partition(":")
        if not colon:
            close = difflib.get_close_matches(
                spec, [*(f"{name}:" for name in self.backends), "peers"], 1, 0.7
            )
            guess = close[0] if close else f"hf:{spec}"
            raise UsageError(f"The model '{spec}' names no backend. Did you mean {guess}?")
        if name not in self.backends:
            raise UsageError.unknown("backend", name, self.backends)
        return self.backends[name], target

    def find_wrapper(self, live: tuple[Any, ...]) -> Backend:
        """The backend that wraps a model in memory, given alone or with its tokenizer. Plugins are asked first."""
        for backend in reversed(self.backends.values()):
            if BackendAbilities.of(backend).wraps(live):
                return backend
        raise UsageError(
            "Expected a spec such as 'hf:gpt2', (model, tokenizer), or a SentenceTransformer, "
            f"not a {type(live[0]).__name__}."
        )

    def find_metric(self, name: str) -> Metric:
        if name not in self.metrics:
            raise UsageError.unknown("metric", name, self.metrics)
        return self.metrics[name]


def _contributions(plugin: object) -> list[tuple[str, Any]]:
    """Return all that one plugin adds, as (kind, value). It is asked alone, so that a fault can be traced to it."""
    manager = pluggy.PluginManager(_GROUP)
    manager.add_hookspecs(_Hooks)
    manager.register(plugin)
    manager.check_pending()
    contributions = [
        (kind, value)
        for kind in _REQUIRED_MEMBERS
        for values in getattr(manager.hook, f"align_eval_{kind}s")()
        for value in values
    ]
    for kind, value in contributions:
        if missing := [member for member in _REQUIRED_MEMBERS[kind] if not hasattr(value, member)]:
            raise TypeError(f"the {kind} {value!r} has no {', '.join(missing)}")
    if not contributions:
        raise TypeError("it adds nothing. Mark its hooks with @align_eval.hookimpl")
    return contributions
