"""How a record says which weights it is of. Two sets of marks that share one are of the same model."""

from collections.abc import Mapping
from typing import Any

from align_eval._records.record import Record


def marks(model: Mapping[str, Any]) -> set[str]:
    """Of a `provenance.model`. Its contents outlast saving again; released records have only the fingerprint."""
    return {model.get("fingerprint") or "", model.get("contents") or ""} - {""}


def model_marks(record: Record) -> set[str]:
    return marks(record["provenance"]["model"])


def reference_marks(record: Record) -> set[str]:
    provenance = record["provenance"]
    return {provenance.get("reference") or "", provenance.get("reference_contents") or ""} - {""}


def differ(one: set[str], other: set[str]) -> bool:
    """False too if either is unknown, as for a model that could not be opened."""
    return bool(one and other) and one.isdisjoint(other)
