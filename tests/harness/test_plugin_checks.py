"""`check_task` and `check_metric`: the built-ins pass, and each fault that they look for is found."""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import pytest
from align_eval_analogies import Analogies, Guesses, align_eval_metrics, align_eval_tasks, analogy_error, load
from running import Plugin, corpus, sentences

from align_eval import check_metric, check_task
from align_eval.core import Main, Pair, Traits
from align_eval.kit import Declared
from align_eval.metrics import cka
from align_eval.registry import Registry

REGISTRY = Registry()
BUILT_IN = {
    kind: [name for of, name in REGISTRY.owners if of == kind and REGISTRY.is_built_in(of, name)]
    for kind in ("task", "metric")
}
NEED_THE_INTERNET = ("nwrsa_dclm", "nwrsa_fineweb", "nwrsa_control", "nwrsa_control_t")
(TENSES,), (ERROR,) = align_eval_tasks(), align_eval_metrics()


@pytest.mark.data
@pytest.mark.slow
@pytest.mark.parametrize("task", [t for t in BUILT_IN["task"] if t[-1] != ":" and t not in NEED_THE_INTERNET])
def test_a_built_in_task_passes(task):
    grouped = REGISTRY.tasks[task].group == "equivalence"
    rows = 200 if task == "natural_stories" else 48  # more than its covariates, in every fold
    assert check_task(task, limit=4 if grouped else rows)["resampling"].status == "ok"


@pytest.mark.data
@pytest.mark.slow
@pytest.mark.parametrize("metric", BUILT_IN["metric"])
def test_a_built_in_metric_passes(metric):
    assert check_metric(metric, limit=60)["invariances"].status == "ok"


def test_the_example_and_a_users_file_pass():
    plugins = [Plugin(tasks=[TENSES], metrics=[ERROR])]
    assert {outcome.status for outcome in check_task("tenses", plugins=plugins).values()} == {"ok"}
    assert check_metric("analogy_error", plugins=plugins)["collapsed vectors"].status == "ok"
    assert check_metric("cka", corpus("c.csv", sentences(30)))["direction"].status == "ok"


def altered(**methods):
    kind = dataclass(frozen=True)(type("Altered", (Analogies,), {"__module__": "builtins", **methods}))
    kind.__reduce__ = lambda self: (Analogies, (self.rows,))
    return replace(TENSES, load=lambda request: kind(load(request).rows))


def with_draw(**changes):
    def sample(self, vectors, draw):
        return Analogies.sample(self, vectors, replace(draw, **changes))

    return altered(sample=sample)


TURNS = count()


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        (with_draw(rows=np.arange(18)), "draw.rows"),
        (with_draw(kind="whole"), "draw.shuffled"),
        (altered(covered=lambda self, vectors: np.ones(18)), "`covered`"),
        (replace(TENSES, load=lambda _: Analogies([("a", "b", "c", str(next(TURNS)))] * 4)), "Loaded twice"),
        (replace(TENSES, load=lambda _: Analogies([("a", "b", "c", " ")] * 4)), "is empty"),
        (replace(TENSES, main=[Main("analogy_error", params={"k": 1})]), "0 of its scores fit"),
        (replace(TENSES, metrics=["analogy_error", "rsa"]), "rsa does not take its samples"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_task_fails_with_the_cause(task, cause):
    with pytest.raises(AssertionError, match=cause):
        check_task("tenses", plugins=[Plugin(tasks=[task], metrics=[ERROR])], limit=None)


def raises_on_few(sample):
    return 1 / (len(sample.answers) > 10)


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        (replace(ERROR, function=lambda sample: next(TURNS) / 7), "other scores"),
        (replace(ERROR, function=lambda sample: sample.answers[0, 0]), "declares (rotation|scale)"),
        (replace(ERROR, traits=Traits(better="lower", chance=0.1)), "unrelated models score 0.[45]"),
        (
            replace(ERROR, function=lambda s: analogy_error(s) if np.ptp(s.answers, axis=0).any() else 0),
            "perfect",
        ),
        (Declared("analogy_error", Guesses, raises_on_few), "ZeroDivisionError"),
        (
            Declared("x", Pair, lambda pair: 1 - cka(pair.a.vectors, pair.b.vectors)),
            "higher score is not better",
        ),
        (Declared("x", Pair, lambda pair: pair.a.vectors[0, 0], {"symmetry"}), "declares symmetry"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_metric_fails_with_the_cause(metric, cause):
    with pytest.raises(AssertionError, match=cause):
        check_metric(metric.name, plugins=[Plugin(tasks=[TENSES], metrics=[metric])])
