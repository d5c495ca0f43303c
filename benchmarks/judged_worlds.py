"""Simulated ratings, trials and responses with a deep model, for calibration.py.

The harness would take hours over thousands of replicates of 25 layers. So the draws of all layers are worked
out here at once, with the harness's own rules and cross-fitting. `by_harness` gives the same
estimate the slow way, and calibration.py stops unless the two agree.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from align_eval.core import Array, Draw, Representation, Request, Stimulus, Traits, Vectors
from align_eval.harness._score.comparisons import LayerComparison, ModelLayer
from align_eval.harness._score.draws import PlannedDraw, plan_draws
from align_eval.harness._score.estimates import Estimate
from align_eval.harness._score.influence import SharedWords
from align_eval.harness._score.job import ScoreJob
from align_eval.harness._score.peaks import SPLITS, cross_fitted, over_layers
from align_eval.metrics._judgements import METRICS, encoding
from align_eval.tasks import align_eval_tasks
from align_eval.tasks._kinds.comparisons import Resample
from align_eval.tasks._kinds.ratings import Ratings
from align_eval.tasks._kinds.responses import Measurements
from align_eval.tasks._kinds.triplets import Trials

LAYERS, WIDTH, LATENT, RESAMPLES = 25, 12, 4, 16
BEST = LAYERS + 12
_HUMP = np.exp(-(((np.arange(LAYERS) - 12) / 6) ** 2))
PROFILES = {
    "noise": [*range(LAYERS)],
    "hump": [*range(LAYERS, 2 * LAYERS)],
    **{
        f"one {how}": [*range(1, LAYERS), LAYERS + at]
        for how, at in (("weak", 7), ("fair", 9), ("strong", 12))
    },
}
"""Which of a world's layers make a model. The first 25 are noise, and the others rise and fall."""


class World(NamedTuple):
    data: Any
    layers: Array
    """Layers x items x width."""


def _items(n: int, signal: float | Array, rng: np.random.Generator) -> tuple[list[Stimulus], Array, Array]:
    """Their names, how similar people find them, and every layer's vectors."""
    latent = rng.normal(size=(n, LATENT))
    layers = rng.normal(size=(2 * LAYERS, n, WIDTH))
    layers[LAYERS:, :, :LATENT] += signal * _HUMP[:, None, None] * latent
    return [Stimulus(f"{i:04}") for i in range(n)], latent, layers


def _world(loaded: Any, layers: Array) -> World:
    data = loaded.under("fair", None)
    return World(data, layers[:, [int(item.text) for item in data.items]])


def judged(design: Array, rng: np.random.Generator, signal: float = 1.3, unit: Resample = "auto") -> World:
    """New words in a design of pairs or triplets.

    A word's own traits bear on all its judgements: how strong its features are, how well the model knows them, and
    how similar people find it to anything.
    """
    n = int(design.max()) + 1
    names, latent, layers = _items(n, signal * rng.choice([0, 1.3], (n, 1), p=[0.2, 0.8]), rng)
    offsets = rng.normal(size=n) / 2

    def similar(a: Array, b: Array) -> Array:
        return np.vecdot(latent[a], latent[b]) + offsets[a] + offsets[b]

    if design.shape[1] == 2:
        ratings = similar(*design.T) + rng.normal(size=len(design))
        return _world(Ratings(design, ratings, items=names, resample=unit), layers)
    odd = (similar(design[:, [1, 0, 0]], design[:, [2, 2, 1]]) + rng.gumbel(size=design.shape)).argmax(axis=1)
    odd_last = np.take_along_axis(design, (odd[:, None] + [1, 2, 3]) % 3, axis=1)
    return _world(Trials(odd_last, items=names, resample=unit), layers)


def pairs(seed: int, items: int = 200, count: int = 200, unit: Resample = "auto") -> World:
    rng = np.random.default_rng([4, seed])
    return judged(
        rng.choice(np.column_stack(np.triu_indices(items, 1)), count, replace=False), rng, unit=unit
    )


