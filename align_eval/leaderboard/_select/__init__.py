"""Which records stand for a model on a task."""
