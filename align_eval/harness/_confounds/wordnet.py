"""Sense counts, read from the index and exception files of a WordNet database."""

from collections.abc import Iterable
from pathlib import Path

from align_eval.core import UsageError

# How each part of speech gets from an inflected ending to the base form's, as in WordNet's morphy.
_ENDINGS = {
    "noun": ("s>", "ses>s", "xes>x", "zes>z", "ches>ch", "shes>sh", "men>man", "ies>y"),
    "verb": ("s>", "ies>y", "es>e", "es>", "ed>e", "ed>", "ing>e", "ing>"),
    "adj": ("er>", "est>", "er>e", "est>e"),
    "adv": (),
}


def sense_counts(words: Iterable[str], folder: Path) -> dict[str, int]:
    """How many distinct synsets hold each word or one of its base forms, in any part of speech."""
    counts = dict.fromkeys(words, 0)
    for part, endings in _ENDINGS.items():
        # A line of an index has the number of synsets in its third field, and ends with their offsets.
        index = _read(folder / f"index.{part}")
        irregular = _read(folder / f"{part}.exc")
        for word in counts:
            form = word.lower().replace(" ", "_")
            bases = irregular.get(form) or _regular_bases(form, endings)
            entries = [index[lemma] for lemma in (form, *bases) if lemma in index]
            counts[word] += len({offset for entry in entries for offset in entry[-int(entry[1]) :]})
    return counts


def _regular_bases(form: str, endings: Iterable[str]) -> list[str]:
    rules = (rule.split(">") for rule in endings)
    return [form.removesuffix(old) + new for old, new in rules if form.endswith(old)]


def _read(path: Path) -> dict[str, list[str]]:
    """The other fields of each line, by its first. The licence's lines are indented."""
    try:
        lines = path.read_text(encoding="utf-8").splitlines()
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot read {path}. WordNet's folder holds index.noun and noun.exc: install Debian's "
            "wordnet-base and pass --wordnet /usr/share/wordnet, or unpack the database files from "
            "https://wordnet.princeton.edu and pass their dict folder."
        ) from error
    return {lemma: rest for lemma, *rest in (line.split() for line in lines if line[:1].strip())}
