"""The built-in tasks: what a model is shown, and which metrics score it."""

from collections.abc import Iterator

from align_eval import hookimpl
from align_eval.core import Suite, Task
from align_eval.tasks import _starter, _suites
from align_eval.tasks._concepts import native, shani, shani_translated
from align_eval.tasks._judgements import objects, sentences, words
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
from align_eval.tasks._user import comparisons, responses, shapes

__all__: list[str] = []


@hookimpl
def align_eval_tasks() -> Iterator[Task]:
    yield from (*shani.TASKS, *shani_translated.TASKS, *native.TASKS, _starter.CONCEPTS)
    yield from (web.TASK, *classes.TASKS, swjn.TASK, *counterfactual.TASKS, perturbation.TASK)
    yield from (*streamed.TASKS, *tuckute.TASKS, jabberwocky.TASK, _starter.SENTENCES)
    yield from (*words.TASKS, *objects.TASKS, *sentences.TASKS)
    yield from (*shapes.TASKS, *comparisons.TASKS, responses.TASK)


@hookimpl
def align_eval_suites() -> Iterator[Suite]:
    yield from _suites.SUITES
