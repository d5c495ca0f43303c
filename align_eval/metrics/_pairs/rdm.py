"""One model's representational dissimilarity matrix, ranked once for all its partners."""

from typing import NamedTuple

import numpy as np

from align_eval.core import Array, Representation, Undefined
from align_eval.metrics._common import centred, require_items

STEPS = 2**29
"""Distances are whole multiples of 1 / STEPS: 2e-9, coarse enough that float64 rounding leaves ties tied."""
_MOST_ITEMS = 2**16 - 1  # an item's index fills 16 bits of a sort key
_BLOCK = 256


class Rdm(NamedTuple):
    """Three values for each pair i < j, in row order: ten bytes a pair."""

    distance: Array
    """Correlation distance, in steps."""
    rank: Array
    """Twice the distance's rank among all pairs, from 0. Ties get their average."""
    reach: Array
    """The least k at which either item is among the other's k nearest. A tie goes to the lower index."""


def directions(rows: Array) -> Array:
    """Rescales float64 rows in place, so that their dot products are their Pearson correlations."""
    total = np.vdot(rows, rows)
    rows -= rows.mean(axis=1, keepdims=True)
    squares = np.einsum("ij,ij->i", rows, rows)
    if squares.min() <= 1e-24 * total:
        raise Undefined("a centred vector is constant, so its correlation distance is undefined")
    rows /= np.sqrt(squares)[:, None]
    return rows


def in_steps(correlations: Array) -> Array:
    return np.rint((1 - correlations) * STEPS)


def rdm(model: Representation) -> Rdm:
    """Subtract the mean vector, take correlation distances, and rank them."""
    from align_eval.metrics._pairs import rdm_kernels

    require_items(model.vectors, 3)
    if len(model.vectors) > _MOST_ITEMS:
        raise Undefined(f"{len(model.vectors)} items are too many; the limit is {_MOST_ITEMS}")
    rows = directions(centred(model.vectors))
    distance, keys = _sorted_keys(rows) if model.device == "cpu" else sorted_keys_on(model.device, rows)
    # numpy asks for huge pages, which numba does not, and the kernels write all over these arrays.
    rank, reach = np.empty(len(keys), np.uint32), np.empty(len(keys), np.uint16)
    rdm_kernels.fill_ranks(keys, len(rows), rank)  # two passes are faster than one that fills both
    rdm_kernels.fill_reaches(keys, len(rows), reach)
    return Rdm(distance, rank, reach)


def _sorted_keys(rows: Array) -> tuple[Array, Array]:
    """The distances, and each pair's (distance, i, j) packed into 64 bits, so that one plain sort ranks them."""
    from align_eval.metrics._pairs import rdm_kernels

    n = len(rows)
    keys = np.empty(n * (n - 1) // 2, np.int64)
    distance, scratch = np.empty(len(keys), np.uint32), np.empty(_BLOCK * n)
    for start in range(0, n, _BLOCK):
        block, rest = rows[start : start + _BLOCK], rows[start:]
        correlations = scratch[: len(block) * len(rest)].reshape(len(block), len(rest))
        rdm_kernels.pack(np.matmul(block, rest.T, out=correlations), start, STEPS, distance, keys)
    keys.sort()
    return distance, keys


def sorted_keys_on(device: str, rows: Array) -> tuple[Array, Array]:
    """The same, multiplied and sorted by torch on a GPU."""
    import torch

    x = torch.from_numpy(rows).to(device)
    index = torch.arange(len(x), device=device)
    blocks = []
    for start in range(0, len(x), _BLOCK):
        i, j = index[start : start + _BLOCK, None], index[None, start:]
        steps = ((1 - x[start : start + _BLOCK] @ x[start:].T) * STEPS).round().long()
        blocks.append((steps << 32 | i << 16 | j)[i < j])
    keys = torch.cat(blocks)
    return (keys >> 32).int().cpu().numpy().view(np.uint32), keys.sort().values.cpu().numpy()
