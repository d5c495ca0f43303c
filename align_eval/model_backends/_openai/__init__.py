"""Embedding services."""
