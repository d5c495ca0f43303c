"""Recognises the model that a service runs by its replies, since its name can stay when the model changes.

Each model that was met under one address and name has a file of replies, named `MARK-MARK-ID.sqlite`. The ID
keys its vectors and scores, so that none outlives the replies that vouch for it. The marks make its fingerprints
in the records, and are the same on any machine.
"""

import json
import logging
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from align_eval._storage import replacing
from align_eval.core import Array
from align_eval.model_backends._openai.replies import Replies

JITTER = 0.05
"""The relative distance up to which two replies to one text are one model's. 16-bit rounding stays below it."""
BY_NAME = "name"
"""The first mark and the ID of replies that were stored when a model was known by its name alone."""

_PROBE = "The cat saw the bird."
_DIRECTIONS = 4096


class KnownModel(NamedTuple):
    marks: Sequence[str]
    id: str
    replies: Replies


def recognise(folder: Path, spec: str, ask: Callable[[list[str]], dict[str, Array]]) -> KnownModel:
    """The known model whose stored replies the service repeats, or else a new one."""
    fresh = ask([_PROBE])
    with replacing(folder / "about.json") as partial:  # for `align-eval cache`
        partial.write_text(json.dumps({"model": spec}))
    if (by_name := folder.with_suffix(".v1.sqlite")).exists():
        with suppress(FileNotFoundError):  # another process has moved it
            by_name.rename(folder / f"{BY_NAME}-{_marks(fresh[_PROBE])[0]}-{BY_NAME}.sqlite")
    taken: list[str] = []
    for path in sorted(folder.glob("*-*-*.sqlite")):
        known = _known_model(path)
        if not (stored := known.replies.sample()):
            continue
        # Where the probe already tells the two apart, no other text is paid for.
        if _PROBE not in stored or agree({_PROBE: stored[_PROBE]}, fresh):
            fresh |= ask([text for text in stored if text not in fresh])
            if agree(stored, fresh):
                return known
        taken += known.marks
    if taken:
        logging.getLogger("align_eval").info(
            "%s answers otherwise than before, so it is another model.", spec
        )
    first, second, *_ = (mark for mark in _marks(fresh[_PROBE]) if mark not in taken)
    new = _known_model(folder / f"{first}-{second}-{uuid.uuid4().hex}.sqlite")
    new.replies.store({_PROBE: fresh[_PROBE]})
    return new


def agree(stored: Mapping[str, Array], fresh: Mapping[str, Array]) -> bool:
    """Whether each stored reply was repeated, up to jitter."""
    if any(text not in fresh or fresh[text].shape != vector.shape for text, vector in stored.items()):
        return False
    # Where all texts lie close together, a small move may be as large as the differences that are scored.
    spread = max((distance(one, other) for one in stored.values() for other in stored.values()), default=0)
    limit = min(JITTER, spread / 4) if spread else JITTER
    return all(distance(vector, fresh[text]) <= limit for text, vector in stored.items())


def distance(vector: Array, other: Array) -> float:
    """The Euclidean distance, relative to the length of the first vector."""
    return float(np.linalg.norm(vector - other) / np.linalg.norm(vector))


def _known_model(path: Path) -> KnownModel:
    *marks, own = path.stem.split("-")
    return KnownModel(marks, own, Replies(path))


def _marks(vector: Array) -> list[str]:
    """The numbers of fixed random directions, the nearest to the vector first.

    Jitter would change any hash of a reply. It may swap the nearest two directions, but very rarely replaces
    both, and two records that share either of their fingerprints are of one model.
    """
    directions = np.random.RandomState(0)  # its stream is frozen
    projections = np.array([directions.standard_normal(len(vector)) @ vector for _ in range(_DIRECTIONS)])
    return [str(number) for number in np.argsort(-projections)]
