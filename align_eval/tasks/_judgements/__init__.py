"""Rated pairs, odd-one-out trials and measured responses."""
