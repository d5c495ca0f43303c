"""Metrics against people's judgements and measured responses."""

from align_eval.metrics._judgements import encoding, odd_one_out, similarity

METRICS = [similarity.METRIC, odd_one_out.METRIC, encoding.METRIC]
