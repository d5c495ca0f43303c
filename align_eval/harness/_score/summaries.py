"""Scores that are made of other scores: over layers, over references, and between conditions."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from align_eval.core import Judgements, Layer, Options, Traits
from align_eval.harness._score.cross_fit import cross_fitted, selection
from align_eval.harness._score.statistics import Estimate, combine

_Curve: TypeAlias = dict[Layer, Estimate]


def over_layers(
    layers: Mapping[Layer, Sequence[Estimate]], traits: Mapping[str, Traits]
) -> Iterator[tuple[str, Estimate]]:
    """Each score's `peak` and `mean`, over the layers at which it has a value."""
    curves: dict[tuple[str, str | None, str], _Curve] = defaultdict(dict)
    for layer, estimates in layers.items():
        for estimate in estimates:
            curves[estimate.key][layer] = estimate
    scored = {key: {at: e for at, e in curve.items() if e.value is not None} for key, curve in curves.items()}

    def first_curve(metric: str, condition: str | None) -> _Curve:
        return next((curve for key, curve in scored.items() if curve and key[:2] == (metric, condition)), {})

    for (metric, condition, params), curve in scored.items():
        every, rule = list(curves[metric, condition, params].values()), traits[metric].peak
        if not curve or any(estimate.failed for estimate in every):
            # A layer at which a whole metric is undefined leaves a key that its other layers may not have.
            if not (curve or any(estimate.failed for estimate in every)) and first_curve(metric, condition):
                continue
            peak = mean = combine(every, np.mean)
        else:
            mean = combine(list(curve.values()), np.mean)
            if rule == "cross_fitted":
                peak = _cross_fitted_peak(curve, _sign(traits[metric]))
            elif rule == "own":
                peak = _own_peak(curve, _sign(traits[metric]))
            else:
                peak = _peak_of(curve, rule, first_curve(rule, condition), _sign(traits[rule]))
        yield "peak", peak
        if rule != "cross_fitted":
            yield "mean", mean


def _sign(traits: Traits) -> int:
    return -1 if traits.better == "lower" else 1


def _best(curve: _Curve, sign: int) -> Layer:
    return max(curve, key=lambda layer: sign * (curve[layer].value or 0.0))


def _at_best(peak: Estimate, curve: _Curve, sign: int, more: Options) -> Estimate:
    best = curve[layer := _best(curve, sign)]
    return replace(
        peak, details={**best.details, "layer": layer, **more}, samples=best.samples, flag=best.flag
    )


def _own_peak(curve: _Curve, sign: int) -> Estimate:
    extreme: Callable[..., np.ndarray] = np.fmax.reduce if sign > 0 else np.fmin.reduce
    estimates = list(curve.values())
    return _at_best(combine(estimates, extreme), curve, sign, selection(estimates, sign))


def _cross_fitted_peak(curve: _Curve, sign: int) -> Estimate:
    """Its `layer` and per-item results are those of the layer that is best on all the units."""
    if len(curve) == 1:
        return _own_peak(curve, sign)
    if not (split := [estimate for estimate in curve.values() if estimate.inner]):
        why = "it has no value on half of the items, so no layer can be chosen"
        return replace(combine(list(curve.values()), np.mean), value=None, reason=why)
    return _at_best(cross_fitted(split, sign), curve, sign, {"cross_fitted": True})


def _peak_of(curve: _Curve, name: str, guide: _Curve, sign: int) -> Estimate:
    """The score at the layer where another metric peaks."""
    if not guide or (layer := _best(guide, sign)) not in curve:
        why = f"{name} has no peak at this score"
        return replace(next(iter(curve.values())), value=None, details={}, samples=(), reason=why)
    return replace(curve[layer], details={**curve[layer].details, "layer": layer})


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


def with_drops(estimates: Sequence[Estimate], data: Judgements) -> list[Estimate]:
    """Adds to each perturbed score how far it lies below the intact one."""
    table = {estimate.key: estimate for estimate in estimates}

    def with_drop(estimate: Estimate) -> Estimate:
        intact = data.intact(estimate.condition)
        baseline = (
            table.get((estimate.baseline or estimate.metric, intact.condition, estimate.key[2]))
            if intact
            else None
        )
        if not baseline or (drop := combine([baseline, estimate], np.subtract.reduce)).value is None:
            return estimate
        return replace(estimate, details={**estimate.details, "drop": drop.value, "drop_ci": drop.interval})

    return [with_drop(estimate) for estimate in estimates]


def over_model_pairs(values: Mapping[tuple[str, str], float]) -> Options:
    """The mean over directed pairs of models, with the paper's SEM and a jackknife over models.

    Pairs share models, so the SEM, which takes them as independent, is too small.
    """
    models = sorted({model for pair in values for model in pair})
    directions = {
        pair: [values[each] for each in (pair, pair[::-1]) if each in values]
        for pair in itertools.combinations(models, 2)
    }
    pairs = {pair: np.mean(found) for pair, found in directions.items() if found}
    rests = [[value for pair, value in pairs.items() if model not in pair] for model in models]
    means = list(pairs.values())
    return {
        "mean": float(np.mean(means)),
        "sem": float(np.std(means, ddof=1) / math.sqrt(len(means))) if len(means) > 1 else None,
        "jackknife_se": (
            math.sqrt((len(models) - 1) * np.var([np.mean(rest) for rest in rests])) if all(rests) else None
        ),
        "models": len(models),
    }
