"""Ranked tables, in no format yet."""
