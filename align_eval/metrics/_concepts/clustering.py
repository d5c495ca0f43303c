"""How well a layer's k-means clusters match people's categories (Shani et al., section 5.1)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from align_eval.core import Array, Concepts, Options, Representation, Score, Undefined
from align_eval.metrics._common import Declared, under_protocol
from align_eval.metrics._concepts import agreement
from align_eval.metrics._concepts.kmeans import OVER_SEEDS, gram, kmeans, over_seeds, partitions, seeds


def _require_categories(labels: Array) -> None:
    if not 1 < np.count_nonzero(np.bincount(labels)) < len(labels):
        raise Undefined("the items are all in one category, or each in its own")


def _agreement(sample: Concepts, measure: Callable[[Array], float]) -> list[float]:
    _require_categories(sample.labels)
    return [measure(agreement.counts(sample.labels, clusters)) for clusters in partitions(sample, sample.k)]


def _distinct(model: Representation) -> int:
    """How many vectors differ by more than rounding."""
    distances = model.derive(_distances)
    return int((~np.tril(distances <= 1e-5 * distances.max(), -1).any(axis=1)).sum())


def _over_seeds(sample: Concepts, values: list[float], samples: list[Options] | None = None) -> Score:
    distinct = sample.items.derive(_distinct) if sample.whole else sample.k
    flag = f"only {distinct} distinct vectors for {sample.k} clusters" if distinct < sample.k else ""
    return replace(over_seeds(values, samples), flag=flag)


def _neighbours_in_category(sample: Concepts) -> list[float]:
    """For an item with m others in its category, the share of those among its m nearest by cosine.

    Its cluster would not do: k-means gives scattered items clusters of their own, and merges sound categories.
    """
    x = sample.items.vectors.astype(np.float64)
    lengths = np.linalg.norm(x, axis=1)
    x /= np.where(lengths, lengths, 1)[:, None]
    cosines = x @ x.T
    np.fill_diagonal(cosines, -np.inf)
    shares = []
    for label, row in zip(sample.labels, cosines, strict=True):
        own = sample.labels == label
        others = int(own.sum()) - 1
        shares.append(float(own[np.argsort(-row, kind="stable")[:others]].mean()) if others else np.nan)
    return shares


def _ami(sample: Concepts) -> list[Score]:
    """Adjusted mutual information between k-means clusters and people's categories."""
    sample = under_protocol(sample)
    values = _agreement(sample, agreement.adjusted_information)
    samples: list[Options] = []
    if sample.explain:
        clusters = partitions(sample, sample.k)[0].tolist()
        rows = enumerate(zip(sample.labels.tolist(), clusters, _neighbours_in_category(sample), strict=True))
        samples = [{"item": i, "category": c, "cluster": cluster, "value": v} for i, (c, cluster, v) in rows]
    return [_over_seeds(sample, values, samples)]


def _nmi(sample: Concepts) -> list[Score]:
    """Normalised mutual information between k-means clusters and people's categories."""
    sample = under_protocol(sample)
    return [_over_seeds(sample, _agreement(sample, agreement.normalised_information))]


def _ari(sample: Concepts) -> list[Score]:
    """Adjusted Rand index between k-means clusters and people's categories."""
    sample = under_protocol(sample)
    return [_over_seeds(sample, _agreement(sample, agreement.adjusted_rand))]


def _distances(model: Representation) -> Array:
    from align_eval.metrics._concepts.kernels import distances

    return distances(model.derive(gram))


def _silhouette_of(model: Representation, labels: Array) -> float:
    from align_eval.metrics._concepts.kernels import silhouette

    _require_categories(labels)
    return silhouette(model.derive(_distances), labels)


def _kmeans_silhouette(model: Representation, k: int, seed: int) -> float:
    return _silhouette_of(model, model.derive(kmeans, k, seed))


def _silhouette(sample: Concepts) -> list[Score]:
    """Euclidean silhouette of the k-means clusters, and of people's categories."""
    sample = under_protocol(sample)
    model = sample.items
    return [
        _over_seeds(sample, [model.derive(_kmeans_silhouette, sample.k, seed) for seed in seeds(sample)]),
        Score(_silhouette_of(model, sample.labels), params={"partition": "human"}),
    ]


# k-means draws its starts by position. The harness sorts the words, so a file's order does not matter.
METRICS = [
    Declared(name, Concepts, function, {"scale", "translation"}, replace(OVER_SEEDS, chance=chance))
    for name, function, chance in (
        ("ami", _ami, 0.0),  # AMI and ARI subtract their own means over all permutations.
        ("nmi", _nmi, None),
        ("ari", _ari, 0.0),
        ("silhouette", _silhouette, None),
    )
]
