"""Whether a task keeps the contract in `align_eval.core`, judged on made-up vectors."""

import pickle
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from align_eval.core import Array, Main, Options, Undefined
from align_eval.harness._check.dry_run import DryRun
from align_eval.harness._check.outcomes import Outcome, require, verified
from align_eval.harness._score.estimates import Estimate
from align_eval.registry import Registry


def check_task(
    task: str, *, plugins: Sequence[object] = (), task_args: Options | None = None, limit: int | None = 100
) -> dict[str, Outcome]:
    """Verify a task, named as `--tasks` names it, on its first `limit` items. No model is loaded.

    Returns each property's outcome, or raises an `AssertionError` that names each failure and its cause.
    """
    dry_run = DryRun.of(task, Registry(plugins), (), task_args, limit)
    return verified("task", _PROPERTIES, dry_run, lambda: bool(dry_run.planned.data))


def _stimuli(dry_run: DryRun) -> None:
    require(dry_run.data.stimuli(), "It has no stimuli.")
    for shown in (*dry_run.data.stimuli(), *dry_run.data.static_stimuli()):
        start, stop = shown.span or (0, len(shown.text))
        inside = 0 <= start < stop <= len(shown.text) and shown.target.strip()
        require(inside, f"The text {shown.text!r} is empty, or its span {shown.span} holds nothing of it.")


def _digest(dry_run: DryRun) -> None:
    again = DryRun(replace(dry_run.planned, data=None), dry_run.limit).data
    same = dry_run.data.digest() == again.digest() and dry_run.data.stimuli() == again.stimuli()
    require(same, "Loaded twice, it differs, so no two runs could be compared. Is a seed or an order unset?")
    sent = pickle.loads(pickle.dumps(dry_run.data))  # as Ray sends it
    require(sent.digest() == again.digest(), "Its digest changes when it is sent to another process.")


def _mains(dry_run: DryRun, estimates: Sequence[Estimate]) -> list[tuple[Main, Estimate]]:
    mains = []
    for main in dry_run.planned.task.main:
        own = [
            e
            for e in estimates
            if (e.metric, e.params, e.condition) == (main.metric, main.params, main.condition)
        ]
        # A task may lack what one of its main scores needs, as norms without ratings do.
        undefined = any(e.metric == main.metric and e.value is None for e in estimates)
        require(len(own) == 1 or undefined, f"{len(own)} of its scores fit {main}, and not one.")
        mains += [(main, estimate) for estimate in own if estimate.value is not None]
    return mains


def _main_scores(dry_run: DryRun) -> None:
    require(dry_run.planned.task.main, "It has no main score, so nothing is ranked or gated.")
    taken = dry_run.planned.traits
    for name in dry_run.planned.task.metrics:
        require(name in taken, f"{name} does not take its samples, which are {dry_run.data.takes.__name__}.")
    require(mains := _mains(dry_run, dry_run.scores()), "None of its main scores has a value.")
    for main, _ in mains:
        require(taken[main.metric].better, f"Neither a higher nor a lower {main.metric} is better.")
        require(
            not (main.layer and dry_run.planned.between_models), "Between models, leave Main.layer unset."
        )


def _resampling(dry_run: DryRun) -> None:
    for main, estimate in _mains(dry_run, dry_run.scores(resamples=4)):
        halves = np.array(estimate.halves)
        moves = np.isnan(halves).all() or np.nanmax(halves) > np.nanmin(halves)
        require(moves, f"{main.metric} is the same on every half. Does `sample` keep to `draw.rows`?")
        blind = f"{main.metric} has no chance level. Does `sample` take one side by `draw.shuffled`?"
        require(estimate.chance is not None, blind)
        for sample in estimate.samples:
            dry_run.data.describe(estimate.condition, sample)


def _missing_vectors(dry_run: DryRun) -> None:
    def with_gaps(vectors: Array) -> Array:
        vectors[:: max(len(vectors) // 3, 20)] = np.nan
        return vectors

    if not _mains(dry_run, estimates := dry_run.scores(with_gaps)):
        raise Undefined("With a few vectors missing, no main score has a value.")
    counted = any(estimate.coverage < 1 for estimate in estimates)  # the gaps may all lie in another part
    require(
        counted, "Missing vectors do not lower its coverage. Does `covered` name every stimulus of a unit?"
    )


_PROPERTIES = {
    "stimuli": _stimuli,
    "digest": _digest,
    "main scores": _main_scores,
    "resampling": _resampling,
    "missing vectors": _missing_vectors,
}
