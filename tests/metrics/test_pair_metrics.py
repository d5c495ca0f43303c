import numpy as np
import oracles
import pytest
from oracles import related
from scipy.spatial.distance import squareform
from scipy.stats import ortho_group
from sklearn.linear_model import Ridge

from align_eval.core import Pair, Representation, Undefined, UsageError
from align_eval.metrics import cf_rsa, cka, linear_predictivity, mutual_knn, nw_rsa, procrustes, rsa
from align_eval.metrics._pairs import nw_rsa as _nw_rsa


def with_duplicates():
    a, b = related(300)
    rows = np.random.default_rng(1).integers(0, 200, 300)
    return a[rows], b[rows]


def with_one_duplicate():
    """At tau = 0.01 one pair outweighs all the others by some thirty orders of magnitude."""
    a, b = np.random.default_rng(2).normal(size=(2, 200, 768))
    a[1], b[1] = a[0], b[0]
    return a, b


def binary():
    """Every column is balanced, so distances take few values and neighbours tie."""
    halves = np.random.default_rng(3).permuted(np.tile([0.0, 1.0], (2, 120, 6)), axis=2)
    return np.concatenate([halves, 1 - halves], axis=1)


DATA = {
    "related": lambda: related(400),
    "unrelated": lambda: np.random.default_rng(0).normal(size=(2, 300, 768)),
    "duplicates": with_duplicates,
    "one duplicate": with_one_duplicate,
    "binary": binary,
    "few items": lambda: related(9),
}


@pytest.mark.parametrize("data", DATA)
def test_rsa_and_every_nw_rsa_setting_follow_the_literal_formula(data):
    a, b = DATA[data]()
    assert rsa(a, b) == pytest.approx(oracles.rsa(a, b), abs=1e-6)
    expected = pytest.approx(oracles.nw_rsa(a, b), abs=1e-5)
    assert [nw_rsa(a, b, **setting) for setting in oracles.SETTINGS] == expected
    # A run takes all settings in one pass, where some weights are powers of others.
    pair = Pair(Representation(a), Representation(b), options={"centre": "items"})
    together = _nw_rsa.moments(pair, oracles.SETTINGS, "items").total(pair)
    assert [_nw_rsa.correlation(sums) for sums in together] == expected


def test_nw_rsa_opens_into_rsa():
    a, b = related(150)
    assert nw_rsa(a, b, k_prop=1.0) == pytest.approx(rsa(a, b), abs=1e-12)
    assert nw_rsa(a, b, tau=1e9) == pytest.approx(rsa(a, b), abs=1e-8)


def test_a_tau_whose_weights_underflow_still_has_a_value():
    a, b = DATA["unrelated"]()
    d = (oracles.distances(a) + oracles.distances(b)) / 2
    covariance = np.cov(
        [oracles.rankdata(oracles.distances(x)) for x in (a, b)],
        aweights=np.exp((d.min() - d) / 1e-3),
        ddof=0,
    )
    assert nw_rsa(a, b, tau=1e-3) == pytest.approx(
        covariance[0, 1] / np.sqrt(np.diag(covariance).prod()), abs=1e-5
    )


@pytest.mark.parametrize(
    "setting",
    [
        {"k_prop": 0},
        {"k_prop": 5},
        {"tau": -1},
        {"k_prop": 0.1, "tau": 1},
        {"weights": "max"},
        {"weights": "mean"},
    ],
)
def test_nw_rsa_refuses_a_meaningless_setting(setting):
    with pytest.raises(UsageError):
        nw_rsa(*related(20), **setting)


SHAPES = [(120, 16, 16), (120, 12, 40), (120, 40, 12), (30, 100, 70), (43, 20, 90)]


@pytest.mark.parametrize(("n", "width_a", "width_b"), SHAPES)
def test_cf_rsa_and_procrustes_follow_the_literal_formulas(n, width_a, width_b):
    a, b = related(n, width_a, width_b)
    perturbed = b + np.random.default_rng(1).normal(size=b.shape) + 0.5
    assert cf_rsa(a, b, perturbed) == pytest.approx(oracles.cf_rsa(a, b, perturbed), abs=1e-6)
    assert procrustes(a, b) == pytest.approx(oracles.procrustes(a, b), abs=1e-6)
    assert procrustes(a, b, perturbed) == pytest.approx(oracles.procrustes(a, b, perturbed), abs=1e-6)


