"""Checkpoints that run on transformers."""
