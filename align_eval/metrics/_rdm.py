"""One model's representational dissimilarity matrix, ranked once for all its partners."""

from typing import NamedTuple

import numpy as np

from align_eval.core import Array, Representation, Undefined
from align_eval.metrics._common import centred, require_items, unit_length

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


def directions(deviations: Array) -> Array:
    """Rows whose dot products are the Pearson correlations of the given rows."""
    rows = deviations - deviations.mean(axis=1, keepdims=True)
    squares = np.einsum("ij,ij->i", rows, rows)
    if squares.min() <= 1e-24 * np.vdot(deviations, deviations):
        raise Undefined("a centred vector is constant, so its correlation distance is undefined")
    return unit_length(rows)


def in_steps(correlations: Array) -> Array:
    return np.rint((1 - correlations) * STEPS)


def rdm(model: Representation) -> Rdm:
    """Subtract the mean vector, take correlation distances, and rank them."""
    from align_eval.metrics import _rdm_kernels

    require_items(model.vectors, 3)
    if len(model.vectors) > _MOST_ITEMS:
        raise Undefined(f"{len(model.vectors)} items are too many; the limit is {_MOST_ITEMS}")
    rows = directions(centred(model.vectors))
    keys = _sorted_keys(rows) if model.device == "cpu" else sorted_keys_on(model.device, rows)
    return Rdm(*_rdm_kernels.unpack(keys, len(rows)))


def _sorted_keys(rows: Array) -> Array:
    """(distance, i, j) of every pair, packed into 64 bits, so that one plain sort ranks them."""
    from align_eval.metrics import _rdm_kernels

    n = len(rows)
    keys = np.empty(n * (n - 1) // 2, np.int64)
    for start in range(0, n, _BLOCK):
        _rdm_kernels.pack(rows[start : start + _BLOCK] @ rows[start:].T, start, STEPS, keys)
    keys.sort()
    return keys


def sorted_keys_on(device: str, rows: Array) -> Array:
    """The same keys, multiplied and sorted by torch on a GPU."""
    import torch

    x = torch.from_numpy(rows).to(device)
    index = torch.arange(len(x), device=device)
    blocks = []
    for start in range(0, len(x), _BLOCK):
        i, j = index[start : start + _BLOCK, None], index[None, start:]
        steps = ((1 - x[start : start + _BLOCK] @ x[start:].T) * STEPS).round().long()
        blocks.append((steps << 32 | i << 16 | j)[i < j])
    return torch.cat(blocks).sort().values.cpu().numpy()
