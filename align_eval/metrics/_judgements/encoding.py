"""How well a ridge regression on a model's vectors predicts held-out responses."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import (
    Array,
    Options,
    Recording,
    Representation,
    Responses,
    Score,
    Traits,
    Undefined,
    UsageError,
)
from align_eval.metrics._common import Declared, as_matrix, standardiser
from align_eval.metrics._ridge import leave_one_out, sketched, spectrum

_LEAST_HELD_OUT = 3
_CHOOSING_CHANNELS = 256


def encoding_r(vectors: ArrayLike, responses: ArrayLike, blocks: Sequence[Hashable] | None = None) -> float:
    """Pearson's r between held-out responses (rows x channels) and their predictions from the vectors.

    Fold f of five holds out rows f, f + 5, ..., or those blocks, if each row has one. The vectors are
    standardised and the penalty is chosen within the fitting rows. r is averaged over folds and channels.
    A channel that holds NaN, or is constant in a fold, is left out.
    """
    matrix, values = as_matrix(vectors), np.asarray(responses, np.float64)
    rows = np.arange(len(matrix))
    labels = rows.tolist() if blocks is None else list(blocks)
    if values.ndim not in (1, 2) or not len(values) == len(labels) == len(rows):
        raise UsageError(f"Expected {len(rows)} rows of responses, and as many blocks if there are any.")
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    design = Recording(
        rows, values.reshape(len(rows), -1), np.array([numbers[label] for label in labels], int)
    )
    return float(_held_out(Representation(matrix), design, rows.tobytes(), False).by_row.mean())


class _Ridge(NamedTuple):
    """A fold's standardisation and penalty. They come from the whole sample, and its halves keep them."""

    mean: Array
    scale: Array
    penalty: float
    kernel: Array | None
    """The standardised rows' dot products, where there are few enough rows for that to be the faster way."""


class _HeldOut(NamedTuple):
    by_row: Array
    """Each row's part in the score, which is their mean. NaN for a row that took no part."""
    by_channel: Array
    """The r of each channel that was not left out. Kept for the whole sample only."""


def _folds(design: Recording, rows: Array) -> list[tuple[Array, Array]]:
    """The fitting and held-out rows of each fold."""
    fold = design.blocks[rows] % Recording.folds
    return [(rows[fold != f], rows[fold == f]) for f in range(Recording.folds)]


def _present(model: Representation, design: Recording) -> Array:
    return np.flatnonzero(~np.isnan(model.vectors[design.shown, 0]))


def _channels(model: Representation, design: Recording) -> Array:
    """The channels that have all their values, and vary in every fold."""
    held_out = [rows for _, rows in _folds(design, _present(model, design))]
    if min(map(len, held_out)) < _LEAST_HELD_OUT:
        raise Undefined(
            f"there are too few rows or blocks for {Recording.folds} folds of {_LEAST_HELD_OUT} rows"
        )
    ranges = np.array([np.ptp(design.responses[rows], axis=0) for rows in held_out])
    if not len(channels := np.flatnonzero((np.isfinite(ranges) & (ranges > 0)).all(axis=0))):
        raise Undefined("every channel has a missing value, or is constant in a fold")
    return channels


