"""Whether the items that people find typical lie nearest their category (Shani et al., section 5.2)."""

from collections.abc import Callable

import numpy as np

from align_eval.core import Array, Concepts, Options, Representation, Score, Traits, Undefined
from align_eval.metrics._common import (
    NOISE,
    Declared,
    average_ranks,
    pearson,
    rank_agreement,
    require_items,
    under_protocol,
    unit_length,
)


def spearman(typicality: Array, similarity: Array) -> float:
    """Spearman's rho over the entries that have both values. `similarity` holds cosines."""
    known = np.isfinite(typicality) & np.isfinite(similarity)
    require_items(similarity[known], 3)
    if np.ptp(similarity[known]) <= NOISE / 10:
        raise Undefined("all the similarities are the same, up to rounding")
    # Rounded, so that two spellings with one vector stay tied.
    return pearson(average_ranks(typicality[known]), average_ranks(similarity[known].round(12)))


def _cosines(model: Representation, prototypes: bytes) -> Array:
    return (
        unit_length(model.vectors)
        @ unit_length(np.frombuffer(prototypes).reshape(-1, model.vectors.shape[1])).T
    )


def _to_names(sample: Concepts) -> Array:
    """For each rating, the cosine between the item and its category's name."""
    whole, rows = sample.items.source or (sample.items, np.arange(len(sample.labels)))
    items, categories = sample.rated.T
    return whole.derive(_cosines, sample.names.astype(np.float64).tobytes())[rows[items], categories]


def _products(model: Representation) -> Array:
    x = model.vectors.astype(np.float64)
    return x @ x.T


def _to_centroids(sample: Concepts) -> Array:
    """For each rating, the cosine with its category's centroid, from products that all draws share."""
    whole, rows = sample.items.source or (sample.items, np.arange(len(sample.labels)))
    items, categories = rows[sample.rated[:, 0]], sample.rated[:, 1]
    products = whole.derive(_products)
    members = np.zeros((len(sample.names), len(products)))
    members[sample.labels, rows] = members[categories, items] = 1
    with_sums = members @ products  # a sum has the mean's direction
    squares = np.einsum("ci,ci->c", members, with_sums)[categories] * products[items, items]
    if (squares <= 0).any():
        raise Undefined("a vector is zero, so it has no direction")
    return with_sums[categories, items] / np.sqrt(squares)


def _within_categories(sample: Concepts, similarity: Array) -> float:
    """The mean of `spearman` over the categories that have one, all ranked at once."""
    known = np.isfinite(sample.typicality) & np.isfinite(similarity)
    category, similarity = sample.rated[known, 1], similarity[known]
    sizes = np.bincount(category)
    middle = (np.cumsum(sizes) - (sizes - 1) / 2)[category]
    u, v = (
        average_ranks(category * len(category) + average_ranks(values)) - middle
        for values in (sample.typicality[known], similarity.round(12))
    )
    uu, vv, uv = (np.bincount(category, product) for product in (u * u, v * v, u * v))
    least, most = np.full(len(sizes), np.inf), np.full(len(sizes), -np.inf)
    np.minimum.at(least, category, similarity)
    np.maximum.at(most, category, similarity)
    if not (scored := (sizes >= 3) & (uu > 0) & (most - least > NOISE / 10)).any():
        raise Undefined("no category has three rated items that differ")
    return float(np.mean(uv[scored] / np.sqrt(uu * vv)[scored]))


def _score(sample: Concepts) -> list[Score]:
    """Spearman's rho between typicality and the cosine of an item with its category's name."""
    if not len(sample.typicality):
        raise Undefined("the task has no typicality ratings")
    sample = under_protocol(sample)
    to_name, to_centroid = _to_names(sample), _to_centroids(sample)
    samples: list[Options] = []
    if sample.explain:
        values = rank_agreement(sample.typicality, to_name)
        rows = zip(sample.rated.tolist(), sample.typicality.tolist(), to_name.tolist(), values, strict=True)
        samples = [
            {"item": i, "category": c, "typicality": t, "similarity": s, "value": v}
            for (i, c), t, s, v in rows
        ]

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


_TRAITS = Traits(
    chance=0.0,
    peak="ami",
    if_below_chance="is the scale reversed? If lower is more typical, set --task-arg typical=lower",
)
METRICS = [Declared("typicality_rho", Concepts, _score, {"scale", "order"}, _TRAITS)]
