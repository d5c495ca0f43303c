"""Scores between two models."""

from align_eval.metrics._pairs import cka, mapping, mutual_knn, nw_rsa, rsa

METRICS = [
    rsa.RSA,
    *nw_rsa.METRICS,
    rsa.CF_RSA,
    *mapping.METRICS,
    *cka.METRICS,
    *mutual_knn.METRICS,
]
