"""Choosing one ridge penalty for a map between two models, from its fitting rows."""

import numpy as np

from align_eval.core import Array

NULL = 1e-12
"""A direction is null if it has less than this share of the strongest one's variance or covariance."""
_PENALTIES = np.logspace(-4, 4, 33)
"""The penalties that are tried, as multiples of the mean eigenvalue."""
_TARGETS = 64


def spectrum(gram: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of a Gram matrix, without its null directions."""
    eigenvalues, vectors = np.linalg.eigh(gram)
    kept = eigenvalues > NULL * eigenvalues[-1]
    return eigenvalues[kept], vectors[:, kept]


def sketched(targets: Array) -> Array:
    """At most 64 columns in which any fit has about the same squared error as in all of them.

    Further columns are added to the first with random signs, so that their cross terms cancel.
    """
    if targets.shape[1] <= _TARGETS:
        return targets
    signed = targets * np.random.RandomState(0).choice(np.array([-1, 1], np.int8), targets.shape[1])
    return np.column_stack([signed[:, start::_TARGETS].sum(axis=1) for start in range(_TARGETS)])


def _candidates(eigenvalues: Array) -> tuple[Array, Array]:
    """The penalties, and the share that each leaves unfitted on each axis."""
    penalties = _PENALTIES * eigenvalues.mean()
    return penalties, penalties[:, None] / (eigenvalues + penalties[:, None])


def leave_one_out(basis: Array, eigenvalues: Array, targets: Array) -> float:
    """The penalty with the least squared error when each row is left out in turn.

    `basis` holds the left singular vectors of the centred predictors, and `targets` are centred.
    """
    n = len(basis)
    penalties, left = _candidates(eigenvalues)
    along = basis.T @ targets
    # With H the hat matrix, a row's left-out residual is its fitted one over 1 - H_ii.
    fitted = np.tensordot(basis, (1 - left)[:, :, None] * along, (1, 1)).swapaxes(0, 1)
    residuals = targets - fitted
    errors = ((residuals**2).sum(axis=2)) / (1 - 1 / n - (1 - left) @ (basis**2).T) ** 2
    return float(penalties[np.argmin(errors.sum(axis=1))])
