"""Scores as plain functions on arrays of items x width. `a` is the reference, `b` the model under test.

A function raises `align_eval.core.Undefined` where its score has no value, as for constant vectors.
"""

from collections.abc import Iterator

from align_eval import hookimpl
from align_eval.core import Metric
from align_eval.metrics import (
    _cf_rsa,
    _cka,
    _clustering,
    _l_objective,
    _mapping,
    _mutual_knn,
    _nw_rsa,
    _rsa,
    _sparsity,
    _typicality,
)
from align_eval.metrics._cf_rsa import cf_rsa
from align_eval.metrics._cka import cka
from align_eval.metrics._l_objective import l_objective
from align_eval.metrics._mapping import linear_predictivity, procrustes
from align_eval.metrics._mutual_knn import mutual_knn
from align_eval.metrics._nw_rsa import nw_rsa
from align_eval.metrics._rsa import rsa

__all__ = ["cf_rsa", "cka", "l_objective", "linear_predictivity", "mutual_knn", "nw_rsa", "procrustes", "rsa"]


@hookimpl
def align_eval_metrics() -> Iterator[Metric]:
    for module in (_clustering, _typicality, _l_objective, _sparsity):
        yield from module.METRICS
    for module in (_rsa, _nw_rsa, _cf_rsa, _mapping, _cka, _mutual_knn):
        yield from module.METRICS
