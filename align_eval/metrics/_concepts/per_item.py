"""Each item's own score, which `--log-samples` writes and `compare --explain` follows."""

import numpy as np

from align_eval.core import Array, Concepts
from align_eval.metrics._common import average_ranks


def among_its_own(sample: Concepts) -> list[float]:
    """For an item with m others in its category, the share of those among its m nearest by cosine.

    Its cluster would not do: k-means gives scattered items clusters of their own, and merges sound categories.
    """
    x = sample.items.vectors.astype(np.float64)
    lengths = np.linalg.norm(x, axis=1)
    x /= np.where(lengths, lengths, 1)[:, None]
    cosines = x @ x.T
    np.fill_diagonal(cosines, -np.inf)
    shares = []
    for label, row in zip(sample.labels, cosines, strict=True):
        own = sample.labels == label
        others = int(own.sum()) - 1
        shares.append(float(own[np.argsort(-row, kind="stable")[:others]].mean()) if others else np.nan)
    return shares


def rank_agreement(x: Array, y: Array) -> list[float]:
    """1 - (z_x - z_y)^2 / 2 of the standardised ranks, whose mean is Spearman's rho."""
    known, values = np.isfinite(x) & np.isfinite(y), np.full(len(x), np.nan)
    u, v = average_ranks(x[known]), average_ranks(y[known].round(12))
    if known.any() and u.std() and v.std():
        values[known] = 1 - ((u - u.mean()) / u.std() - (v - v.mean()) / v.std()) ** 2 / 2
    return values.tolist()
