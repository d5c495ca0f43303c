"""Scores between two models."""

from align_eval.metrics._pairs import cf_rsa, cka, mapping, mutual_knn, nw_rsa, rsa

METRICS = [
    *rsa.METRICS,
    *nw_rsa.METRICS,
    *cf_rsa.METRICS,
    *mapping.METRICS,
    *cka.METRICS,
    *mutual_knn.METRICS,
]
