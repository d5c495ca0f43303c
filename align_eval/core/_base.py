"""Type aliases, errors, and the functions that hash data and normalise text."""

import difflib
import hashlib
import json
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Layer: TypeAlias = int | Literal["static"]
Pooling: TypeAlias = Literal["mean", "first", "last"]
Options: TypeAlias = Mapping[str, Any]
"""Option names and values. Where options are declared, each value is a default and fixes the type."""


class AlignEvalError(Exception):
    """A failure whose message is written for the user. It fails one job, and the run goes on."""


class UsageError(AlignEvalError, ValueError):
    """A bad name, option or file. Raised while planning, it stops the run with exit status 2."""

    @classmethod
    def unknown(cls, kind: str, name: str, known: Iterable[str]) -> "UsageError":
        """The error for a mistyped name, with the closest known names as suggestions."""
        spelling = {candidate.lower(): candidate for candidate in sorted(known)}
        close = [spelling[match] for match in difflib.get_close_matches(name.lower(), spelling)]
        hint = (
            f"Did you mean {' or '.join(close)}?"
            if close
            else f"Known: {', '.join(spelling.values()) or 'none'}."
        )
        return cls(f"Unknown {kind} '{name}'. {hint}")


class Undefined(AlignEvalError, ValueError):
    """A score has no value on this input. The harness records it as `not_applicable`, with the reason."""


def digest(value: Any) -> str:
    """The SHA-256 of a value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def normalised(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def lower(text: str) -> str:
    """The text in lower case. `str.lower` would turn the Turkish İ into an i with a second dot."""
    return unicodedata.normalize("NFC", text).replace("İ", "i").lower()
