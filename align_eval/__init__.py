"""A benchmark harness for what language models represent."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:  # so that users' type checkers see through `__getattr__`
    from align_eval.harness._check.backend import check
    from align_eval.harness._check.metric import check_metric
    from align_eval.harness._check.task import check_task
    from align_eval.harness._evaluate import Results, evaluate
    from align_eval.harness._gate.compare import assert_no_regression, compare

__version__ = "0.2.0"
__all__ = [
    "Results",
    "assert_no_regression",
    "check",
    "check_metric",
    "check_task",
    "compare",
    "evaluate",
    "hookimpl",
]

hookimpl = pluggy.HookimplMarker("align_eval")
"""Marks a plugin's hook, such as `align_eval_tasks` or `align_eval_backends`."""

# Imported on first use, so that `align-eval --help` and a plugin's import stay quick.
_HOMES = {
    "Results": "_evaluate",
    "assert_no_regression": "_gate.compare",
    "check": "_check.backend",
    "check_metric": "_check.metric",
    "check_task": "_check.task",
    "compare": "_gate.compare",
    "evaluate": "_evaluate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'align_eval' has no attribute '{name}'")
    return getattr(import_module(f"align_eval.harness.{_HOMES[name]}"), name)
