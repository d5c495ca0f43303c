"""How far two partitions agree, from their table of counts. Tests hold each measure to scikit-learn's.

An interval for the best layer takes thousands of them, and scikit-learn spends most of a call on checks.
"""

import math
from functools import lru_cache

import numpy as np

from align_eval.core import Array

_EPSILON = float(np.finfo(float).eps)


def counts(labels: Array, clusters: Array) -> Array:
    """How many items each category shares with each cluster, leaving out the empty ones."""
    height, width = labels.max() + 1, clusters.max() + 1
    table = np.bincount(labels * width + clusters, minlength=height * width).reshape(height, width)
    return table[table.any(axis=1)][:, table.any(axis=0)]


def _entropy(sizes: Array) -> float:
    p = sizes[sizes > 0] / sizes.sum()
    return float(-p @ np.log(p))


def _information(table: Array) -> tuple[float, float]:
    """The mutual information, and the mean of the two entropies."""
    apart = _entropy(table.sum(axis=0)) + _entropy(table.sum(axis=1))
    return max(apart - _entropy(table), 0), apart / 2


@lru_cache(64)  # permuting the labels leaves the sizes as they are
def _expected_information(sizes: tuple[int, ...], others: tuple[int, ...]) -> float:
    from align_eval.metrics._concepts.kernels import expected_information

    return expected_information(np.array(sizes), np.array(others))


def normalised_information(table: Array) -> float:
    information, most = _information(table)
    return information / most


def adjusted_information(table: Array) -> float:
    information, most = _information(table)
    expected = _expected_information(*(tuple(table.sum(axis=axis).tolist()) for axis in (0, 1)))
    return (information - expected) / max(most - expected, _EPSILON)


def adjusted_rand(table: Array) -> float:
    both, one, other = (int(np.vdot(n, n - 1)) // 2 for n in (table, table.sum(axis=0), table.sum(axis=1)))
    expected = one * other / math.comb(int(table.sum()), 2)
    return (both - expected) / ((one + other) / 2 - expected)
