"""Finds tasks, backends and metrics by name, among the built-ins and the installed plugins."""

from align_eval.registry._registry import Registry

__all__ = ["Registry"]
