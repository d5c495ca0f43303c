"""The k-means partitions of one layer, which the clustering scores and L share.

This is scikit-learn's `KMeans(k, n_init=10, random_state=seed)`: the same seeding, random stream and
iterations, and a test holds it to the same partitions. It runs on the Gram matrix, because an interval for
the best layer takes over a thousand fits, and all the fits on one sample then share one matrix product.
"""

import math
from contextlib import suppress
from functools import lru_cache

import numpy as np

from align_eval.core import Array, Concepts, Options, Representation, Score, Traits, Undefined, UsageError
from align_eval.metrics._common import centred, require_items

_STARTS = 10
_DISTINCT = 1e-6


def _check(options: Options) -> None:
    if options["kmeans_seeds"] < 1:
        raise UsageError("kmeans_seeds must be at least 1.")


OVER_SEEDS = Traits(options={"kmeans_seeds": 3}, check=_check)
"""What every score on k-means clusters declares."""


def gram(model: Representation) -> Array:
    """The products of the centred vectors that are clustered."""
    from align_eval.metrics._concepts.kernels import recentred

    require_items(model.vectors, 3)
    if model.source:
        whole, rows = model.source
        with suppress(Undefined):
            products = recentred(whole.derive(gram), rows)
            # A subset that is all but one point would be made of the whole's rounding errors.
            if products.trace() > _DISTINCT * whole.derive(_size):
                return products
    x = centred(model.vectors)
    return x @ x.T


def _size(model: Representation) -> float:
    """The sum of the vectors' squared lengths."""
    return float(np.square(model.vectors, dtype=np.float64).sum())


@lru_cache(64)
def _draws(seed: int, per_start: int) -> Array:
    return np.random.RandomState(seed % 2**32).random_sample((_STARTS, per_start))


def kmeans(model: Representation, k: int, seed: int) -> Array:
    from align_eval.metrics._concepts.kernels import best_partition

    require_items(model.vectors, k + 1)
    trials = 2 + int(math.log(k))
    return best_partition(model.derive(gram), k, trials, _draws(seed, 1 + (k - 1) * trials))


def seeds(sample: Concepts) -> range:
    return range(sample.seed, sample.seed + sample.options["kmeans_seeds"])


def partitions(sample: Concepts, k: int) -> list[Array]:
    """Each item's cluster, for each seed."""
    return [sample.items.derive(kmeans, k, seed) for seed in seeds(sample)]


def spread(values: list[float]) -> Options:
    """The details of a score that is a mean over seeds."""
    return {"seed_values": values, "seed_sd": float(np.std(values, ddof=1)) if len(values) > 1 else None}


def over_seeds(values: list[float], samples: list[Options] | None = None) -> Score:
    return Score(float(np.mean(values)), details=spread(values), samples=samples or ())
