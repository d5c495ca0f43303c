"""The tiled scorer against the literal formulas, with pieces so small that a few hundred items fill many."""

from dataclasses import replace

import numpy as np
import oracles
import pytest

from align_eval.core import Pair, Representation, Undefined
from align_eval.metrics import align_eval_metrics, nw_rsa, rsa
from align_eval.metrics._pairs import pair_sums, tiles

pytestmark = pytest.mark.slow

METRICS = {metric.name: metric for metric in align_eval_metrics()}
BOUNDS = np.array([1e-3 if setting.get("tau") == 0.01 else 1e-4 for setting in oracles.SETTINGS])
N = 385  # the last tile has one row


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(pair_sums, "MOST_KEPT", 100)
    monkeypatch.setattr(pair_sums, "_TILE_SIDE", 96)
    monkeypatch.setattr(tiles, "_BAND", 200 * N)


def centred(a, b, **more):
    return Pair(Representation(a), Representation(b), options={"centre": "items"}, **more)


def word_counts(rng):
    """Five words of forty: uncentred, most distances are one of a handful of values."""
    words = np.argsort(rng.random((N, 40)), axis=1)[:, :5]
    a, b = np.zeros((N, 40)), np.zeros((N, 30))
    np.put_along_axis(a, words, 1, axis=1)
    np.put_along_axis(b, words % 30, 1, axis=1)
    return a, b


def duplicates(rng):
    """At tau = 0.01 the copies outweigh every other pair by thirty orders of magnitude."""
    return rng.normal(size=(2, N, 768))[:, rng.integers(0, N, N)]


def one_duplicate_in_one_model(rng):
    a, b = rng.normal(size=(2, N, 300))
    a[200] = a[7]
    return a, b


def mostly_collapsed(rng):
    a, b = oracles.related(N)
    b[rng.random(N) < 0.9] = b[0]
    return a, b


def lopsided(rng):
    """Distances crowd at 0 and at 2."""
    a, b = oracles.related(N)
    a[:, 0] *= 500
    return a, b + 300 * rng.normal(size=b.shape[1])


def near_copies(rng):
    a = oracles.related(N)[0]
    return a, a + 0.01 * rng.normal(size=a.shape)


@pytest.mark.parametrize("centre", ["items", "none", "standardise"])
@pytest.mark.parametrize(
    "data", [word_counts, duplicates, one_duplicate_in_one_model, mostly_collapsed, lopsided, near_copies]
)
def test_every_score_is_within_its_bound_of_the_literal_formula(data, centre):
    rng = np.random.default_rng(0)
    a, b = (x.astype(np.float32) for x in data(rng))
    pair = Pair(Representation(a), Representation(b), options={"centre": centre})
    found = np.array([score.value for score in METRICS["nw_rsa"].score(pair)])
    np.testing.assert_array_less(abs(found - oracles.nw_rsa(a, b, centre=centre)), BOUNDS)
    assert METRICS["rsa"].score(pair)[0].value == pytest.approx(oracles.rsa(a, b, centre=centre), abs=1e-4)
    perturbed = np.where(rng.random((N, 1)) < 0.5, b, b[::-1])
    (found,) = METRICS["cf_rsa"].score(replace(pair, b=Representation(perturbed), b_intact=pair.b))
    assert found.value == pytest.approx(oracles.cf_rsa(a, b, perturbed, centre), abs=1e-4)


def test_float32_products_move_no_pair_across_the_end_of_a_neighbourhood(monkeypatch):
    """With products spoiled by as much as they may be, and that a hundred times what float32 does."""
    a, b = (x.astype(np.float32) for x in oracles.related(N))
    products, rng = tiles.RankIndex.products, np.random.default_rng(0)

    def spoiled(self, *given):
        assert self.single is not None
        products(self, *given)
        given[-1][...] += rng.uniform(-0.9, 0.9, given[-1].shape) * self.bins.blur

    monkeypatch.setattr(tiles, "_BLUR", 2e-4)
    monkeypatch.setattr(tiles, "_CROWDED", 2**-6)
    monkeypatch.setattr(tiles.RankIndex, "products", spoiled)
    found = [s.details["effective_pairs"] for s in METRICS["nw_rsa"].score(centred(a, b))]
    monkeypatch.setattr(pair_sums, "MOST_KEPT", N)
    exact = [s.details["effective_pairs"] for s in METRICS["nw_rsa"].score(centred(a, b))]
    assert found[:6] == pytest.approx(exact[:6], abs=0.1)  # how many pairs each mask has


def test_products_that_are_kept_give_what_computing_them_again_does(monkeypatch):
    a, b = (x.astype(np.float32) for x in oracles.related(N))
    again = METRICS["nw_rsa"].score(centred(a, b))
    monkeypatch.setattr(pair_sums, "MOST_KEPT", N - 1)
    kept = METRICS["nw_rsa"].score(centred(a, b))
    assert [score.value for score in kept] == pytest.approx([score.value for score in again], abs=1e-7)


def test_settings_outside_the_papers_work_too():
    a, b = (x.astype(np.float32) for x in oracles.related(N))
    settings = [{"weights": "geomean", "tau": 0.003}, {"weights": "knn", "k_prop": 1.0}]
    assert [nw_rsa(a, b, **s) for s in settings] == pytest.approx(oracles.nw_rsa(a, b, settings), abs=1e-3)


def test_the_widest_disagreements_are_found_across_tiles():
    a, b = (x.astype(np.float32) for x in oracles.related(N))
    (score,) = METRICS["rsa"].score(centred(a, b, explain=True))
    u, v = (oracles.rankdata(oracles.distances(x)) for x in (a, b))
    gaps, distances = oracles.squareform(abs(u - v)), oracles.squareform(oracles.distances(b))
    found = [gaps[row["item"], row["other"]] for row in score.samples]
    assert found == pytest.approx(np.sort(abs(u - v))[:-26:-1], rel=1e-3)
    for row in score.samples:
        assert row["model_distance"] == pytest.approx(distances[row["item"], row["other"]], abs=1e-6)


def test_equal_distances_have_no_score():
    a, b = oracles.related(N)[0].astype(np.float32), np.eye(N, dtype=np.float32)
    for function in (rsa, nw_rsa):
        with pytest.raises(Undefined, match="same"):
            function(a, b)
