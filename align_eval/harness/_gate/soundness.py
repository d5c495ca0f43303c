"""The checks that a score cannot make of itself: that no item dropped out, and that the vectors are sound."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from align_eval._results import Record, differ, grouped
from align_eval._results.migration import counts_unscored_groups
from align_eval._results.record import Health
from align_eval.harness._gate.judging import STILL, Change, coverage_of
from align_eval.harness._gate.matching import Match
from align_eval.harness._gate.runs import GatedResults

_KEPT_DISTINCT = 0.95
_KEPT_RANK = 0.5
_NORM_FACTOR = 10


def coverage(matches: Sequence[Match]) -> Change:
    """For one model and task, the score that lost most of its items."""
    changes = [
        Change(
            each.record,
            kind="coverage",
            verdict="worse" if why else "ok",
            old=coverage_of(each.old),
            new=coverage_of(each.new),
            note=why,
        )
        for each in matches
        for why in [next(filter(None, map(_loss, each.old, each.new)), "")]
    ]
    return min(changes, key=lambda change: (not change.failed, change.difference))


def _loss(before: Record, now: Record) -> str:
    was, has = before.details.coverage, now.details.coverage
    if now.n < before.n:
        return f"{before.n - now.n} of the {before.n} items or groups that OLD scored have dropped out"
    health = now.health
    recounted = not counts_unscored_groups(before) and health and health.vectors == health.stimuli
    if has < was - 1e-9 and not recounted:
        return "items that OLD scored have dropped out"
    digests = {record.details.covered for record in (before, now)}
    if math.isclose(has, was) and None not in digests and len(digests) > 1:
        return "items that OLD scored have dropped out, and as many others have come in"
    old, new = (record.details.lacking for record in (before, now))
    if new and len(old) == len(new) and int(new, 16) & ~int(old, 16):
        return "items that OLD scored have dropped out, though more have come in"
    return ""


def health(scores: Match, old: GatedResults, new: GatedResults, improved: bool) -> list[Change]:
    """For one model and task, each way in which a layer's vectors have decayed; or else one entry."""
    before, now = (
        {record.layer: record for record in run.run_of(side[0]) if record.health}
        for run, side in ((old, scores.old), (new, scores.new))
    )
    entry = partial(Change, kind="health")
    if not (before and now):
        note = f"{'NEW' if before else 'OLD'} does not record the health of its vectors"
        return [entry(scores.record, verdict="skipped", note=note)]
    pairs = [(_counterpart(record, list(before.values()), scores), record) for record in now.values()]
    if not any(earlier for earlier, _ in pairs):
        return [entry(scores.record, verdict="skipped", note="the runs encoded no layer in common")]
    faults = [
        entry(record, verdict="worse", old=was, new=has, note=what)
        for earlier, record in pairs
        if earlier and earlier.health and record.health
        for what, was, has in _decay(earlier.health, record.health, improved)
    ]
    return [
        replace(alike[-1], note=f"{what}, {_at(alike)}")
        for what, alike in grouped(faults, lambda fault: fault.note).items()
    ] or [entry(scores.record, verdict="ok")]


def _at(faults: Sequence[Change]) -> str:
    return f"at {'layers' if len(faults) > 1 else 'layer'} {', '.join(str(f.score.layer) for f in faults)}"


def _counterpart(record: Record, earlier: Sequence[Record], scores: Match) -> Record | None:
    """OLD's layer that does the same work: the main score's, or the one at the same relative depth."""
    layer = scores.old[0].layer if record.layer == scores.new[0].layer else record.layer
    same = next((each for each in earlier if each.layer == layer), None)
    depth, deep = record.depth, [each for each in earlier if each.depth is not None]
    if depth is None or not deep or layer != record.layer:
        return same
    nearest = min(deep, key=lambda each: abs((each.depth or 0) - depth))
    step = max((each.depth or 0) / (int(each.layer) or 1) for each in deep)
    return nearest if abs((nearest.depth or 0) - depth) <= step / 2 + 1e-9 else None


def _decay(was: Health, has: Health, improved: bool) -> Iterator[tuple[str, float, float]]:
    if was.constant or not was.vectors or not has.vectors:  # a loss of vectors is one of coverage
        return
    if has.constant:
        yield "every vector is the same", was.distinct, has.distinct
        return
    old, new = (each.distinct / each.vectors for each in (was, has))
    if new < _KEPT_DISTINCT * old:
        yield "the share of distinct vectors fell", old, new
    old, new = _spread(was), _spread(has)
    if new > _NORM_FACTOR * old:
        yield "extreme norms: the greatest factor between a vector's length and the median rose", old, new
    # A narrower model has less room, and one that has shed noise has a lower rank and better scores.
    old, new = was.effective_rank, has.effective_rank
    if new < _KEPT_RANK * old * min(has.width / was.width, 1) and not improved:
        yield "the effective rank fell", old, new


def _spread(health: Health) -> float:
    least, median, greatest = (max(norm, 1e-9 * health.norms[2]) for norm in health.norms)
    return max(greatest / median, median / least)


def only_the_weights_differ(matches: Sequence[Match], old: GatedResults, new: GatedResults) -> bool:
    """Whether a model has other weights, while every score and every layer's health show the same vectors."""
    pairs = [
        (earlier, record)
        for each in matches
        for before in [{other.key: other for other in old.run_of(each.old[0])}]
        for record in new.run_of(each.new[0])
        if (earlier := before.get(record.key))
    ]
    return any(
        differ(a.model_fingerprints, b.model_fingerprints) and a.health and b.health for a, b in pairs
    ) and all(itertools.starmap(_alike, pairs))


def _alike(old: Record, new: Record) -> bool:
    """Up to the rounding in which two machines differ. Norms are stored to four digits, and ranks to two decimals."""
    if old.health and new.health:
        if not np.allclose(old.health.norms, new.health.norms, rtol=1e-3):
            return False
        if abs(old.health.effective_rank - new.health.effective_rank) > 0.015:
            return False
    return abs((old.value or 0.0) - (new.value or 0.0)) < STILL
