"""The compiled loops that measure a partition. Labels are whole numbers from 0, and may skip some."""

import math

import numpy as np

from align_eval.core import Array
from align_eval.metrics._compile import compiled

_kernel = compiled(fastmath=True, error_model="numpy")


@_kernel
def expected_information(sizes: Array, others: Array) -> float:
    """The mean mutual information of random partitions with these sizes (Vinh et al., 2010)."""
    n = sizes.sum()
    log = np.log(np.maximum(np.arange(n + 1), 1))
    factorial = np.array([math.lgamma(i + 1) for i in range(n + 1)])  # its logarithm
    total = 0.0
    for a in sizes:
        for b in others:
            ways = factorial[a] + factorial[b] + factorial[n - a] + factorial[n - b] - factorial[n]
            for both in range(max(a + b - n, 1), min(a, b) + 1):
                cells = factorial[both] + factorial[a - both] + factorial[b - both]
                chance = math.exp(ways - cells - factorial[n - a - b + both])
                total += chance * both / n * (log[n] + log[both] - log[a] - log[b])
    return total


@_kernel
def distances(gram: Array) -> Array:
    squares, found = np.diag(gram).copy(), np.empty_like(gram)
    for i in range(len(gram)):
        for j in range(len(gram)):
            found[i, j] = math.sqrt(max(squares[i] + squares[j] - 2 * gram[i, j], 0))
    return found


@_kernel
def silhouette(distance: Array, labels: Array) -> float:
    """The mean of (b - a) / max(a, b), for an item's mean distance a to its cluster and b to the next."""
    n, sizes = len(labels), np.bincount(labels)
    sums = np.zeros((len(sizes), n))
    for i in range(n):
        row, own = sums[labels[i]], distance[i]
        for j in range(n):
            row[j] += own[j]
    total = 0.0
    for i in range(n):
        if sizes[labels[i]] > 1:
            a, b = sums[labels[i], i] / (sizes[labels[i]] - 1), 1e300
            for c in range(len(sizes)):
                if sizes[c] and c != labels[i]:
                    b = min(b, sums[c, i] / sizes[c])
            total += (b - a) / max(a, b) if max(a, b) else 0.0
    return total / n


@_kernel
def distortion(gram: Array, labels: Array) -> float:
    """The mean squared distance to the centroid, which is half that between a cluster's members."""
    squares, total = np.diag(gram).copy(), 0.0
    for cluster in range(labels.max() + 1):
        members = np.flatnonzero(labels == cluster)
        for at, i in enumerate(members):
            for j in members[:at]:
                total += max(squares[i] + squares[j] - 2 * gram[i, j], 0) / len(members)
    return total / len(labels)


@_kernel
def recentred(gram: Array, rows: Array) -> Array:
    """The Gram matrix of some of the rows, about their own mean."""
    n = len(rows)
    found, means = np.empty((n, n)), np.empty(n)
    for i in range(n):
        source = gram[rows[i]]
        for j in range(n):
            found[i, j] = source[np.uint64(rows[j])]
        means[i] = found[i].mean()
    means -= means.mean() / 2
    for i in range(n):
        for j in range(n):
            found[i, j] -= means[i] + means[j]
    return found
