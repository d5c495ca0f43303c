"""How well a ridge regression on a model's vectors predicts held-out responses.

Cross-validation is nested: each fold is predicted from the others, with the penalties that do best when those
others are held out in turn. Halves of the sample are fitted anew, but keep each fold's scaling, covariates and
penalties. They are most of the work, so the scores beside the main one go without them, and have no interval.
"""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import (
    Array,
    Covariates,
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
from align_eval.metrics._judgements.covariates import with_covariates
from align_eval.metrics._judgements.ridge import PENALTIES, Ridge, sum_of_squares

_LEAST_HELD_OUT = 3
_CHOOSING_CHANNELS = 256

_Form: TypeAlias = Literal["plain", "beyond", "alone"]
"""What predicts the responses: the vectors, the vectors beyond the covariates, or the covariates alone."""


def encoding_r(
    vectors: ArrayLike,
    responses: ArrayLike,
    blocks: Sequence[Hashable] | None = None,
    *,
    covariates: ArrayLike | None = None,
) -> float:
    """Pearson's r between held-out responses (rows x channels) and their predictions from the vectors.

    Fold f of five holds out rows f, f + 5, ..., or those blocks, if each row has one. Within the fitting rows the
    vectors are standardised, any covariates are regressed out of both sides, and each channel's penalty is chosen.
    r is averaged over folds and channels. A channel that holds NaN, or is constant in a fold, is left out.
    """
    matrix, values = as_matrix(vectors), np.asarray(responses, np.float64)
    rows = np.arange(len(matrix))
    labels = rows.tolist() if blocks is None else list(blocks)
    known = None if covariates is None else Covariates(np.asarray(covariates))
    if values.ndim not in (1, 2) or {len(values), len(labels), len(known.values if known else rows)} != {
        len(rows)
    }:
        raise UsageError(f"Expected {len(rows)} rows of responses, and of any blocks and covariates.")
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    numbered = np.array([numbers[label] for label in labels], int)
    design = Recording(rows, values.reshape(len(rows), -1), numbered, covariates=known)
    form: _Form = "beyond" if known else "plain"
    return float(_held_out(Representation(matrix), design, form, rows.tobytes(), False).by_row.mean())


def _present(model: Representation, design: Recording) -> Array:
    return np.flatnonzero(~np.isnan(model.vectors[design.shown, 0]))


def _channels(model: Representation, design: Recording) -> Array:
    """The channels that have all their values, and vary in every fold."""
    held_out = [rows for _, rows in design.splits(_present(model, design))]
    if min(map(len, held_out)) < _LEAST_HELD_OUT:
        raise Undefined(
            f"there are too few rows or blocks for {design.folds} folds of {_LEAST_HELD_OUT} rows"
        )
    ranges = np.array([np.ptp(design.responses[rows], axis=0) for rows in held_out])
    if not len(channels := np.flatnonzero((np.isfinite(ranges) & (ranges > 0)).all(axis=0))):
        raise Undefined("every channel has a missing value, or is constant in a fold")
    return channels


def _targets(model: Representation, design: Recording) -> Array:
    """Those channels, standardised. Their units change no score, and would strain float32."""
    rows, channels = _present(model, design), model.derive(_channels, design)
    targets = np.zeros((len(design.shown), len(channels)), np.result_type(model.vectors, np.float32))
    targets[rows] = _unit_columns(design.responses[np.ix_(rows, channels)]) * len(rows) ** 0.5
    return targets


def _unit_columns(values: Array) -> Array:
    """The columns centred and with length 1. A constant one becomes 0."""
    centred = values - values[0]  # exactly 0 in a constant column, which its mean need not give
    centred -= centred.mean(axis=0)
    lengths = np.sqrt(sum_of_squares(centred))
    centred *= np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0).astype(centred.dtype)
    return centred


def _folds(model: Representation, design: Recording, form: _Form) -> list[tuple[Ridge, Array]]:
    """For each fold, the regression on the other folds, and each channel's penalty."""
    rows, responses = _present(model, design), model.derive(_targets, design)
    covariates = design.covariates.values if design.covariates else np.empty((len(responses), 0))
    vectors = covariates - covariates.mean(axis=0) if form == "alone" else model.vectors[design.shown]
    vectors = vectors.astype(responses.dtype, copy=False)
    ridge_on = partial(Ridge, vectors, responses, covariates if form == "beyond" else covariates[:, :0])
    penalties = PENALTIES * len(rows) * np.count_nonzero(standardiser(vectors[rows])[1])
    tries = np.broadcast_to(penalties[:, None], (len(penalties), responses.shape[1]))

    # One fit without two folds serves both: its errors on either help to choose the other's penalties.
    splits = design.splits(rows)
    errors = np.zeros((len(splits), *tries.shape))
    for one, other in itertools.combinations(range(len(splits)), 2):
        held_out, middle = np.concatenate([splits[one][1], splits[other][1]]), len(splits[one][1])
        ridge = ridge_on(fitting := np.setdiff1d(rows, held_out))
        measured = ridge.responses.at(held_out)
        for i, predicted in enumerate(
            ridge.predictions(fitting, held_out, ridge.responses.at(fitting), tries)
        ):
            missed = predicted - measured
            errors[other, i] += sum_of_squares(missed[:middle])
            errors[one, i] += sum_of_squares(missed[middle:])
    return [
        (ridge_on(fitting, reused=True), penalties[own.argmin(axis=0)])
        for (fitting, _), own in zip(splits, errors, strict=True)
    ]


