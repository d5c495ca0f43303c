"""Texts on which two models are compared."""
