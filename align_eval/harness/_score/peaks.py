"""A score's summaries over a model's layers: its mean, and its peak as the metric's `LayerChoice` finds it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from align_eval._intervals import standard_error
from align_eval.core import Array, Layer, Traits
from align_eval.harness._plan.layers import LayerChoice
from align_eval.harness._score.estimates import Estimate, Peak, ScoreKey, combine, mean_of

SPLITS = 4
"""How many fixed pairs of halves a cross-fitted score is the mean over."""

_Curve: TypeAlias = dict[Layer, Estimate]
"""One score at each layer where it has a value."""


def over_layers(
    layers: Mapping[Layer, Sequence[Estimate]],
    traits: Mapping[str, Traits],
    guides: Mapping[str, Traits] | None = None,
) -> Iterator[tuple[str, Estimate]]:
    """The `peak` and `mean` of each score of the metrics in `traits`. `guides` are those that are only followed."""
    every: dict[ScoreKey, dict[Layer, Estimate]] = defaultdict(dict)
    for layer, estimates in layers.items():
        for estimate in estimates:
            every[estimate.key][layer] = estimate
    curves = {
        key: {at: e for at, e in scores.items() if e.value is not None} for key, scores in every.items()
    }
    signs = {name: -1 if own.better == "lower" else 1 for name, own in {**traits, **(guides or {})}.items()}

    def first_curve(metric: str, condition: str | None) -> _Curve:
        return next((curve for key, curve in curves.items() if curve and key[:2] == (metric, condition)), {})

    for key, curve in curves.items():
        if key.metric not in traits:
            continue
        choice, failed = LayerChoice.of(traits[key.metric]), any(e.failed for e in every[key].values())
        if curve and not failed:
            mean = mean_of(list(curve.values()), traits[key.metric])
            if choice.guide:
                peak = _following(curve, choice.guide, first_curve(choice.guide, key.condition), signs)
            elif choice.cross_fits and len(curve) > 1:
                peak = _cross_fitted_peak(curve, signs[key.metric], mean)
            else:
                peak = _best_peak(curve, signs[key.metric])
        elif (
            not failed
            and first_curve(key.metric, key.condition)
            and (key.params != "{}" or len(every[key]) < len(layers))
        ):
            # A further form without a value needs no summary. Nor does the key that a layer leaves at which
            # the whole metric is undefined, and that its other layers lack.
            continue
        else:
            peak = mean = combine(list(every[key].values()), np.mean)
        yield "peak", peak
        if not choice.cross_fits:
            yield "mean", mean


def _best_layer(curve: _Curve, sign: int) -> Layer:
    return max(curve, key=lambda layer: sign * (curve[layer].value or 0.0))


def _described_by(summary: Estimate, curve: _Curve, peak: Peak) -> Estimate:
    """The summary's numbers, with all else that is known of the score at the peak's layer."""
    best = curve[peak.layer]
    return replace(
        summary,
        peak=peak,
        details=best.details,
        samples=best.samples,
        flag=best.flag,
        covered=best.covered,
        drop=best.drop,
    )


def _following(curve: _Curve, guide: str, guide_curve: _Curve, signs: Mapping[str, int]) -> Estimate:
    """The score at the layer where another metric peaks."""
    if not guide_curve or (layer := _best_layer(guide_curve, signs[guide])) not in curve:
        why = f"{guide} has no peak at this score"
        first = next(iter(curve.values()))
        return replace(first, value=None, reason=why, details={}, samples=(), covered=None, drop=None)
    return replace(curve[layer], peak=Peak(layer))


def _best_peak(curve: _Curve, sign: int) -> Estimate:
    """The best layer's score. The halves behind its interval also show how much it owes to being chosen."""
    extreme: Callable[..., Array] = np.fmax.reduce if sign > 0 else np.fmin.reduce
    peak = Peak(_best_layer(curve, sign))
    halves = np.array([estimate.halves for estimate in curve.values()]).reshape(len(curve), -1, 2)
    halves = halves[:, ~np.isnan(halves).any(axis=(0, 2))]
    if len(curve) > 1 and halves.size:
        as_one_draw = halves.reshape(len(curve), 1, -1)
        (score,) = _held_out(as_one_draw, as_one_draw, sign)
        bias = sign * (sign * halves).max(axis=0).mean() - score
        peak = peak._replace(held_out=float(score), selection_bias=float(bias))
    best = combine(list(curve.values()), extreme)
    if len(curve) > 1:
        best = replace(best, known_chance=None)  # that of one layer is too low for the best of several
    return _described_by(best, curve, peak)