class _HeldOut(NamedTuple):
    by_row: Array
    """Each row's part in the score, which is their mean. NaN for a row that took no part."""
    by_cell: Array
    """The same for each channel's score, as rows x channels. It has columns only if the channels are named."""
    by_channel: Array
    """The r of each channel. Kept for the whole sample only."""


def _held_out(
    model: Representation, design: Recording, form: _Form, packed_rows: bytes, choosing: bool
) -> _HeldOut:
    rows, channels = np.frombuffer(packed_rows, np.int64), len(model.derive(_channels, design))
    used = slice(None, None, -(-channels // _CHOOSING_CHANNELS) if choosing and not design.channels else 1)
    by_row, by_fold = np.full(len(design.shown), np.nan), []
    by_cell = np.zeros((len(by_row), channels if design.channels else 0), np.float32)
    by_row[rows] = 0
    folds = model.derive(_folds, design, form)
    for (ridge, penalties), (fitting, held_out) in zip(folds, design.splits(rows), strict=True):
        if min(len(fitting), len(held_out)) >= _LEAST_HELD_OUT:
            y = ridge.responses.at(fitting)[:, used]
            (predicted,) = ridge.predictions(fitting, held_out, y - y.mean(axis=0), penalties[None, used])
            measured = _unit_columns(ridge.responses.at(held_out)[:, used])
            products = _unit_columns(predicted) * measured
            by_row[held_out] = products.sum(axis=1) / max(np.count_nonzero(measured.any(axis=0)), 1)
            by_cell[held_out] = products[:, : by_cell.shape[1]]
            by_fold.append(products.sum(axis=0))
    if not by_fold:
        raise Undefined(f"no fold has {_LEAST_HELD_OUT} rows")
    weight, is_whole = len(rows) / len(by_fold), len(rows) == len(_present(model, design))
    return _HeldOut(by_row * weight, by_cell * weight, np.mean(by_fold, axis=0) if is_whole else np.empty(0))


def _predicted(sample: Responses, form: _Form, is_main: bool) -> _HeldOut:
    fitted, choosing = sample.fitted, sample.choosing
    every = sample.items.derive(_present, sample.design)
    if choosing and form == "alone":  # it is the same at every layer
        fitted, choosing = every, False
    if not (is_main or choosing or len(fitted) == len(every)):
        raise Undefined("only the main score is fitted on a half")
    return sample.items.derive(_held_out, sample.design, form, fitted.astype(np.int64).tobytes(), choosing)


def _mean_score(sample: Responses, form: _Form, is_main: bool = False) -> Score:
    held_out, channels = _predicted(sample, form, is_main), sample.items.derive(_channels, sample.design)
    samples: list[Options] = []
    if sample.explain and is_main:
        samples += [{"judgement": row, "value": held_out.by_row[row]} for row in sample.rows.tolist()]
        samples += [
            {"channel": channel, "value": r}
            for channel, r in zip(channels.tolist(), held_out.by_channel.tolist(), strict=True)
        ]
    left_out = sample.design.responses.shape[1] - len(channels)
    return Score(
        float(held_out.by_row[sample.rows].mean()),
        n=len(sample.rows),
        details={"channels": len(channels), "channels_left_out": left_out},
        samples=samples,
    )


def _channel_scores(sample: Responses, main: Score) -> list[Score]:
    """The main score of each named channel."""
    design = sample.design
    if main.value is None or not design.channels:
        return []
    form: _Form = "beyond" if design.covariates and design.covariates.main else "plain"
    values = _predicted(sample, form, is_main=True).by_cell[sample.rows].mean(axis=0, dtype=np.float64)
    names = [design.channels[channel] for channel in sample.items.derive(_channels, design).tolist()]
    details = {"beyond": design.covariates.name} if design.covariates and form == "beyond" else {}
    return [
        replace(
            main, value=value, params={"channel": name}, beside=f"channel {name}", details=details, samples=()
        )
        for name, value in zip(names, values.tolist(), strict=True)
    ]


def _score(sample: Responses) -> list[Score]:
    """Pearson's r between held-out responses and a ridge regression's predictions from the vectors."""
    scores = with_covariates(
        sample.design.covariates,
        plain=partial(_mean_score, sample, "plain"),
        beyond=partial(_mean_score, sample, "beyond"),
        alone=partial(_mean_score, sample, "alone"),
    )
    return [*scores, *_channel_scores(sample, scores[0])]


METRIC = Declared(
    "encoding_r",
    Responses,
    _score,
    {"scale", "translation"},
    Traits(chance=0.0, peak="cross_fitted", holds=160),
)
