"""The compiled loops for k-means on a Gram matrix (greedy k-means++, then Lloyd), and for measuring a partition.

Labels are whole numbers from 0, and may skip some.
"""

import math

import numpy as np

from align_eval.core import Array
from align_eval.metrics._compile import compiled

_MOST_ITERATIONS = 300
_BETTER = 1 - 1e-10
"""A later choice must win by more than rounding, so that exact ties fall alike on any number of threads."""
_ROUNDING = 1e-10
"""A squared distance under this share of the variance is zero, or rounding would part equal vectors."""

_kernel = compiled(fastmath=True, error_model="numpy")


@_kernel
def _seed_centres(gram: Array, squares: Array, k: int, trials: int, draws: Array) -> Array:
    n = len(gram)
    centres = np.empty(k, np.int64)
    centres[0] = int(draws[0] * n)
    nearest = np.maximum(squares + squares[centres[0]] - 2 * gram[centres[0]], 0)
    for c in range(1, k):
        cumulative = np.cumsum(nearest)
        least = 1e300
        for draw in draws[1 + (c - 1) * trials : 1 + c * trials]:
            candidate = min(int(np.searchsorted(cumulative, draw * cumulative[-1])), n - 1)
            row, potential = gram[candidate], 0.0
            for i in range(n):
                potential += min(nearest[i], squares[i] + squares[candidate] - 2 * row[i])
            if potential < least * _BETTER:
                centres[c], least = candidate, potential
        row = gram[centres[c]]
        for i in range(n):
            nearest[i] = max(min(nearest[i], squares[i] + squares[centres[c]] - 2 * row[i]), 0)
    return centres


@_kernel
def _assign(products: Array, sizes: Array, members: Array, squares: Array) -> tuple[Array, Array]:
    """Each item's nearest centre and squared distance. `products[c, i]` sums item i's with c's members."""
    n, rounding = len(squares), _ROUNDING * squares.mean()
    lengths = np.zeros(len(sizes))
    for i in range(n):
        if members[i] >= 0:
            lengths[members[i]] += products[members[i], i]
    labels, distances = np.zeros(n, np.int64), np.full(n, 1e300)
    for c in range(len(sizes)):
        if sizes[c]:
            row, length, factor = products[c], lengths[c] / sizes[c] ** 2, 2 / sizes[c]
            for i in range(n):
                distance = squares[i] + length - factor * row[i]
                distance = distance if distance > rounding else 0.0
                closer = distance < distances[i] * _BETTER
                labels[i] = c if closer else labels[i]
                distances[i] = distance if closer else distances[i]
    return labels, distances


@_kernel
def _lloyd(gram: Array, squares: Array, centres: Array) -> tuple[Array, float]:
    n, k = len(gram), len(centres)
    products, sizes = np.zeros((k, n)), np.zeros(k)
    members, labels, distances = np.full(n, -1), np.full(n, -1), np.zeros(n)
    for c in range(k):
        labels[centres[c]] = c
    for _ in range(_MOST_ITERATIONS):
        moved = np.flatnonzero(labels != members)
        if not len(moved):
            break
        for i in moved:
            for cluster, sign in ((members[i], -1.0), (labels[i], 1.0)):
                if cluster >= 0:
                    sizes[cluster] += sign
                    row, own = products[cluster], gram[i]
                    for j in range(n):
                        row[j] += sign * own[j]
        members = labels
        labels, distances = _assign(products, sizes, members, squares)
        # An emptied cluster restarts from the item that lies farthest from its centre.
        for empty in np.flatnonzero(np.bincount(labels, minlength=k) == 0):
            farthest = np.argmax(distances)
            if distances[farthest] > 0:
                labels[farthest], distances[farthest] = empty, 0.0
    return labels, distances.sum()


@_kernel
def best_partition(gram: Array, k: int, trials: int, draws: Array) -> Array:
    """The partition of least inertia, from one start for each row of uniform `draws`."""
    squares = np.diag(gram).copy()
    best, least = np.zeros(len(gram), np.int64), 1e300
    for start in draws:
        labels, inertia = _lloyd(gram, squares, _seed_centres(gram, squares, k, trials, start))
        if inertia < least * _BETTER:
            best, least = labels, inertia
    return best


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
    squares, out = np.diag(gram).copy(), np.empty_like(gram)
    for i in range(len(gram)):
        for j in range(len(gram)):
            out[i, j] = math.sqrt(max(squares[i] + squares[j] - 2 * gram[i, j], 0))
    return out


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
    out, means = np.empty((n, n)), np.empty(n)
    for i in range(n):
        source = gram[rows[i]]
        for j in range(n):
            out[i, j] = source[np.uint64(rows[j])]
        means[i] = out[i].mean()
    means -= means.mean() / 2
    for i in range(n):
        for j in range(n):
            out[i, j] -= means[i] + means[j]
    return out