def _targets(model: Representation, design: Recording, choosing: bool) -> Array:
    channels = model.derive(_channels, design)
    if choosing:
        channels = channels[:: -(-len(channels) // _CHOOSING_CHANNELS)]
    return design.responses if len(channels) == design.responses.shape[1] else design.responses[:, channels]


def _unit_columns(values: Array) -> Array:
    """The columns centred and with length 1. A constant one becomes 0."""
    centred = values - values[0]  # exactly 0 in a constant column, which its mean need not give
    centred -= centred.mean(axis=0)
    lengths = np.sqrt(np.einsum("ij,ij->j", centred, centred, dtype=np.float64))
    centred *= np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0).astype(centred.dtype)
    return centred


def _ridges(model: Representation, design: Recording) -> list[_Ridge]:
    vectors, responses = model.vectors[design.shown], model.derive(_targets, design, False)
    ridges = []
    for fitting, _ in _folds(design, _present(model, design)):
        mean, scale = standardiser(vectors[fitting])
        x = (vectors - mean) * scale
        kernel = x @ x.T if len(x) <= 4 * x.shape[1] else None
        if kernel is not None and len(fitting) <= x.shape[1]:
            eigenvalues, basis = spectrum(kernel[np.ix_(fitting, fitting)])
        else:
            x = x[fitting]
            eigenvalues, axes = spectrum(x.T @ x)
            basis = x @ (axes / np.sqrt(eigenvalues))
        targets = sketched(_unit_columns(responses[fitting]))
        ridges.append(
            _Ridge(mean, scale, leave_one_out(basis, eigenvalues, targets, design.blocks[fitting]), kernel)
        )
    return ridges


def _predicted(
    vectors: Array, shown: Array, ridge: _Ridge, fitting: Array, held_out: Array, y: Array
) -> Array:
    from scipy.linalg import cho_factor, cho_solve

    y = y - y.mean(axis=0)
    if ridge.kernel is None:
        x, new = ((vectors[shown[rows]] - ridge.mean) * ridge.scale for rows in (fitting, held_out))
        gram, y = x.T @ x, x.T.astype(y.dtype) @ y
    else:
        gram, new = (ridge.kernel[rows].take(fitting, axis=1) for rows in (fitting, held_out))
    gram.flat[:: len(gram) + 1] += ridge.penalty
    factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    if y.shape[1] < len(new):
        return new @ cho_solve(factor, y, check_finite=False)
    return cho_solve(factor, new.T, check_finite=False).T.astype(y.dtype) @ y


def _held_out(model: Representation, design: Recording, packed_rows: bytes, choosing: bool) -> _HeldOut:
    rows, responses = np.frombuffer(packed_rows, np.int64), model.derive(_targets, design, choosing)
    by_row, by_fold = np.full(len(responses), np.nan), []
    by_row[rows] = 0
    for ridge, (fitting, held_out) in zip(model.derive(_ridges, design), _folds(design, rows), strict=True):
        if min(len(fitting), len(held_out)) >= _LEAST_HELD_OUT:
            predicted = _predicted(model.vectors, design.shown, ridge, fitting, held_out, responses[fitting])
            measured = _unit_columns(responses[held_out])
            products = _unit_columns(predicted) * measured
            by_row[held_out] = products.sum(axis=1) / max(np.count_nonzero(measured.any(axis=0)), 1)
            by_fold.append(products.sum(axis=0))
    if not by_fold:
        raise Undefined(f"no fold has {_LEAST_HELD_OUT} rows")
    whole = len(rows) == len(_present(model, design))
    return _HeldOut(by_row * len(rows) / len(by_fold), np.mean(by_fold, axis=0) if whole else np.empty(0))


def _score(sample: Responses) -> list[Score]:
    """Pearson's r between held-out responses and a ridge regression's predictions from the vectors."""
    model, design = sample.items, sample.design
    held_out = model.derive(_held_out, design, sample.fitted.astype(np.int64).tobytes(), sample.choosing)
    channels = model.derive(_channels, design)
    samples: list[Options] = []
    if sample.explain:
        samples += [{"judgement": row, "value": held_out.by_row[row]} for row in sample.rows.tolist()]
        samples += [
            {"channel": c, "value": r}
            for c, r in zip(channels.tolist(), held_out.by_channel.tolist(), strict=True)
        ]
    return [
        Score(
            float(held_out.by_row[sample.rows].mean()),
            n=len(sample.rows),
            details={
                "channels": len(channels),
                "channels_left_out": design.responses.shape[1] - len(channels),
            },
            samples=samples,
        )
    ]


METRIC = Declared(
    "encoding_r",
    Responses,
    _score,
    {"scale", "translation"},
    Traits(chance=0.0, peak="cross_fitted", holds=160),
)
