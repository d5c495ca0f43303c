"""The hooks that a plugin may implement. The built-in tasks, backends and metrics use the same ones."""

from collections.abc import Iterable

import pluggy

from align_eval.core import Backend, Metric, Suite, Task

hookspec = pluggy.HookspecMarker("align_eval")


@hookspec
def align_eval_tasks() -> Iterable[Task]:
    """The tasks that this plugin adds."""
    raise NotImplementedError


@hookspec
def align_eval_backends() -> Iterable[Backend]:
    """The model backends that this plugin adds."""
    raise NotImplementedError


@hookspec
def align_eval_metrics() -> Iterable[Metric]:
    """The metrics that this plugin adds."""
    raise NotImplementedError


@hookspec
def align_eval_suites() -> Iterable[Suite]:
    """The suites that this plugin adds."""
    raise NotImplementedError
