"""Whether the items that people find typical lie nearest their category (Shani et al., section 5.2)."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from align_eval.core import Array, Concepts, Options, Representation, Score, Traits, Undefined
from align_eval.metrics._common import NOISE, Declared, average_ranks, pearson, require_items, unit_length


def spearman(typicality: Array, similarity: Array) -> float:
    """Spearman's rho over the entries that have both values. `similarity` holds cosines."""
    known = np.isfinite(typicality) & np.isfinite(similarity)
    require_items(similarity[known], 3)
    if np.ptp(similarity[known]) <= NOISE / 10:
        raise Undefined("all the similarities are the same, up to rounding")
    # Rounded, so that two spellings with one vector stay tied.
    return pearson(average_ranks(typicality[known]), average_ranks(similarity[known].round(12)))


def _unit_rows(model: Representation) -> Array:
    return unit_length(model.vectors)


def _cosines(sample: Concepts, prototypes: Array) -> Array:
    """For each rating, the cosine between the item and its category's prototype."""
    items, categories = sample.rated.T
    return (sample.items.derive(_unit_rows) @ unit_length(prototypes).T)[items, categories]


def _centroids(sample: Concepts) -> Array:
    membership = np.zeros((len(sample.names), len(sample.labels)))
    membership[sample.labels, np.arange(len(sample.labels))] = 1
    membership[sample.rated[:, 1], sample.rated[:, 0]] = 1
    membership[membership.sum(axis=1) == 0] = np.nan
    return membership @ sample.items.vectors  # a sum has the mean's direction


def _within_categories(sample: Concepts, similarity: Array) -> float:
    values = []
    for category in np.unique(sample.rated[:, 1]):
        members = sample.rated[:, 1] == category
        with suppress(Undefined):
            values.append(spearman(sample.typicality[members], similarity[members]))
    if not values:
        raise Undefined("no category has three rated items that differ")
    return float(np.mean(values))


def _score(sample: Concepts) -> list[Score]:
    """Spearman's rho between typicality and the cosine of an item with its category's name."""
    if not len(sample.typicality):
        raise Undefined("the task has no typicality ratings")
    to_name, to_centroid = _cosines(sample, sample.names), _cosines(sample, _centroids(sample))
    samples: list[Options] = []
    if sample.explain:
        rows = zip(sample.rated.tolist(), sample.typicality.tolist(), to_name.tolist(), strict=True)
        samples = [{"item": i, "category": c, "typicality": t, "similarity": s} for (i, c), t, s in rows]

    def form(params: Options, similarity: Array, correlate: Callable[[], float]) -> Score:
        n = int(np.isfinite(similarity).sum())
        about: Options = {"params": params, "n": n, "coverage": n / len(similarity)}
        try:
            return Score(correlate(), samples=() if params else samples, **about)
        except Undefined as reason:
            why = str(reason) if n else "the model has no vectors for the categories' names"
            return Score(None, reason=why, **about)

    return [
        form({}, to_name, lambda: spearman(sample.typicality, to_name)),
        form({"prototype": "centroid"}, to_centroid, lambda: spearman(sample.typicality, to_centroid)),
        form({"average": "categories"}, to_name, lambda: _within_categories(sample, to_name)),
    ]


METRICS = [Declared("typicality_rho", Concepts, _score, {"rotation", "scale", "order"}, Traits(peak="ami"))]