def _cross_fitted_peak(curve: _Curve, sign: int, mean: Estimate) -> Estimate:
    """The layer that it names, and its per-item results, are those of the best layer on all the units."""
    if not (split := [estimate for estimate in curve.values() if estimate.inner]):
        return replace(
            mean, value=None, reason="it has no value on half of the items, so no layer can be chosen"
        )
    # A score that no layer changes, such as the covariates' own, leaves nothing to choose.
    is_flat = all((each.value, each.inner) == (split[0].value, split[0].inner) for each in curve.values())
    peak = mean if is_flat and len(split) > 1 else cross_fitted(split, sign)
    return _described_by(peak, curve, Peak(_best_layer(curve, sign), cross_fitted=True))


def cross_fitted(curve: Sequence[Estimate], sign: int) -> Estimate:
    """The score of a layer that was chosen on other units than it is scored on.

    The whole procedure is repeated in each draw, so the interval and chance are this score's own.
    """
    by_kind = {}
    for kind in curve[0].inner:
        halves = np.array([estimate.inner[kind] for estimate in curve])
        choosing = np.array([estimate.choosing.get(kind, estimate.inner[kind]) for estimate in curve])
        by_kind[kind] = _held_out(halves, choosing, sign).tolist()
    mean, (value,) = combine(curve, np.mean), by_kind["whole"]
    if np.isnan(value):
        return replace(mean, value=None, reason="there are too few items to choose a layer on half of them")
    top = max(curve, key=lambda estimate: sign * (estimate.value or 0.0))
    best, least = top.value or 0.0, 0.0
    if top.from_influence:
        # Halves of the words leave out the units that straddle them. What that does to the best layer is 0 on
        # average, so it is taken out as noise, and a layer that is chosen every time gives just its own score.
        value += best - float(np.mean(top.inner["whole"]))
        # On so few units the choice is less sure than the halves show, so no peak is surer than its layer.
        least, _ = standard_error(top.halves) or (0.0, 0)
    widened = _widened(by_kind.get("half", ()), least, (best - value) / 2)
    return replace(mean, value=value, halves=widened, permuted=by_kind.get("permuted", ()))


def _held_out(halves: Array, choosing: Array, sign: int) -> Array:
    """For layers x draws x 2S values: each draw's mean score on a half, at the layer that is best on the other."""
    pairs, guides = (values.reshape(*halves.shape[:2], -1, 2) for values in (halves, choosing))
    chosen = np.nan_to_num(sign * guides, nan=-np.inf).argmax(axis=0)
    scores = np.take_along_axis(pairs[..., ::-1], chosen[None], axis=0)[0]
    scores[np.isnan(guides).all(axis=0)] = np.nan  # no layer could be chosen
    return np.ma.masked_invalid(scores.reshape(len(scores), -1)).mean(axis=1).filled(np.nan)


def _widened(halves: Sequence[float], least: float, by: float) -> list[float]:
    """The halves, spread about their mean so that their standard error, raised to `least`, gains `by` in quadrature.

    A score far below the best layer's means that the choice of a layer often failed. On another sample it may
    not, and the halves of this one cannot show that. Spreading them carries the doubt into paired tests and means.
    """
    error, _ = standard_error(halves) or (0.0, 0)
    if not error:
        return list(halves)
    mean = np.nanmean(halves)
    return (mean + (np.array(halves) - mean) * np.hypot(max(error, least), by) / error).tolist()