@pytest.mark.parametrize("data", ["related", "duplicates", "binary"])
def test_the_identity_perturbation_gives_rsa(data):
    a, b = DATA[data]()
    assert cf_rsa(a, b, b) == pytest.approx(rsa(a, b), abs=1e-9)


@pytest.mark.parametrize(("n", "width_a", "width_b"), SHAPES)
def test_linear_predictivity_at_a_given_penalty_is_ridge_or_least_squares(n, width_a, width_b):
    a, b = related(n, width_a, width_b)
    ridge = oracles.mapped(a, b, b[::-1], lambda x, y: Ridge(7.0).fit(y, x).coef_.T)
    least_squares = oracles.mapped(a, b, None, lambda x, y: np.linalg.lstsq(y, x, rcond=1e-10)[0])
    assert linear_predictivity(a, b, b[::-1], penalty=7.0) == pytest.approx(ridge, abs=1e-6)
    assert linear_predictivity(a, b, penalty=0) == pytest.approx(least_squares, abs=1e-6)


@pytest.mark.parametrize("metric", [procrustes, linear_predictivity])
def test_rotating_the_model_under_test_does_not_change_a_fitted_map(metric):
    a, b = related(60)
    assert metric(a, b @ ortho_group.rvs(32, random_state=0)) == pytest.approx(metric(a, b), abs=1e-9)


def test_the_chosen_penalty_is_near_the_best_where_least_squares_interpolates():
    a, b = related(100, 60, 80, noise=3)
    best = max(linear_predictivity(a, b, penalty=penalty) for penalty in np.logspace(-1, 5, 13))
    assert linear_predictivity(a, b) > best - 0.01 > linear_predictivity(a, b, penalty=0) + 0.2


@pytest.mark.parametrize("width", [10, 200])
def test_cka_is_the_ratio_of_unbiased_hsic_estimates(width):
    def hsic(x, y):
        n, k, m = len(x), x @ x.T, y @ y.T
        np.fill_diagonal(k, 0)
        np.fill_diagonal(m, 0)
        return np.trace(k @ m) + k.sum() * m.sum() / (n - 1) / (n - 2) - 2 * (k @ m).sum() / (n - 2)

    a, b = related(60, width)
    assert cka(a, b) == pytest.approx(hsic(a, b) / np.sqrt(hsic(a, a) * hsic(b, b)), abs=1e-9)


def test_mutual_knn_counts_shared_neighbours():
    a, b = (np.tile(x, (2, 1)) for x in with_duplicates())
    nearest = [
        np.argsort(squareform(oracles.distances(x)) + 9 * np.eye(len(x)), axis=1, kind="stable")[:, :5]
        for x in (a, b)
    ]
    shared = [len(set(one) & set(other)) / 5 for one, other in zip(*nearest, strict=True)]
    assert mutual_knn(a, b, k=5) == pytest.approx(np.mean(shared))


@pytest.mark.parametrize("metric", [rsa, procrustes, linear_predictivity, cka])
def test_unrelated_wide_matrices_score_near_zero(metric):
    assert abs(metric(*np.random.default_rng(0).normal(size=(2, 50, 768)))) < 0.1


@pytest.mark.parametrize("metric", [rsa, nw_rsa, procrustes, linear_predictivity, cka, mutual_knn])
def test_constant_vectors_have_no_score_even_under_rounding_noise(metric):
    a, b = related(40)
    constant = (b[0] * (1 + 1e-7 * np.random.default_rng(0).normal(size=b.shape))).astype(np.float32)
    with pytest.raises(Undefined, match="the same"):
        metric(a, constant)


@pytest.mark.parametrize(
    ("b", "message"), [(np.ones((19, 4)), "19"), (np.ones(20), "shape"), (np.full((20, 4), np.nan), "NaN")]
)
def test_bad_arrays_are_refused(b, message):
    with pytest.raises(UsageError, match=message):
        rsa(related(20)[0], b)
