"""Ridge regression with a penalty for each channel, after covariates are regressed out of both sides."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from align_eval.core import Array, Undefined
from align_eval.metrics._common import standardiser

PENALTIES = np.logspace(-6, 1, 15)
"""The penalties that are tried, as multiples of rows x dimensions: the standardised vectors' sum of squares."""
_EXPLAINED = 1e-4
"""A residual that is smaller than this share of a column's standard deviation is rounding error."""
_LEAST_FREEDOM = 2


class Residuals(NamedTuple):
    """What a least-squares fit to the covariates leaves of some values."""

    values: Array
    basis: Array
    coefficients: Array
    kept: Array
    """Whether anything is left of each column."""

    @classmethod
    def of(cls, values: Array, basis: Array, fitting: Array) -> "Residuals":
        """`values` are standardised, and `basis` comes from `covariate_basis`."""
        own, along = values[fitting], basis[fitting]
        coefficients = along.T @ own
        own -= np.dot(along, coefficients)
        return cls(values, basis, coefficients, sum_of_squares(own) > _EXPLAINED**2 * len(fitting))

    def at(self, rows: Array | slice) -> Array:
        fitted = np.dot(self.basis[rows], self.coefficients)
        residuals = np.subtract(self.values[rows], fitted, out=fitted)
        residuals[:, ~self.kept] = 0
        return residuals


def sum_of_squares(columns: Array) -> Array:
    return np.einsum("ij,ij->j", columns, columns, dtype=np.float64)


def covariate_basis(covariates: Array, fitting: Array) -> Array:
    """The intercept and the covariates, recombined so that they are orthonormal on the fitting rows."""
    varying = covariates[:, np.ptp(covariates[fitting], axis=0) > 0]
    scores = (varying - varying[fitting].mean(axis=0)) / varying[fitting].std(axis=0)
    own = scores[fitting]
    variances, axes = np.linalg.eigh(own.T @ own)
    independent = variances > 1e-10 * len(fitting)
    if independent.sum() + _LEAST_FREEDOM >= len(fitting):
        raise Undefined(f"there are too few rows to regress out {varying.shape[1]} covariates")
    whitened = scores @ (axes[:, independent] / np.sqrt(variances[independent]))
    return np.column_stack([np.full(len(scores), len(fitting) ** -0.5), whitened])


class Ridge:
    """Vectors and responses, standardised and freed of the covariates on some fitting rows.

    It works in the vectors' precision. `reused` says that many subsets of the fitting rows will be fitted.
    """

    def __init__(
        self, vectors: Array, responses: Array, covariates: Array, fitting: Array, *, reused: bool = False
    ) -> None:
        basis = covariate_basis(covariates, fitting).astype(vectors.dtype)
        mean, scale = (part.astype(vectors.dtype) for part in standardiser(vectors[fitting]))
        self.responses = Residuals.of(responses, basis, fitting)
        self._x = x = Residuals.of((vectors - mean) * scale, basis, fitting).at(slice(None))
        self._kernel = x @ x.T if reused and len(x) <= 2.5 * x.shape[1] else None

    def predictions(self, fitting: Array, held_out: Array, y: Array, penalties: Array) -> Iterator[Array]:
        """The held-out rows as a fit to `y` predicts them, for each row of `penalties` (tries x channels)."""
        if self._kernel is not None:
            both = self._kernel[np.concatenate([fitting, held_out])].take(fitting, axis=1)
            gram, new = both[: len(fitting)], both[len(fitting) :]
        elif len(x := self._x[fitting]) <= x.shape[1]:
            gram, new = x @ x.T, self._x[held_out] @ x.T
        else:
            gram, new, y = x.T @ x, self._x[held_out], x.T @ y
        return _solved(gram, new, y, penalties.astype(gram.dtype))


def _solved(gram: Array, new: Array, y: Array, penalties: Array) -> Iterator[Array]:
    """`new @ inv(gram + penalty I) @ y`, by the cheapest factorisation that serves all the penalties."""
    from scipy.linalg import cho_factor, cho_solve, eigh

    if len(penalties) == 1 and not np.ptp(penalties):
        gram.flat[:: len(gram) + 1] += penalties[0, 0]
        factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
        yield new @ cho_solve(factor, y, check_finite=False)
    elif penalties.size < len(gram):
        weights = _by_tridiagonal_form(gram, np.tile(y, len(penalties)), penalties.ravel())
        yield from np.hsplit(new @ weights, len(penalties))
    else:
        eigenvalues, axes = eigh(gram.T, overwrite_a=True, check_finite=False, driver="evd")
        new, y = new @ axes, axes.T @ y
        for own in penalties:
            yield new @ (y / (eigenvalues.clip(0)[:, None] + own))


def _by_tridiagonal_form(gram: Array, y: Array, penalties: Array) -> Array:
    """Solve for each column with its own penalty. `gram = Q T Q'` takes a third of the time of eigenvectors."""
    from scipy.linalg import get_lapack_funcs

    reduce, multiply, solve = get_lapack_funcs(("sytrd", "ormqr", "gtsv"), (gram,))
    work = 64 * (len(gram) + 65)
    packed, diagonal, beside, scales, _ = reduce(gram.T, lower=True, lwork=work, overwrite_a=True)
    reflectors = np.asfortranarray(packed[1:, :-1])  # Q leaves the first row as it is
    y[1:] = multiply("L", "T", reflectors, scales, y[1:], work)[0]
    for penalty in np.unique(penalties):
        columns = penalties == penalty
        y[:, columns] = solve(beside, diagonal + penalty, beside, y[:, columns])[3]
    y[1:] = multiply("L", "N", reflectors, scales, y[1:], work)[0]
    return y
