from dataclasses import replace

import numpy as np
import oracles
import pytest
from scipy.spatial.distance import squareform

from align_eval.core import Pair, Representation, Undefined, UsageError
from align_eval.metrics import align_eval_metrics, cf_rsa, mutual_knn, nw_rsa, rsa

CENTRES = ["items", "none", "standardise"]
FUNCTIONS = [rsa, nw_rsa, mutual_knn, lambda a, b, **how: cf_rsa(a, b, b[::-1], **how)]


def lopsided(offset, huge, n=120):
    """A, B and perturbed B, each with a large offset and one huge dimension."""
    rng = np.random.default_rng(0)
    a, b = oracles.related(n)
    shift_a, shift_b = (offset * rng.normal(size=x.shape[1]) for x in (a, b))
    found = [a, b, b + rng.normal(size=b.shape) + 0.5]
    for x, shift in zip(found, (shift_a, shift_b, shift_b), strict=True):
        x[:, 3] *= huge
        x += shift
    return [x.astype(np.float32) for x in found]


@pytest.mark.parametrize("centre", CENTRES)
@pytest.mark.parametrize(("offset", "huge"), [(50, 300), (10_000, 30), (100, 3000)])
def test_each_centring_follows_the_literal_formula(centre, offset, huge):
    a, b, perturbed = lopsided(offset, huge)
    how = {"centre": centre, "decimals": 16}
    assert rsa(a, b, centre=centre) == pytest.approx(oracles.rsa(a, b, **how), abs=1e-5)
    found = [nw_rsa(a, b, centre=centre, **setting) for setting in oracles.SETTINGS]
    assert found == pytest.approx(oracles.nw_rsa(a, b, **how), abs=1e-5)
    expected = oracles.cf_rsa(a, b, perturbed, **how)
    assert cf_rsa(a, b, perturbed, centre=centre) == pytest.approx(expected, abs=1e-5)
    nearest = [np.argsort(squareform(oracles.distances(x, **how)), axis=1)[:, 1:11] for x in (a, b)]
    shared = [len(set(one) & set(other)) / 10 for one, other in zip(*nearest, strict=True)]
    assert mutual_knn(a, b, centre=centre) == pytest.approx(np.mean(shared))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_only_none_depends_on_an_offset(function):
    a, b = oracles.related(60)
    moved = b + 9 * np.random.default_rng(0).normal(size=b.shape[1])
    assert function(a, moved) == pytest.approx(function(a, b, centre="items"), abs=1e-6)
    assert function(a, moved, centre="standardise") == pytest.approx(function(a, b, centre="standardise"))
    assert function(a, moved, centre="none") != pytest.approx(function(a, b, centre="none"), abs=1e-4)


def test_standardising_drops_a_dimension_that_is_constant_up_to_rounding():
    a, b = oracles.related(60)
    flat = 7 + 1e-7 * np.random.default_rng(0).normal(size=60)
    padded = np.column_stack([b, np.zeros(60), flat])
    assert rsa(a, padded, centre="standardise") == pytest.approx(oracles.rsa(a, b, centre="standardise"))


@pytest.mark.parametrize("centre", CENTRES)
@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("noise", [0, 1e-7])
def test_collapsed_vectors_have_no_score_under_any_centring(function, centre, noise):
    a, b = oracles.related(40)
    constant = (b[0] * (1 + noise * np.random.default_rng(0).normal(size=b.shape))).astype(np.float32)
    with pytest.raises(Undefined, match="the same"):
        function(a, constant, centre=centre)


def test_vectors_that_differ_only_in_length_have_no_score_uncentred():
    a, b = oracles.related(40)
    with pytest.raises(Undefined, match="the same way"):
        rsa(a, np.outer(np.linspace(1, 9, 40), b[0]).astype(np.float32), centre="none")


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_mistyped_centring_is_refused(function):
    with pytest.raises(UsageError, match="Did you mean standardise"):
        function(*oracles.related(20), centre="standardize")


@pytest.mark.parametrize("centre", CENTRES)
def test_each_metric_takes_its_centring_from_the_sample(centre):
    a, b, perturbed = lopsided(50, 30, n=40)
    metrics = {metric.name: metric for metric in align_eval_metrics()}
    pair = Pair(Representation(a), Representation(b), options={"centre": centre})
    assert metrics["mutual_knn"].score(pair)[0].value == mutual_knn(a, b, centre=centre)
    (found,) = metrics["cf_rsa"].score(replace(pair, b=Representation(perturbed), b_intact=pair.b))
    assert found.value == pytest.approx(oracles.cf_rsa(a, b, perturbed, centre))
