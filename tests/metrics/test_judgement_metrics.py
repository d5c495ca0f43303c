"""similarity_rho, odd_one_out and encoding_r against literal versions in scipy and scikit-learn."""

import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cosine
from scipy.stats import pearsonr, spearmanr, zscore
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

from align_eval.core import Undefined, UsageError
from align_eval.metrics import encoding_r, odd_one_out, similarity_rho

RNG = np.random.default_rng(0)
VECTORS = RNG.normal(size=(120, 10)) * np.logspace(0, 2, 10) + 5
EVERY_PAIR = RNG.permutation(list(itertools.combinations(range(120), 2)))


@pytest.mark.parametrize("standardise", [True, False])
@pytest.mark.parametrize("count", [100, 600])  # one pair at a time, and from the Gram matrix
def test_similarity_rho_is_spearman_of_cosines(count, standardise):
    pairs, x = EVERY_PAIR[:count], zscore(VECTORS) if standardise else VECTORS
    similarities = np.array([1 - cosine(x[a], x[b]) for a, b in pairs])
    ratings = (3 * similarities + np.random.default_rng(1).normal(size=count)).round()
    found = similarity_rho(VECTORS, pairs, ratings, standardise=standardise)
    assert found == pytest.approx(spearmanr(ratings, similarities).statistic, abs=1e-12)


def test_a_pair_is_unordered_and_counts_once_with_its_mean_rating():
    pairs, ratings = EVERY_PAIR[:6].tolist(), [9, 7, 5, 3, 1, 4]
    again = similarity_rho(VECTORS, [*pairs, pairs[0][::-1], pairs[1]], [*ratings, 0, np.nan])
    assert (
        again
        == similarity_rho(VECTORS, pairs, [4.5, *ratings[1:]])
        != similarity_rho(VECTORS, pairs, ratings)
    )


def test_a_constant_dimension_is_dropped_even_under_rounding_noise():
    constant = (700 * (1 + 1e-7 * np.random.default_rng(2).normal(size=(120, 3)))).astype(np.float32)
    arguments = EVERY_PAIR[:50], np.arange(50)
    wider = np.hstack([VECTORS, constant, np.zeros((120, 1))])
    assert similarity_rho(wider, *arguments) == pytest.approx(similarity_rho(VECTORS, *arguments))
    with pytest.raises(Undefined, match="the same"):
        similarity_rho(constant, *arguments)


@pytest.mark.parametrize("standardise", [True, False])
def test_odd_one_out_counts_the_trials_whose_first_two_are_closest(standardise):
    x = zscore(VECTORS) if standardise else VECTORS
    trials = np.argsort(np.random.default_rng(3).random((300, 120)))[:, :3]
    right = [cosine(x[a], x[b]) < min(cosine(x[a], x[c]), cosine(x[b], x[c])) for a, b, c in trials]
    assert odd_one_out(VECTORS, trials, standardise=standardise) == pytest.approx(np.mean(right))


@pytest.mark.parametrize("standardise", [True, False])
def test_a_tie_shares_the_credit(standardise):
    for order in itertools.permutations(range(3)):
        assert odd_one_out(np.eye(3), [order], standardise=standardise) == pytest.approx(1 / 3)
    between = [[1, 0.1], [1, 1], [0.1, 1]]
    assert [odd_one_out(between, [t], standardise=standardise) for t in ([0, 1, 2], [0, 2, 1])] == [0.5, 0]


def literal_encoding(x, y):
    scores = []
    for fold in range(5):
        test = np.arange(len(x)) % 5 == fold
        z = StandardScaler().fit(x[~test]).transform(x)
        mean_eigenvalue = (z[~test] ** 2).sum() / np.linalg.matrix_rank(z[~test])
        ridge = RidgeCV(np.logspace(-4, 4, 33) * mean_eigenvalue).fit(z[~test], zscore(y[~test]))
        scores.append(pearsonr(ridge.predict(z[test]).reshape(-1, y.shape[1]), y[test]).statistic)
    return np.mean(scores)


def measured(n, width, channels, seed=4):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(n, 4))
    x = (latent @ rng.normal(size=(4, width)) + 2 * rng.normal(size=(n, width))) * np.logspace(0, 3, width)
    return x, (latent @ rng.normal(size=(4, channels)) + 2 * rng.normal(size=(n, channels))) * np.arange(
        1, channels + 1
    )


@pytest.mark.parametrize("shape", [(63, 8, 1), (63, 8, 20), (63, 30, 3), (42, 90, 1), (42, 90, 20)])
def test_encoding_r_is_cross_validated_ridge(shape):
    assert encoding_r(*measured(*shape)) == pytest.approx(literal_encoding(*measured(*shape)), abs=1e-8)


def test_many_channels_choose_their_penalty_from_a_sketch():
    assert encoding_r(*measured(60, 40, 500)) == pytest.approx(
        literal_encoding(*measured(60, 40, 500)), abs=0.003
    )


def test_dead_channels_are_left_out_and_move_nothing():
    x, y = measured(60, 8, 20)
    in_one_fold = np.where(np.arange(60) % 5 == 2, 0.1, y[:, 0])
    assert encoding_r(x, np.column_stack([np.zeros(60), y, np.full(60, np.nan), in_one_fold])) == encoding_r(
        x, y
    )


def test_the_unit_of_a_response_does_not_matter():
    x, y = measured(60, 8, 3)
    assert encoding_r(x, y * 1e-13 + 1e-12) == pytest.approx(encoding_r(x, y))


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: similarity_rho(VECTORS, [[0, 120]], [1]), UsageError, "between 0 and 119"),
        (lambda: similarity_rho(VECTORS, [[0, 1]], [1, 2]), UsageError, "each of the 1 pairs"),
        (lambda: similarity_rho(VECTORS, EVERY_PAIR[:2], [1, 2]), Undefined, "too few"),
        (lambda: similarity_rho(VECTORS, EVERY_PAIR[:4], [1] * 4), Undefined, "constant"),
        (lambda: odd_one_out(VECTORS, [[0, 1]]), UsageError, "3 row numbers"),
        (lambda: encoding_r(VECTORS, np.ones(119)), UsageError, "120 rows"),
        (lambda: encoding_r(VECTORS, np.ones(120)), Undefined, "every channel"),
        (
            lambda: encoding_r(VECTORS, np.arange(120), np.arange(120) % 4),
            Undefined,
            "too few rows or blocks",
        ),
    ],
)
def test_what_has_no_score_says_why(call, error, cause):
    with pytest.raises(error, match=cause):
        call()
