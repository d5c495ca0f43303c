"""Draws the charts that any task can have, and those that plugins add."""
