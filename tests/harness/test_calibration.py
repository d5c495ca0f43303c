"""A small seeded run of benchmarks/calibration.py. With 50 replicates, 84% is 3.5 standard errors below 95%."""

from functools import partial

import calibration
import judged_worlds as judged
import numpy as np
import pytest
from running import corpus, one, sentences

from align_eval import evaluate

WORLDS = {
    "sentences": (calibration.sentences, ["rsa", "nw_rsa knn 0.05", "cf_rsa perturbed", "procrustes"]),
    "groups": (calibration.groups, ["rsa in groups"]),
    "concepts": (partial(calibration.concepts, metrics="typicality_rho", layers=1), ["typicality_rho"]),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", WORLDS)
def test_intervals_cover_the_mean_score_and_are_no_wider_than_they_must_be(kind):
    world, names = WORLDS[kind]
    found = calibration.replicate(partial(world, 100, True), 50)
    for name in names:
        assert calibration.coverage(found[name]) >= 0.84, name
        widths = [np.ptp(estimate.interval) for estimate in found[name]]
        assert np.mean(widths) < 1.6 * 4 * np.std([estimate.value for estimate in found[name]]), name


@pytest.mark.parametrize(
    "world", [calibration.sentences, calibration.groups, partial(calibration.concepts, layers=2)]
)
def test_unrelated_models_score_their_chance_level(world):
    for name, estimates in calibration.replicate(partial(world, 80, False), 20).items():
        mean, chance, error = calibration.against_chance(estimates)
        assert abs(mean - chance) < 4 * error, name


def test_binary_nw_rsa_is_minus_point_six_at_chance():
    results = evaluate(["random:1"], [corpus("c.csv", sentences(1500))], reference="random:2", resamples=1)
    record = one(results, params={"weights": "knn", "k_prop": 0.005})
    assert (record["value"], record["chance"]) == pytest.approx((-0.6, -0.6), abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("world", [judged.pairs, judged.matrix, judged.triplets, judged.responses])
def test_cross_fitted_scores_are_at_chance_on_25_layers_of_noise_and_their_intervals_cover(
    world, monkeypatch
):
    monkeypatch.setattr(judged, "PROFILES", {name: judged.PROFILES[name] for name in ("noise", "one weak")})
    found = calibration.deep(lambda seed: few(world(seed)), 25)
    noise = np.array([estimate.value for estimate in found["noise"]]) - (world is judged.triplets) / 3
    assert abs(noise.mean()) < 3 * noise.std() / np.sqrt(len(noise))
    assert min(map(calibration.coverage, found.values())) >= 0.84


def few(world):
    return world._replace(layers=world.layers[: max(judged.PROFILES["one weak"]) + 1])
