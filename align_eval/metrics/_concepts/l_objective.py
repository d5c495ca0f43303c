"""The compression-meaning objective L: equations 3 to 5 of Shani et al."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from align_eval.core import Array, Concepts, Options, Representation, Score, UsageError
from align_eval.metrics._common import Declared, as_matrix, under_protocol, unit_length
from align_eval.metrics._concepts.kmeans import OVER_SEEDS, gram, kmeans, partitions, seeds, spread

_FRONTIER = range(2, 51)


def l_objective(x: ArrayLike, labels: ArrayLike, beta: float = 1.0) -> float:
    """L = complexity + beta x distortion, for the partition of the rows of `x` by `labels`.

        complexity = log2 |X| - sum_c |C_c| log2 |C_c| / |X|     bits                        (4)
        distortion = sum_c sum_(i in c) |x_i - centroid_c|^2 / |X|                           (5)

    L grows with the vectors' length, so it does not rank models.
    """
    vectors, clusters = as_matrix(x), np.asarray(labels)
    if clusters.shape != vectors.shape[:1]:
        raise UsageError(f"x has {len(vectors)} items, but labels has the shape {clusters.shape}.")
    clusters = np.unique(clusters, return_inverse=True)[1]
    centroids = np.array([vectors[clusters == cluster].mean(axis=0) for cluster in range(clusters.max() + 1)])
    deviations = vectors - centroids[clusters]
    return _complexity(clusters) + beta * float(np.vdot(deviations, deviations) / len(vectors))


def _complexity(labels: Array) -> float:
    sizes = np.bincount(labels)
    return float(np.log2(len(labels)) - sizes @ np.log2(np.maximum(sizes, 1)) / len(labels))


def _terms(model: Representation, labels: Array) -> tuple[float, float]:
    """Both terms, from the Gram matrix that k-means has made."""
    from align_eval.metrics._concepts.kernels import distortion

    return _complexity(labels), distortion(model.derive(gram), labels)


def cluster_entropy(x: Array, labels: Array) -> float:
    """The mean over clusters of the matrix-based Renyi entropy at alpha = 1, in bits.

    That is -sum(p log2 p) over the eigenvalues p of a cluster's Gram matrix of unit vectors, at trace 1.
    """
    entropies = []
    for cluster in np.unique(labels):
        members = unit_length(x[labels == cluster])
        p = np.linalg.eigvalsh(members @ members.T / len(members))
        p = p[p > 0]
        entropies.append(-p @ np.log2(p))
    return float(np.mean(entropies))


def _kmeans_terms(model: Representation, k: int, seed: int) -> tuple[float, float]:
    return _terms(model, model.derive(kmeans, k, seed))


def _score(sample: Concepts) -> list[Score]:
    """Complexity plus distortion, for people's categories and for k-means clusters. Never ranked."""
    sample = under_protocol(sample)
    model = sample.items

    def at_each_beta(params: Options, terms: list[tuple[float, float]], labels: list[Array]) -> list[Score]:
        complexity, distortion = np.mean(terms, axis=0).tolist()
        title = {None: "L human", sample.k: "L k-means"}.get(params.get("k"), "")
        details = {"complexity": complexity, "distortion": distortion}
        if sample.whole:
            details["k"] = len(np.unique(labels[0]))
            details["entropy"] = float(
                np.mean([cluster_entropy(model.vectors, clusters) for clusters in labels])
            )
        return [
            Score(
                complexity + beta * distortion,
                params={**params, "beta": beta},
                beside=title if beta == 1 else "",
                details={**details, **(spread([c + beta * d for c, d in terms]) if "k" in params else {})},
            )
            for beta in sample.options["betas"]
        ]

    human = _terms(model, sample.labels)
    scores = at_each_beta({"partition": "human"}, [human], [sample.labels])
    sweep = _FRONTIER if sample.whole and sample.options["frontier"] else ()
    for k in sorted(k for k in {sample.k, *sweep} if k < len(sample.labels)):
        terms = [model.derive(_kmeans_terms, k, seed) for seed in seeds(sample)]
        scores += at_each_beta({"partition": "kmeans", "k": k}, terms, partitions(sample, k))
    return scores


_OPTIONS = {**OVER_SEEDS.options, "frontier": False, "betas": (1.0,)}
_TRAITS = replace(OVER_SEEDS, better=None, peak="ami", options=_OPTIONS)
METRICS = [Declared("l_objective", Concepts, _score, {"translation"}, _TRAITS)]
