"""The built-in tasks: what a model is shown, and which metrics score it."""

from collections.abc import Iterator

from align_eval import hookimpl
from align_eval.core import Task
from align_eval.tasks import _starter
from align_eval.tasks._concepts import native, shani, shani_translated
from align_eval.tasks._sentences import (
    counterfactual,
    jabberwocky,
    perturbation,
    streamed,
    swjn,
    tuckute,
    web,
)
from align_eval.tasks._sentences.equivalence import classes
from align_eval.tasks._user import shapes

__all__: list[str] = []


@hookimpl
def align_eval_tasks() -> Iterator[Task]:
    yield from shani.TASKS
    yield from shani_translated.TASKS
    yield from native.TASKS
    yield web.TASK
    yield from classes.TASKS
    yield swjn.TASK
    yield from counterfactual.TASKS
    yield perturbation.TASK
    yield from shapes.TASKS
    yield from _starter.TASKS
    yield from streamed.TASKS
    yield from tuckute.TASKS
    yield jabberwocky.TASK
