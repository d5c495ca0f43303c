"""Do the intervals cover, and are the chance levels right? By simulation with known truth.

    python benchmarks/calibration.py [--replicates 300] [--items 200] [--only scores|layers|designs]

A world fixes two models, or a model and people. Each replicate draws fresh items from it and is scored by the
harness's own jobs. The truth is the mean score over replicates: the mean at the same number of items.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import judged_worlds as judged
import numpy as np

from align_eval.core import Array, Condition, Metric, Norms, Sentences, Traits
from align_eval.harness._score.comparisons import LayerComparison, ModelLayer
from align_eval.harness._score.estimates import Estimate, combine
from align_eval.harness._score.job import ScoreJob
from align_eval.harness._score.peaks import cross_fitted, over_layers
from align_eval.metrics import align_eval_metrics

METRICS = {metric.name: metric for metric in align_eval_metrics()}
WIDTH, LATENT, GROUP = 32, 8, 12

Scores = Iterator[tuple[str, Estimate]]


def _chosen(names: str) -> list[Metric]:
    return [METRICS[name] for name in names.split(",")]


def _name(estimate: Estimate) -> str:
    parts = [estimate.metric, *map(str, estimate.params.values()), estimate.condition or ""]
    return " ".join(parts).strip()


def _two_models(n: int, related: bool, rng: np.random.Generator) -> list[Array]:
    """Noisy views of the same latent items, or of different ones."""
    maps = np.random.default_rng(0).normal(size=(2, LATENT, WIDTH))
    latent = rng.normal(size=(2, n, LATENT))
    return [latent[0 if related else i] @ maps[i] + 2 * rng.normal(size=(n, WIDTH)) for i in range(2)]


def _score_pair(conditions: Sequence[Condition], a: Array, b: Array, metrics: str, seed: int) -> Scores:
    comparison = LayerComparison(ModelLayer("a", 0), ModelLayer("b", 0))
    (found,) = ScoreJob(
        data=Sentences(conditions).under("paper", None),
        options={"centre": "items"},
        comparisons=[comparison],
        vectors={comparison.reference: a, comparison.tested: b},
        metrics=_chosen(metrics),
        seed=seed,
        resamples=16,
    ).run()
    return ((_name(estimate), estimate) for estimate in found[comparison])


def sentences(n: int, related: bool, seed: int, metrics: str = "rsa,nw_rsa,cf_rsa,procrustes") -> Scores:
    rng = np.random.default_rng([1, seed])
    a, b = _two_models(n, related, rng)
    texts, changed = ([f"{kind}{i}" for i in range(n)] for kind in "ab")
    only_cf = Condition("perturbed", texts, perturbed=changed, skip=set(METRICS) - {"cf_rsa"})
    vectors = np.vstack([b, b + 2 * rng.normal(size=b.shape)])
    return _score_pair([Condition(None, texts), only_cf], a, vectors, metrics, seed)


def groups(n: int, related: bool, seed: int) -> Scores:
    """Groups of 12 texts, a quarter as many as there are items."""
    texts = [str(i) for i in range(n // 4 * GROUP)]
    grouped = Condition("in groups", texts, groups=[str(i // GROUP) for i in range(len(texts))])
    a, b = _two_models(len(texts), related, np.random.default_rng([2, seed]))
    return _score_pair([grouped], a, b, "rsa", seed)


def concepts(
    n: int, related: bool, seed: int, metrics: str = "ami,typicality_rho", layers: int = 3
) -> Scores:
    """Eight categories. An item that people find atypical lies farther from its category's name."""
    rng = np.random.default_rng([3, seed])
    names, labels = np.random.default_rng(0).normal(size=(8, WIDTH)), rng.integers(8, size=n)
    spread = rng.uniform(1, 3, n)
    ratings = -spread + rng.normal(size=n) / 2
    data = Norms([f"{i:05}" for i in range(n)], list(map(str, labels)), ratings.tolist()).under("paper", None)
    shared = names[labels] + 0.7 * spread[:, None] * rng.normal(size=(n, WIDTH))
    items = [(shared if related else 0) + rng.normal(size=(n, WIDTH)) for _ in range(layers)]
    (results,) = ScoreJob(
        data=data,
        comparisons=[LayerComparison(None, ModelLayer("", layer)) for layer in range(layers)],
        vectors={
            ModelLayer("", layer): np.vstack([x, names[np.unique(labels)]]) for layer, x in enumerate(items)
        },
        metrics=_chosen(metrics),
        options={"kmeans_seeds": 3},
        seed=seed,
        resamples=16,
    ).run()
    found = {comparison.tested.layer: estimates for comparison, estimates in results.items()}
    traits = {name: Traits.of(metric) for name, metric in METRICS.items()}
    yield from ((_name(estimate), estimate) for estimate in found[0])
    yield from (
        ("ami peak", e) for layer, e in over_layers(found, traits) if (layer, e.metric) == ("peak", "ami")
    )


def replicate(world: Callable[[int], Scores], times: int) -> dict[str, list[Estimate]]:
    found = defaultdict(list)
    for seed in range(times):
        for name, estimate in world(seed):
            found[name].append(estimate)
    return found


