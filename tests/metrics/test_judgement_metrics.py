"""similarity_rho and odd_one_out against literal versions in scipy."""

import itertools

import numpy as np
import pytest
from scipy.linalg import lstsq
from scipy.spatial.distance import cosine
from scipy.stats import pearsonr, rankdata, spearmanr, zscore

from align_eval.core import Undefined, UsageError
from align_eval.metrics import odd_one_out, similarity_rho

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


def test_with_covariates_similarity_rho_is_a_partial_correlation_of_ranks():
    rng, pairs, x = np.random.default_rng(1), EVERY_PAIR[:300], zscore(VECTORS)
    similarities = np.array([1 - cosine(x[a], x[b]) for a, b in pairs])
    known = (similarities[:, None] * [4, 2, 0] + rng.normal(size=(300, 3))).round()
    ratings = (3 * similarities + known[:, 0] + rng.normal(size=300)).round()
    predictors = np.column_stack([np.ones(300), rankdata(known, axis=0)])
    ranks = rankdata([ratings, similarities], axis=1).T
    expected = pearsonr(*(ranks - predictors @ lstsq(predictors, ranks)[0]).T).statistic
    assert similarity_rho(VECTORS, pairs, ratings, covariates=known) == pytest.approx(expected, abs=1e-12)
    needless = np.column_stack([known, np.exp(known[:, 0]), np.ones(300)])
    assert similarity_rho(VECTORS, pairs, ratings, covariates=needless) == pytest.approx(expected, abs=1e-9)
    for whole, name in ((ratings, "ratings"), (similarities, "similarities")):
        with pytest.raises(Undefined, match=f"leave nothing of the {name}"):
            similarity_rho(VECTORS, pairs, ratings, covariates=np.column_stack([known, whole]))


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


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: similarity_rho(VECTORS, [[0, 120]], [1]), UsageError, "between 0 and 119"),
        (lambda: similarity_rho(VECTORS, [[0, 1]], [1, 2]), UsageError, "each of the 1 pairs"),
        (lambda: similarity_rho(VECTORS, EVERY_PAIR[:2], [1, 2]), Undefined, "too few"),
        (lambda: similarity_rho(VECTORS, EVERY_PAIR[:4], [1] * 4), Undefined, "constant"),
        (lambda: odd_one_out(VECTORS, [[0, 1]]), UsageError, "3 row numbers"),
    ],
)
def test_what_has_no_score_says_why(call, error, cause):
    with pytest.raises(error, match=cause):
        call()
