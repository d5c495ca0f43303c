"""Step 3: scores with their intervals and chance levels, from the cache alone."""
