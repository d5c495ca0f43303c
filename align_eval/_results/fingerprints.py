"""How records say which weights they are of. Two sets of fingerprints that share one are of the same model."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from align_eval._storage import digest

Fingerprints: TypeAlias = frozenset[str]


def fingerprints(*digests: str | None) -> Fingerprints:
    """Those that are known. A model that could not be opened has none."""
    return frozenset(filter(None, digests))


def differ(one: Fingerprints, other: Fingerprints) -> bool:
    """Whether two models are known to be different ones."""
    return bool(one and other) and one.isdisjoint(other)


def versioned(fingerprint: str, version: Mapping[str, Any]) -> str:
    """A fingerprint that tells a corrected reading of a network from the wrong one."""
    return digest([fingerprint, dict(version)])[:32] if version else fingerprint
