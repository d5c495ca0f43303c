"""encoding_r against a literal nested cross-validation in scikit-learn."""

import numpy as np
import pytest
from scipy.stats import pearsonr
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import StandardScaler

from align_eval.core import Covariates, Recording, Representation, Responses, Undefined, UsageError
from align_eval.metrics import encoding_r
from align_eval.metrics._judgements.encoding import METRIC


def literal(x, y, fold=None, covariates=None):
    """Each channel's r."""
    fold = np.arange(len(x)) % 5 if fold is None else fold
    grid, channels = np.logspace(-6, 1, 15) * x.size, y.shape[1]

    def predicted_and_measured(train, test, alphas):
        z, target = StandardScaler().fit(x[train]).transform(x), np.tile(y, len(alphas) // channels)
        if covariates is not None:
            z, target = (
                v - LinearRegression().fit(covariates[train], v[train]).predict(covariates)
                for v in (z, target)
            )
        ridge = Ridge(alphas, solver="svd").fit(z[train], target[train])
        return ridge.predict(z[test]).reshape(test.sum(), -1), target[test]

    scores = []
    for outer in range(5):
        errors = 0
        for inner in set(range(5)) - {outer}:  # every penalty at once, each on its own copy of the channels
            train = (fold != outer) & (fold != inner)
            errors += np.square(
                np.subtract(*predicted_and_measured(train, fold == inner, grid.repeat(channels)))
            ).sum(axis=0)
        best = grid[errors.reshape(len(grid), channels).argmin(axis=0)]
        scores.append(pearsonr(*predicted_and_measured(fold != outer, fold == outer, best)).statistic)
    return np.mean(scores, axis=0)


def measured(n, width, channels, seed=4):
    """The channels run from nearly free of noise to mostly noise, so each needs its own penalty."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(n, 4))
    x = (latent @ rng.normal(size=(4, width)) + 2 * rng.normal(size=(n, width))) * np.logspace(0, 3, width)
    signal = x / x.std(axis=0) @ rng.normal(size=(width, channels))
    noise = rng.normal(size=(n, channels)) * np.logspace(-1, 0.5, channels)
    return x, (signal / signal.std(axis=0) + noise) * np.arange(1, channels + 1)


def scores(x, y, **design):
    rows = np.arange(len(x))
    recording = Recording(rows, y, rows, **design)
    return METRIC.score(Responses(items=Representation(x), design=recording, rows=rows, fitted=rows))


@pytest.mark.parametrize(
    "shape", [(63, 1, 1), (63, 8, 1), (63, 8, 20), (90, 40, 2), (42, 90, 1), (42, 90, 20), (42, 90, 60)]
)
def test_it_is_nested_cross_validation_with_a_penalty_for_each_channel(shape):
    x, y = measured(*shape)
    expected = literal(x, y).mean()
    assert encoding_r(x, y) == pytest.approx(expected, abs=1e-8)
    assert scores(x.astype(np.float32), y)[0].value == pytest.approx(expected, abs=1e-4)


def test_a_channel_scores_the_same_among_two_thousand():
    x, y = measured(60, 12, 2000)
    parts = [encoding_r(x, part) for part in np.hsplit(y, 2)]
    assert encoding_r(x, y) == pytest.approx(np.mean(parts), abs=1e-9)


def test_blocks_and_folds_are_the_datas():
    x, y = measured(120, 10, 3)
    blocks = np.arange(120) // 20
    assert encoding_r(x, y, blocks) == pytest.approx(literal(x, y, blocks % 5).mean(), abs=1e-8)
    fold = np.arange(120) // 24
    assert scores(x, y, fold=fold)[0].value == pytest.approx(literal(x, y, fold).mean(), abs=1e-8)


@pytest.mark.parametrize("width", [8, 120])
def test_covariates_are_regressed_out_of_both_sides_on_the_fitting_rows(width):
    x, y = measured(80, width, 2)
    known = np.random.default_rng(1).normal(size=(80, 3)) + x[:, :3] / x[:, :3].std(axis=0)
    y += 2 * known[:, :2]
    beyond, plain, alone = scores(x, y, covariates=Covariates(known))[:3]
    assert beyond.value == pytest.approx(literal(x, y, covariates=known).mean(), abs=1e-8)
    assert plain.value == pytest.approx(literal(x, y).mean(), abs=1e-8)
    assert alone.value == pytest.approx(literal(known, y).mean(), abs=1e-8)
    redundant = np.column_stack([known, known.sum(axis=1), np.ones(80)])
    assert encoding_r(x, y, covariates=redundant) == pytest.approx(beyond.value, abs=1e-8)


def test_vectors_that_only_hold_the_covariates_add_exactly_nothing():
    known, y = measured(80, 5, 2)
    x = (known @ np.random.default_rng(0).normal(size=(5, 30))).astype(np.float32)
    beyond, plain, _ = scores(x, y, covariates=Covariates(known))[:3]
    assert (beyond.value, plain.value > 0.4) == (0, True)


def test_dead_channels_are_left_out_and_move_nothing():
    x, y = measured(60, 8, 20)
    in_one_fold = np.where(np.arange(60) % 5 == 2, 0.1, y[:, 0])
    with_dead = np.column_stack([np.zeros(60), y, np.full(60, np.nan), in_one_fold])
    assert encoding_r(x, with_dead) == encoding_r(x, y)


def test_the_unit_of_a_response_does_not_matter():
    x, y = measured(60, 8, 3)
    assert encoding_r(x, y * 1e-13 + 1e-12) == pytest.approx(encoding_r(x, y))


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"responses": np.ones(59)}, UsageError, "60 rows"),
        ({"covariates": np.ones(59)}, UsageError, "60 rows"),
        ({"responses": np.ones(60)}, Undefined, "every channel"),
        ({"blocks": np.arange(60) % 4}, Undefined, "too few rows or blocks"),
        ({"covariates": measured(60, 40, 1)[0]}, Undefined, "too few rows to regress out 40"),
    ],
)
def test_what_has_no_score_says_why(arguments, error, cause):
    with pytest.raises(error, match=cause):
        encoding_r(measured(60, 8, 1)[0], **{"responses": np.arange(60), **arguments})
