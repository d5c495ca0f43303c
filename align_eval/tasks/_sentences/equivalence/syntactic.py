"""Syntactic equivalence: each group keeps one frame of function words and changes every content word."""

from align_eval.tasks._sentences.equivalence.slots import expand


def groups() -> list[tuple[str, list[str]]]:
    return expand("equiv_syntactic_frames.txt", "equiv_syntactic_fillers.txt")
