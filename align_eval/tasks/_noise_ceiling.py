"""How well anything could correlate with mean ratings, given how much the raters disagree."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from align_eval.core import Array
from align_eval.tasks._sampling import shuffled

_SPLITS = 100


def noise_ceiling(panels: Sequence[Array]) -> float:
    """The Spearman correlation, over all items, to expect between the mean ratings and their true values.

    A panel is items x raters, with NaN for a blank. Each has its own raters, so each is halved on its own.
    With r the mean correlation between two halves' means, the full means have the reliability
    2r / (1 + r) (Spearman-Brown). That is what a second set of raters would score. A model has no
    rater noise of its own, so it can reach the square root.
    """
    from scipy.stats import spearmanr

    def agreement(split: int) -> float:
        mixed = [panel[:, shuffled(range(panel.shape[1]), (split, i))] for i, panel in enumerate(panels)]
        halves = np.array(
            [np.concatenate([np.nanmean(p[:, half::2], axis=1) for p in mixed]) for half in (0, 1)]
        )
        return spearmanr(*halves[:, ~np.isnan(halves).any(axis=0)]).statistic

    # A half may lack an item, which is then left out, or be constant, which gives NaN.
    with warnings.catch_warnings(action="ignore"):
        return float(reachable(np.nanmean([agreement(split) for split in range(_SPLITS)])))


def reachable(r: Array | np.floating[Any]) -> Array:
    """The square root of 2r / (1 + r). It keeps the sign of r, so that a mean over noisy estimates can be 0."""
    return np.sign(r) * np.sqrt(2 * np.abs(r) / (1 + np.abs(r)))
