"""How a record says which weights it is of. Two sets of marks that share one are of the same model."""

from collections.abc import Mapping
from typing import Any

from align_eval._records.record import Record
from align_eval._storage import digest


def versioned(mark: str, version: Mapping[str, Any]) -> str:
    """A mark that tells a corrected reading of a network from the wrong one."""
    return digest([mark, dict(version)])[:32] if version else mark


def marks(model: Mapping[str, Any]) -> set[str]:
    """Of a `provenance.model`. Its contents outlast saving again; some records have only the fingerprint."""
    # Some stored records hold a network's version beside its marks, under this key, and not within them.
    beside = model.get("readout")
    version = beside if "architecture" in model and isinstance(beside, dict) else {}
    return {versioned(model[name], version) for name in ("fingerprint", "contents") if model.get(name)}


def model_marks(record: Record) -> set[str]:
    return marks(record["provenance"]["model"])


def reference_marks(record: Record) -> set[str]:
    provenance = record["provenance"]
    return {provenance.get("reference") or "", provenance.get("reference_contents") or ""} - {""}


def differ(one: set[str], other: set[str]) -> bool:
    """False too if either is unknown, as for a model that could not be opened."""
    return bool(one and other) and one.isdisjoint(other)
