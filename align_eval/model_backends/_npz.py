"""The `npz:` backend: vectors that were made elsewhere, joined to the stimuli by their text."""

import unicodedata
import zipfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from align_eval._storage import file_digest
from align_eval.core import Array, Identity, Layer, Options, Settings, Stimulus, UsageError


class Npz:
    """Vectors made elsewhere: arrays texts (n) and vectors (n x d, or layers x n x d). npz:PATH"""

    name = "npz"
    options: ClassVar[Options] = {}

    def open(self, target: str, settings: Settings) -> "_Stored":
        return _Stored(Path(target).expanduser())


class _Stored:
    def __init__(self, path: Path) -> None:
        self._path = path
        texts, vectors = self._read("texts"), self._read("vectors")
        if texts.dtype.kind != "U" or texts.ndim != 1:
            raise UsageError(f"In {path}, texts must be a list of str, saved as np.array(texts, dtype=str).")
        if (
            vectors.dtype.kind not in "fiub"
            or vectors.ndim not in (2, 3)
            or vectors.shape[-2] != len(texts)
            or not vectors.size
        ):
            raise UsageError(
                f"In {path}, vectors must be numbers of shape ({len(texts)}, d) or (layers, {len(texts)}, d), "
                f"not {vectors.dtype} of shape {vectors.shape}."
            )
        self.layers: Sequence[Layer] = ["static"] if vectors.ndim == 2 else range(len(vectors))
        self._rows: dict[str, int] = {}
        for row, text in enumerate(texts.tolist()):
            first = self._rows.setdefault(unicodedata.normalize("NFC", text).strip(), row)
            if first != row and not _alike(vectors[..., first, :], vectors[..., row, :]):
                raise UsageError(
                    f"In {path}, rows {first} and {row} give the text {text!r} different vectors."
                )

    def _read(self, name: str) -> Array:
        if not zipfile.is_zipfile(self._path):
            raise UsageError(
                f"{self._path} is not an .npz file."
                if self._path.exists()
                else f"There is no file {self._path}."
            )
        try:
            with np.load(self._path, allow_pickle=False) as arrays:
                return arrays[name]
        except KeyError:
            raise UsageError(f"{self._path} needs the arrays texts and vectors, and has no {name}.") from None
        except (ValueError, zipfile.BadZipFile) as error:
            advice = " Pickles are never loaded: save texts as np.array(texts, dtype=str)." * (
                "pickle" in str(error)
            )
            raise UsageError(f"Cannot read {name} from {self._path}: {error}.{advice}") from error

    @cached_property
    def _vectors(self) -> Array:
        """Read again for encoding, so that planning holds no model's vectors."""
        return self._read("vectors")

    @cached_property
    def _rows_ignoring_case(self) -> dict[str, int]:
        return {text.lower(): row for text, row in sorted(self._rows.items())}

    def identify(self) -> Identity:
        return Identity(file_digest(self._path), source=str(self._path.resolve()))

    def encode(self, stimuli: Sequence[Stimulus], layers: Sequence[Layer]) -> dict[Layer, list[Array | None]]:
        rows = [self._row(stimulus) for stimulus in stimuli]
        tables = {layer: self._vectors if layer == "static" else self._vectors[layer] for layer in layers}
        # A row of zeros is how most tools mark a word that they do not know.
        return {
            layer: [table[row] if row is not None and table[row].any() else None for row in rows]
            for layer, table in tables.items()
        }

    def _row(self, stimulus: Stimulus) -> int | None:
        """`fair` asks for words in lower case, which a file that follows the norms' spelling lacks."""
        text = stimulus.target
        if text in self._rows or stimulus.span is None:
            return self._rows.get(text)
        return self._rows_ignoring_case.get(text)


def _alike(one: Array, other: Array) -> bool:
    """Up to what batching changes."""
    return bool(np.linalg.norm(one.astype(float) - other) <= 1e-3 * np.linalg.norm(one.astype(float)))
