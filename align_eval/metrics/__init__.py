"""Scores as plain functions on arrays of items x width. `a` is the reference, `b` the model under test.

A function raises `align_eval.core.Undefined` where its score has no value, as for constant vectors.
"""

from collections.abc import Iterator

from align_eval import hookimpl
from align_eval.core import Metric
from align_eval.metrics import _concepts, _judgements, _pairs
from align_eval.metrics._concepts.l_objective import l_objective
from align_eval.metrics._judgements.encoding import encoding_r
from align_eval.metrics._judgements.odd_one_out import odd_one_out
from align_eval.metrics._judgements.similarity import similarity_rho
from align_eval.metrics._pairs.cka import cka
from align_eval.metrics._pairs.mapping import linear_predictivity, procrustes
from align_eval.metrics._pairs.mutual_knn import mutual_knn
from align_eval.metrics._pairs.nw_rsa import nw_rsa
from align_eval.metrics._pairs.rsa import cf_rsa, rsa

__all__ = [
    "cf_rsa",
    "cka",
    "encoding_r",
    "l_objective",
    "linear_predictivity",
    "mutual_knn",
    "nw_rsa",
    "odd_one_out",
    "procrustes",
    "rsa",
    "similarity_rho",
]


@hookimpl
def align_eval_metrics() -> Iterator[Metric]:
    yield from (*_concepts.METRICS, *_judgements.METRICS, *_pairs.METRICS)