def coverage(estimates: Sequence[Estimate]) -> float:
    """The share of intervals that hold the mean score."""
    truth = np.mean(np.array([estimate.value for estimate in estimates], float))
    low, high = np.array([estimate.interval for estimate in estimates], float).T
    return float(np.mean((low <= truth) & (truth <= high)))


def relative_width(estimates: Sequence[Estimate]) -> float:
    widths = [np.ptp(estimate.interval) for estimate in estimates]
    return float(np.mean(widths) / (2 * 1.96 * np.std([estimate.value for estimate in estimates], ddof=1)))


def against_chance(estimates: Sequence[Estimate]) -> tuple[float, float, float]:
    """The mean score, the mean chance level, and the standard error of their difference."""
    values, chances = np.array([(estimate.value, estimate.chance) for estimate in estimates], float).T
    return values.mean(), chances.mean(), np.std(values - chances, ddof=1) / np.sqrt(len(values))


def deep(world: Callable[[int], judged.World], times: int) -> dict[str, list[Estimate]]:
    """The cross-fitted main score, for each profile of layers."""
    first, layers = world(0), judged.PROFILES["one weak"][-3:]
    fast = cross_fitted(judged.curves(first._replace(layers=first.layers[layers])), 1)
    slow = judged.by_harness(first, layers)
    np.testing.assert_allclose([fast.value, *fast.interval], [slow.value, *slow.interval], atol=1e-5)
    return replicate(lambda seed: iter(judged.main_scores(world(seed)).items()), times)


def print_scores(items: int, times: int) -> None:
    print(
        "| Score | Mean, related | Coverage, related | Coverage, unrelated | Mean, unrelated | Chance | SE of the gap |"
    )
    print("|---|---|---|---|---|---|---|")
    for world in (sentences, groups, concepts):
        related, unrelated = (replicate(partial(world, items, r), times) for r in (True, False))
        for name, estimates in related.items():
            flagged = np.mean([bool(estimate.flag) for estimate in estimates])
            cells = [
                name + f" (flagged in {flagged:.0%})" * bool(flagged),
                f"{against_chance(estimates)[0]:.3f}",
                *(f"{coverage(each):.1%}" for each in (estimates, unrelated[name])),
                *(f"{number:.3f}" for number in against_chance(unrelated[name])),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


def print_layers(times: int) -> None:
    titles = ["Design", "Mean on noise", "Its SE", *judged.PROFILES]
    print(f"| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
    for world in (judged.pairs, judged.matrix, judged.triplets, judged.responses):
        found = deep(world, times)
        noise = np.array([estimate.value for estimate in found["noise"]], float)
        cells = [f"{noise.mean():.3f}", f"{noise.std(ddof=1) / np.sqrt(times):.3f}"]
        cells += [f"{coverage(estimates):.1%}" for estimates in found.values()]
        print(f"| {world.__name__} | {' | '.join(cells)} |", flush=True)


DESIGNS = {
    **{
        f"`{name}`": partial(judged.published, name)
        for name in ("simlex999", "men", "simverb3500", "things_triplets", "raw_c", "sts3k")
    },
    "30 pairs of 40 words": partial(judged.pairs, items=40, count=30),
    "A matrix of 10 items": partial(judged.matrix, items=10),
    "A matrix of 48 items": partial(judged.matrix, items=48),
    "1,000 triplets of 30 words": partial(judged.triplets, items=30, count=1000),
}


def with_new_words(world: Callable[..., judged.World], seed: int) -> Scores:
    """One layer's score, the peak of five, the difference of two layers, and the first with independent judgements."""
    drawn, layers = world(seed), judged.BEST + np.arange(-4, 5, 2)
    curve = judged.curves(drawn._replace(layers=drawn.layers[layers]))
    yield "layer", curve[2]
    yield "peak", cross_fitted(curve, 1)
    yield "difference", combine([curve[2], curve[0]], np.subtract.reduce)
    drawn = world(seed, unit="judgements")
    yield "independent", judged.curves(drawn._replace(layers=drawn.layers[[judged.BEST]]))[0]


def print_designs(times: int) -> None:
    """Each cell has the coverage, and the interval's mean half-width over 1.96 times the scores' own spread."""
    print("| Design | One layer | Peak of five | Paired difference | One layer, judgements as independent |")
    print("|---|---|---|---|---|")
    for name, world in DESIGNS.items():
        cells = [
            f"{coverage(estimates):.1%} ({relative_width(estimates):.2f})"
            for estimates in replicate(partial(with_new_words, world), times).values()
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--replicates", type=int, default=300)
    parser.add_argument("--items", type=int, default=200)
    parser.add_argument("--only", choices=["scores", "layers", "designs"])
    arguments = parser.parse_args()
    error = np.sqrt(0.95 * 0.05 / arguments.replicates)
    print(f"{arguments.replicates} replicates. A coverage is known to ±{error:.1%} (1 SE).\n")
    tables = {
        "scores": partial(print_scores, arguments.items),
        "layers": print_layers,
        "designs": print_designs,
    }
    for name in [arguments.only] if arguments.only else tables:
        tables[name](arguments.replicates)
        print()


if __name__ == "__main__":
    main()
