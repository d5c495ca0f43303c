"""Step 1: options, models and tasks, checked before any weights load."""
