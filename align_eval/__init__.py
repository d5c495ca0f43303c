"""A benchmark harness for what language models represent."""

from importlib import import_module
from typing import Any

import pluggy

__version__ = "0.1.0"
__all__ = ["Results", "assert_no_regression", "check", "compare", "evaluate", "hookimpl"]

hookimpl = pluggy.HookimplMarker("align_eval")
"""Marks a plugin's `align_eval_tasks`, `align_eval_suites`, `align_eval_backends` or `align_eval_metrics`."""

# Imported on first use, so that `align-eval --help` and a plugin's import stay quick.
_HOMES = {
    "Results": "_results",
    "assert_no_regression": "_gate.compare",
    "check": "_check.backend",
    "compare": "_gate.compare",
    "evaluate": "_evaluate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'align_eval' has no attribute '{name}'")
    return getattr(import_module(f"align_eval.harness.{_HOMES[name]}"), name)
