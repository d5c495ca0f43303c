"""The uncertainty of a score, from its values on complementary halves of the items.

Given the differences between two models' values on the same halves, the same formula is the paired test.
"""

import math
from collections.abc import Sequence

import numpy as np

from align_eval.core import Array


def standard_error(halves: Sequence[float] | Array) -> tuple[float, int] | None:
    """SE^2 = mean((h1 - h2)^2) / 4 over the splits, and their number. None if most are undefined."""
    gaps = np.diff(np.array(halves, float).reshape(-1, 2)).ravel()
    known = gaps[~np.isnan(gaps)]
    if not len(known) or 2 * len(known) < len(gaps):
        return None
    return math.sqrt(np.mean(known**2) / 4), len(known)


def margin_of_error(halves: Sequence[float] | Array, level: float = 0.95) -> float | None:
    if (found := standard_error(halves)) is None:
        return None
    error, splits = found
    return t_value(splits, level) * error


def t_value(splits: float, level: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(splits, (1 + level) / 2))
