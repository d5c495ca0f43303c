"""The harness reaches protocols, backends, tasks and metrics through their seams, and never by name."""

import ast
from pathlib import Path

import align_eval.harness
from align_eval.core import Protocol
from align_eval.registry import Registry

HARNESS = Path(align_eval.harness.__file__).parent
REGISTRY = Registry()
PREFIXES = tuple(f"{name}:" for name in REGISTRY.backends)
GROUPS = {task.group for task in REGISTRY.tasks.values() if task.group}
# `static` is the name of a layer as well as of a backend.
NAMES = {*Protocol, *REGISTRY.backends, *REGISTRY.tasks, *REGISTRY.suites, *GROUPS, *REGISTRY.metrics} - {
    "static"
}


def names_in(source):
    """The string literals that are such a name, or a model's spec. A message may still quote one as an example."""
    literals = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
    return {
        text for text in literals if isinstance(text, str) and (text in NAMES or text.startswith(PREFIXES))
    }


def test_the_scan_finds_every_kind_of_name():
    names = {"paper", "st:", "hf:gpt2", "starter", "rosch75", "corpus:", "ami"}
    assert names_in(f"[{sorted(names)}, 'static', 'Name a model, as in hf:gpt2.']") == names


def test_no_module_of_the_harness_holds_such_a_name():
    paths = [path for path in HARNESS.rglob("*.py") if "_gate" not in path.relative_to(HARNESS).parts]
    named = {path.relative_to(HARNESS).as_posix(): names_in(path.read_text("utf-8")) for path in paths}
    assert "_score/job.py" in named
    assert {path: names for path, names in named.items() if names} == {}
