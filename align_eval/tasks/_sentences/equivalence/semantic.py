"""Semantic equivalence: each group says one thing in many ways, which share few words."""

from align_eval.tasks._sources import EMBEDDED


def groups() -> list[tuple[str, list[str]]]:
    """The file has a paragraph for each group, whose first line is the anchor."""
    paragraphs = (EMBEDDED / "equiv_semantic.txt").read_text(encoding="utf-8").split("\n\n")
    return [(anchor, neighbours) for anchor, *neighbours in map(str.splitlines, paragraphs)]