def matrix(seed: int, items: int = 24, unit: Resample = "auto") -> World:
    return pairs(seed, items, items * (items - 1) // 2, unit)


def triplets(seed: int, items: int = 200, count: int = 600, unit: Resample = "auto") -> World:
    rng = np.random.default_rng([5, seed])
    return judged(np.argsort(rng.random((count, items)))[:, :3], rng, unit=unit)


def published(name: str, seed: int, unit: Resample = "auto") -> World:
    """The design of a built-in task, which is downloaded."""
    return judged(_design(name), np.random.default_rng([7, seed]), unit=unit)


@cache
def _design(name: str) -> Array:
    task = next(task for task in align_eval_tasks() if task.name == name)
    return task.load(Request(options=task.options)).under("fair", None).design.shown


def responses(seed: int, items: int = 200, signal: float = 1.0) -> World:
    rng = np.random.default_rng([6, seed])
    names, latent, layers = _items(items, signal, rng)
    measured = latent[:, :1] + rng.normal(size=(items, 1))
    return _world(Measurements(names, measured), layers)


@cache
def _schedule(units: int, fits: bool) -> tuple[list[PlannedDraw], Array]:
    schedule = plan_draws(RESAMPLES, 0, SPLITS, fits)
    return schedule, np.array([draw.mask(units, 0) for draw in schedule])


def _metric(world: World) -> Any:
    return next(each for each in METRICS if each.takes is world.data.takes)


def _from_influence(world: World, schedule: Sequence[PlannedDraw]) -> Array:
    (part,) = world.data.parts()
    whole = Draw("whole", np.arange(part.units()))
    words, rows = SharedWords(part.rests_on(), whole.rows, schedule, 0), []
    for layer in world.layers:
        score, *_ = _metric(world).score(part.sample(Vectors(Representation(layer)), whole))
        rows.append([score.value, *words.values(score.value, score.influence()).values()])
    return np.array(rows)


def _encoding(world: World, schedule: Sequence[PlannedDraw], kept: Array) -> Array:
    """For one channel, and rows that are their own blocks."""
    design, y = world.data.design, world.data.design.responses[:, 0]
    fitted = [draw if draw.choosing else draw.outer for draw in schedule]
    distinct = list(dict.fromkeys(fitted))
    drawn = kept[[schedule.index(draw) for draw in distinct]]
    by_row = np.zeros((len(world.layers), *drawn.shape))
    by_layer = (encoding._folds(Representation(x), design, "plain") for x in world.layers)
    for fold, fits in enumerate(zip(*by_layer, strict=True)):
        held = design.blocks % 5 == fold
        x, penalties = np.array([ridge._x for ridge, _ in fits]), np.array([own for _, own in fits])
        fitting, held_out = (drawn & ~held).astype(float), drawn[:, held]
        grams = (fitting @ (x[..., None] * x[..., None, :]).reshape(*x.shape[:2], -1)).reshape(
            len(x), -1, WIDTH, WIDTH
        )
        grams += penalties[..., None, None] * np.eye(WIDTH)
        cross = (fitting * (y - np.average(y + 0 * fitting, axis=1, weights=fitting, keepdims=True))) @ x
        predicted = np.linalg.solve(grams, cross[..., None])[..., 0] @ x[:, held].mT
        by_row[..., held] = (
            _unit(predicted, held_out) * _unit(y[held], held_out) * drawn.sum(axis=1)[:, None] / 5
        )
    return np.vecdot(by_row[:, [distinct.index(draw) for draw in fitted]], kept) / kept.sum(axis=1)


def _unit(values: Array, kept: Array) -> Array:
    centred = kept * (values - (values * kept).sum(axis=-1, keepdims=True) / kept.sum(axis=-1, keepdims=True))
    return centred / np.linalg.norm(centred, axis=-1, keepdims=True)


def curves(world: World) -> list[Estimate]:
    """Each layer's estimate."""
    (part,) = world.data.parts()
    if part.fits:
        schedule, kept = _schedule(part.units(), part.fits)
        values = _encoding(world, schedule, kept)
    else:
        schedule = plan_draws(RESAMPLES, 0, SPLITS)
        values = _from_influence(world, schedule)
    places = defaultdict(list)
    for at, draw in enumerate(schedule):
        places[draw.kind, "outer" if draw.inner is None else "choosing" if draw.choosing else "inner"].append(
            at
        )

    def inner(row: Array, role: str) -> dict[str, Array]:
        return {kind: row[at].reshape(-1, 2 * SPLITS) for (kind, its), at in places.items() if its == role}

    return [
        Estimate(
            row[0],
            metric="",
            halves=row[places["half", "outer"]],
            inner=inner(row, "inner"),
            choosing=inner(row, "choosing"),
            from_influence=not part.fits,
        )
        for row in values
    ]


def main_scores(world: World) -> dict[str, Estimate]:
    every = curves(world)
    return {name: cross_fitted([every[at] for at in layers], 1) for name, layers in PROFILES.items()}


def by_harness(world: World, layers: Sequence[int]) -> Estimate:
    metric = _metric(world)
    tested = [ModelLayer("", at) for at in layers]
    (found,) = ScoreJob(
        data=world.data,
        comparisons=[LayerComparison(None, layer) for layer in tested],
        vectors={layer: world.layers[layer.layer] for layer in tested},
        metrics=[metric],
        options={},
        seed=0,
        resamples=RESAMPLES,
        splits=SPLITS,
    ).run()
    peaks = over_layers(
        {comparison.tested.layer: each for comparison, each in found.items()},
        {metric.name: Traits.of(metric)},
    )
    return next(estimate for _, estimate in peaks)
