"""Seeded choices that come out the same on every machine and with every library version."""

import hashlib
from collections.abc import Iterable
from typing import TypeVar

_T = TypeVar("_T")


def shuffled(values: Iterable[_T], seed: object) -> list[_T]:
    """The values in an order fixed by `seed` and their positions. The first n are a sample of n."""
    # Neither `random.shuffle` nor numpy's generators promise the same stream in later versions.
    keyed = ((hashlib.sha256(f"{seed}:{i}".encode()).digest(), value) for i, value in enumerate(values))
    return [value for _, value in sorted(keyed, key=lambda pair: pair[0])]
