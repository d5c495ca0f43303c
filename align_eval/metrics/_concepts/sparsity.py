"""How concentrated a layer's vectors are (Shani et al., appendix H). These describe a model; none ranks it."""

import numpy as np

from align_eval.core import Array, Concepts, Representation, Traits, Undefined
from align_eval.metrics._common import Declared, unit_length
from align_eval.metrics._concepts.kmeans import gram


def _effective_rank_of(model: Representation) -> float:
    eigenvalues = np.linalg.eigvalsh(model.derive(gram))
    singular = np.sqrt(eigenvalues[eigenvalues > 1e-12 * eigenvalues[-1]])
    p = singular / singular.sum()
    return float(np.exp(-p @ np.log(p)))


def _effective_rank(sample: Concepts) -> float:
    """The exponential of the entropy of the centred vectors' singular values, scaled to sum to 1."""
    return sample.items.derive(_effective_rank_of)


def _magnitudes(model: Representation) -> Array:
    """Each unit vector's absolute entries, in rising order."""
    if model.vectors.shape[1] < 2:
        raise Undefined("the vectors have one dimension")
    return np.sort(np.abs(unit_length(model.vectors)), axis=1)


def _gini(sample: Concepts) -> float:
    """The mean Gini coefficient of a vector's absolute entries."""
    x = sample.items.derive(_magnitudes)
    d = x.shape[1]
    return float(np.mean(x @ (2 * np.arange(1, d + 1) - d - 1) / (d * x.sum(axis=1))))


def _hoyer(sample: Concepts) -> float:
    """The mean Hoyer sparsity of a vector: (sqrt(d) - L1 / L2) / (sqrt(d) - 1)."""
    x = sample.items.derive(_magnitudes)
    root = np.sqrt(x.shape[1])
    return float(np.mean((root - x.sum(axis=1)) / (root - 1)))


_DESCRIBES = Traits(better=None, peak="ami")
METRICS = [
    Declared(
        "effective_rank", Concepts, _effective_rank, {"rotation", "scale", "translation", "order"}, _DESCRIBES
    ),
    Declared("gini", Concepts, _gini, {"scale", "order"}, _DESCRIBES),
    Declared("hoyer", Concepts, _hoyer, {"scale", "order"}, _DESCRIBES),
]
