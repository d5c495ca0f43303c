"""Plans a run, encodes, caches, scores, and writes result records."""
