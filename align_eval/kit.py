"""What the built-in tasks and metrics are made with, for the authors of plugins."""

from align_eval._surface import pair_covariates, text_counts
from align_eval.core import Array, Representation
from align_eval.metrics._common import Declared
from align_eval.metrics._judgements.covariates import with_covariates
from align_eval.metrics._pairs.distances import Centre
from align_eval.metrics._pairs.rdm import rdm
from align_eval.tasks._kinds.passages import passage_covariates
from align_eval.tasks._sources import Source
from align_eval.tasks._user.table import Table

__all__ = [
    "Declared",
    "Source",
    "Table",
    "pair_covariates",
    "passage_covariates",
    "ranked_distances",
    "text_counts",
    "with_covariates",
]


def ranked_distances(model: Representation, centre: Centre = "items") -> Array:
    """The rank, from 1, of the correlation distance of each pair i < j, in row order. Ties get their average.

    These are the ranks behind RSA, and a model is ranked once for all metrics and partners.
    """
    return model.derive(rdm, centre).rank / 2 + 1
