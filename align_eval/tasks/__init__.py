"""The built-in tasks: what a model is shown, and which metrics score it."""

from collections.abc import Iterator

from align_eval import hookimpl
from align_eval.core import Task
from align_eval.tasks import (
    _counterfactual,
    _equivalence,
    _jabberwocky,
    _native,
    _perturbation,
    _shani,
    _shani_translated,
    _starter,
    _streamed,
    _swjn,
    _tuckute,
    _user_data,
    _web,
)

__all__: list[str] = []


@hookimpl
def align_eval_tasks() -> Iterator[Task]:
    yield from _shani.TASKS
    yield from _shani_translated.TASKS
    yield from _native.TASKS
    yield _web.TASK
    yield from _equivalence.TASKS
    yield _swjn.TASK
    yield from _counterfactual.TASKS
    yield _perturbation.TASK
    yield from _user_data.TASKS
    yield from _starter.TASKS
    yield from _streamed.TASKS
    yield from _tuckute.TASKS
    yield _jabberwocky.TASK
