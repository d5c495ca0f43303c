"""Scores that are made of other scores: over layers, over references, and between conditions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from align_eval.core import Layer, Options
from align_eval.harness._plan.sentence_set import SentenceSet
from align_eval.harness._score.statistics import Estimate, combine

PEAK_METRIC = "ami"
"""A score without a peak of its own is read at the layer where this one peaks."""


def over_layers(layers: Mapping[Layer, Sequence[Estimate]]) -> Iterator[tuple[str, Estimate]]:
    """Each score's `peak` and `mean`, over the layers at which it has a value."""
    curves: dict[tuple[str, str | None, str], dict[Layer, Estimate]] = defaultdict(dict)
    for layer, estimates in layers.items():
        for estimate in estimates:
            curves[estimate.key][layer] = estimate
    scored = {key: {at: e for at, e in curve.items() if e.value is not None} for key, curve in curves.items()}
    guide = next((curve for (metric, *_), curve in scored.items() if metric == PEAK_METRIC), {})
    for key, curve in scored.items():
        if not curve or any(estimate.failed for estimate in curves[key].values()):
            # A layer at which a whole metric is undefined leaves a key that its other layers may not have.
            if curve or not any(other for (metric, *_), other in scored.items() if metric == key[0]):
                lacking = combine(list(curves[key].values()), np.mean)
                yield from (("peak", lacking), ("mean", lacking))
            continue
        first = next(iter(curve.values()))
        chooser = curve if first.own_peak else guide
        best = max(chooser, key=lambda layer: chooser[layer].value or 0.0, default=None)
        if best is None or best not in curve:
            yield (
                "peak",
                replace(first, value=None, details={}, samples=(), reason="AMI has no peak at this score"),
            )
        elif first.own_peak:
            details = {**curve[best].details, "layer": best, **_held_out(list(curve.values()))}
            peak = combine(list(curve.values()), np.fmax.reduce)
            yield "peak", replace(peak, details=details, samples=curve[best].samples)
        else:
            yield "peak", replace(curve[best], details={**curve[best].details, "layer": best})
        yield "mean", combine(list(curve.values()), np.mean)


def _held_out(curve: Sequence[Estimate]) -> Options:
    """Choose the layer on one half of the items, and score it on the other."""
    halves = np.array([estimate.halves for estimate in curve]).reshape(len(curve), -1, 2)
    halves = halves[:, ~np.isnan(halves).any(axis=(0, 2))]
    if len(curve) < 2 or not halves.size:
        return {}
    held_out = np.take_along_axis(halves[:, :, ::-1], halves.argmax(axis=0)[None], axis=0).mean()
    return {"held_out": float(held_out), "selection_bias": float(halves.max(axis=0).mean() - held_out)}


def over_references(each: Sequence[Sequence[Estimate]]) -> list[Estimate]:
    """The mean of each score. It has no value if any reference lacks one."""
    tables = [{estimate.key: estimate for estimate in estimates} for estimates in each]
    means = {}
    for key, estimate in {key: estimate for table in tables for key, estimate in table.items()}.items():
        # Where a whole metric is undefined, its one row has no params.
        parts = [table.get(key) or table.get((*key[:2], "{}")) for table in tables]
        if all(parts):
            means[key] = replace(combine([part for part in parts if part], np.mean), params=estimate.params)
    return list(means.values())


def with_drops(estimates: Sequence[Estimate], data: SentenceSet) -> list[Estimate]:
    """Adds to each perturbed score how far it lies below the intact one."""
    table = {estimate.key: estimate for estimate in estimates}

    def with_drop(estimate: Estimate) -> Estimate:
        intact = data.intact_form(estimate.condition)
        baseline = (
            table.get((estimate.baseline or estimate.metric, intact.name, estimate.key[2]))
            if intact
            else None
        )
        if not baseline or (drop := combine([baseline, estimate], np.subtract.reduce)).value is None:
            return estimate
        return replace(estimate, details={**estimate.details, "drop": drop.value, "drop_ci": drop.interval})

    return [with_drop(estimate) for estimate in estimates]
