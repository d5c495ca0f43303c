"""Metrics against people's judgements and measured responses."""

from align_eval.metrics._judgements import encoding, similarity

METRICS = [similarity.SIMILARITY_RHO, similarity.ODD_ONE_OUT, encoding.METRIC]
