"""The score of a layer that was chosen on other units than it is scored on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from align_eval._intervals import standard_error
from align_eval.core import Array, Options
from align_eval.harness._score.statistics import Estimate, combine

SPLITS = 4
"""How many fixed pairs of halves a cross-fitted score is the mean over."""


def held_out(halves: Array, choosing: Array, sign: int) -> Array:
    """For layers x draws x 2S values: each draw's mean score on a half, at the layer that is best on the other."""
    pairs, guides = (each.reshape(*halves.shape[:2], -1, 2) for each in (halves, choosing))
    chosen = np.nan_to_num(sign * guides, nan=-np.inf).argmax(axis=0)
    scores = np.take_along_axis(pairs[..., ::-1], chosen[None], axis=0)[0]
    scores[np.isnan(guides).all(axis=0)] = np.nan  # no layer could be chosen
    return np.ma.masked_invalid(scores.reshape(len(scores), -1)).mean(axis=1).filled(np.nan)


def cross_fitted(curve: Sequence[Estimate], sign: int) -> Estimate:
    """The whole procedure is repeated in each draw, so the interval and chance are this score's own."""
    found = {}
    for kind in curve[0].inner:
        halves = np.array([estimate.inner[kind] for estimate in curve])
        choosing = np.array([estimate.choosing.get(kind, estimate.inner[kind]) for estimate in curve])
        found[kind] = held_out(halves, choosing, sign).tolist()
    together, (value,) = combine(curve, np.mean), found["whole"]
    if np.isnan(value):
        return replace(
            together, value=None, reason="there are too few items to choose a layer on half of them"
        )
    best = sign * max(sign * (estimate.value or 0.0) for estimate in curve)
    spread = widened(found.get("half", ()), (best - value) / 2)
    return replace(together, value=value, halves=spread, permuted=found.get("permuted", ()))


def widened(halves: Sequence[float], by: float) -> list[float]:
    """The halves, spread about their mean so that their standard error gains `by` in quadrature.

    A score far below the best layer's means that the choice of a layer often failed. On another sample it may
    not, and the halves of this one cannot show that. Spreading them carries the doubt into paired tests and means.
    """
    error, _ = standard_error(halves) or (0.0, 0)
    if not error:
        return list(halves)
    mean = np.nanmean(halves)
    return (mean + (np.array(halves) - mean) * np.hypot(error, by) / error).tolist()


def selection(curve: Sequence[Estimate], sign: int) -> Options:
    """For a plain peak: how much its best layer owes to being chosen, from the halves behind its interval."""
    halves = np.array([estimate.halves for estimate in curve]).reshape(len(curve), -1, 2)
    halves = halves[:, ~np.isnan(halves).any(axis=(0, 2))]
    if len(curve) < 2 or not halves.size:
        return {}
    (score,) = held_out(one_draw := halves.reshape(len(curve), 1, -1), one_draw, sign)
    return {
        "held_out": float(score),
        "selection_bias": float(sign * (sign * halves).max(axis=0).mean() - score),
    }
