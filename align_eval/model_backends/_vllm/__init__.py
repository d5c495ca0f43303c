"""Checkpoints that run on vLLM."""
