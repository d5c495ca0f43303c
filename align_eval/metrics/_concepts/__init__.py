"""Scores against people's categories and typicality ratings."""

from align_eval.metrics._concepts import clustering, l_objective, sparsity, typicality

METRICS = [*clustering.METRICS, *typicality.METRICS, *l_objective.METRICS, *sparsity.METRICS]
