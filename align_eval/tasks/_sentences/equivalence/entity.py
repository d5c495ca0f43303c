"""Entity equivalence: each group keeps one relation and changes who and what stands in it."""

from align_eval.tasks._sentences.equivalence.slots import expand


def groups() -> list[tuple[str, list[str]]]:
    return expand("equiv_entity_schemas.txt", "equiv_entity_fillers.txt")
