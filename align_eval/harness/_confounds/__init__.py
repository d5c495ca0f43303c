"""Facts about words and tokenizers that could confound a score."""
