"""Version 1 of `equiv_semantic`: each proposition in many frames, with its words swapped for synonyms."""

import itertools
import re
import tomllib
from collections.abc import Sequence

from align_eval.tasks._sampling import shuffled
from align_eval.tasks._sentences.equivalence.rules import admissible
from align_eval.tasks._sources import EMBEDDED

_CHOICE = re.compile(r"\[(.*?)\]")
_NEIGHBOURS = 50
_ROUNDS = 50  # bounds the search, so a seed with too few wordings gives a short group and not a hang


def groups() -> list[tuple[str, list[str]]]:
    kinds = tomllib.loads((EMBEDDED / "equiv_semantic_v1.toml").read_text(encoding="utf-8"))
    found = []
    for kind in kinds.values():
        for seed in kind["seeds"].splitlines():
            slots = dict(zip(kind["slots"].split(), seed.split(" | "), strict=True))
            found.append(_group([frame.format_map(slots) for frame in kind["frames"].splitlines()]))
    return found


def _group(frames: Sequence[str]) -> tuple[str, list[str]]:
    """The frames take turns, so that each syntactic form has about the same share of the neighbours."""
    anchor = _sentence(frames[0])
    drawn = (_sentence(frame, f"{turn}:{frame}") for turn in range(_ROUNDS) for frame in frames)
    distinct = admissible("semantic", itertools.chain([anchor], drawn))
    return anchor, list(itertools.islice(distinct, 1, 1 + _NEIGHBOURS))


def _sentence(frame: str, seed: str = "") -> str:
    """The frame with its choices made: by `seed`, or else the first of each."""

    def choose(choice: re.Match[str]) -> str:
        wordings = choice[1].split("/")
        return (shuffled(wordings, f"{seed}:{choice.start()}") if seed else wordings)[0]

    text = _CHOICE.sub(choose, frame)
    return f"{text[0].upper()}{text[1:]}."
