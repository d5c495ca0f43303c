"""Embedding models that run on sentence-transformers."""
