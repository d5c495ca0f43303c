"""Whether a metric keeps the contract in `align_eval.core`, and what it says of itself is true."""

import json
from collections.abc import Callable, Sequence

import numpy as np

from align_eval.core import Array, Metric, Options, Traits, Undefined, UsageError
from align_eval.harness._check.dry_run import WIDTH, DryRun
from align_eval.harness._check.outcomes import Outcome, require, verified
from align_eval.harness._score.estimates import Estimate
from align_eval.registry import Registry

_TOLERANCE = 1e-5
_UNRELATED = 20


def check_metric(
    metric: str,
    task: str | None = None,
    *,
    plugins: Sequence[object] = (),
    task_args: Options | None = None,
    limit: int | None = 100,
) -> dict[str, Outcome]:
    """Verify a metric on a task's first `limit` items, with made-up vectors. No model is loaded.

    The task is by default one that lists the metric, or else one of its kind. Returns each property's
    outcome, or raises an `AssertionError` that names each failure and its cause.
    """
    registry = Registry(plugins)
    dry_run = DryRun.of(
        task or _task_for(registry.find_metric(metric), registry), registry, [metric], task_args, limit
    )
    if dry_run.data.takes is not (takes := registry.metrics[metric].takes):
        raise UsageError(f"{metric} takes {takes.__name__}, and {task} gives {dry_run.data.takes.__name__}.")
    return verified("metric", _PROPERTIES, dry_run, lambda: dry_run.answers)


def _task_for(metric: Metric, registry: Registry) -> str:
    alike = {name for name, other in registry.metrics.items() if other.takes is metric.takes}
    tasks = [task for name, task in registry.tasks.items() if alike & {*task.metrics} and name[-1] != ":"]
    if not tasks:
        raise UsageError(f"No task gives the samples that {metric.name} takes. Name one.")
    # The default tasks need no download.
    return min(
        tasks, key=lambda task: (metric.name not in task.metrics, task.group != registry.default_tasks)
    ).name


def _values(estimates: Sequence[Estimate]) -> Array:
    return np.array([estimate.value for estimate in estimates], float)


def _same(one: Sequence[Estimate], other: Sequence[Estimate]) -> bool:
    return len(one) == len(other) and np.allclose(_values(one), _values(other), 0, _TOLERANCE, equal_nan=True)


def _scores(dry_run: DryRun) -> None:
    estimates = dry_run.scores(resamples=1)
    reasons = "; ".join({estimate.reason for estimate in estimates})
    require(
        any(e.value is not None for e in estimates), f"It has no value on {dry_run.planned.name}: {reasons}"
    )
    require(len({e.key for e in estimates}) == len(estimates), "Two of its scores have the same params.")
    json.dumps([dict(estimate.params) for estimate in estimates], allow_nan=False)  # they key the records


def _determinism(dry_run: DryRun) -> None:
    require(
        _same(dry_run.scores(), dry_run.scores()),
        "The same sample gives other scores. Use the sample's seed.",
    )


def _invariances(dry_run: DryRun) -> None:
    random, declared = np.random.default_rng(0), dry_run.planned.metrics[0].invariances
    rotation, shift = np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0], 5 * random.normal(size=WIDTH)
    changes: dict[str, Callable[[Array], Array]] = {
        "rotation": lambda vectors: vectors @ rotation,
        "scale": lambda vectors: 37 * vectors,
        "translation": lambda vectors: vectors + shift,
    }
    before = dry_run.scores()
    for name in changes.keys() & set(declared):
        require(_same(before, dry_run.scores(changes[name])), f"It declares {name}, which changes its score.")
    if "symmetry" in declared and all(part.symmetric for part in dry_run.data.parts()):
        swapped = dry_run.scores(seeds=(1, 0))
        require(_same(before, swapped), "It declares symmetry, and two models' order changes its score.")


def _direction(dry_run: DryRun) -> None:
    better = Traits.of(dry_run.planned.metrics[0]).better
    if dry_run.data.reference or not better:
        raise Undefined("Only between two models is a perfect score known: that of a model with itself.")
    with_itself = dry_run.scores(seeds=(0, 0))
    # The made-up vectors of a perturbed text have nothing in common with those of the intact one.
    intact = [dry_run.data.intact(estimate.condition) is None for estimate in with_itself]
    if not any(intact):
        raise Undefined("It scores only perturbed texts, on which a model need not agree with itself.")
    gain = np.nanmean((_values(with_itself) - _values(dry_run.scores()))[intact])
    require(
        (gain > 0) == (better == "higher"),
        f"A {better} score is not better: a model agrees less with itself.",
    )


def _chance(dry_run: DryRun) -> None:
    if (chance := Traits.of(dry_run.planned.metrics[0]).chance) is None:
        raise Undefined("It leaves its chance level to permutations.")
    values = np.array([_values(dry_run.scores(seeds=(2 * i, 2 * i + 1)))[0] for i in range(_UNRELATED)])
    near = (
        abs(np.nanmean(values) - chance) <= 4 * np.nanstd(values, ddof=1) / np.sqrt(_UNRELATED) + _TOLERANCE
    )
    require(
        near, f"It declares the chance level {chance:g}, and unrelated models score {np.nanmean(values):.3f}."
    )


def _collapsed_vectors(dry_run: DryRun) -> None:
    """They may get no score or a poor one. An exception, or a perfect score, is a fault."""
    traits = Traits.of(dry_run.planned.metrics[0])
    values = _values(dry_run.scores(lambda vectors: np.tile(vectors[0], (len(vectors), 1))))
    perfect = traits.better and np.isclose(values, traits.best).any()
    require(not perfect, "A model that gives every text one vector gets a perfect score. Raise `Undefined`.")


_PROPERTIES = {
    "scores": _scores,
    "determinism": _determinism,
    "invariances": _invariances,
    "direction": _direction,
    "chance": _chance,
    "collapsed vectors": _collapsed_vectors,
}
