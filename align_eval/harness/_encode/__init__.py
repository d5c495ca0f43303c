"""Step 2: fill the cache with the vectors that the plan needs."""
