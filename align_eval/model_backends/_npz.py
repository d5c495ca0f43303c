"""The `npz:` backend: vectors that were made elsewhere, joined to the stimuli by their text."""

import hashlib
import unicodedata
import zipfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple, get_args

import numpy as np

from align_eval._storage import digest, file_digest
from align_eval.core import Array, Identity, Layer, Options, Pooling, Readout, Settings, Stimulus, UsageError
from align_eval.core._base import lower
from align_eval.model_backends import _cache_versions

_ARRAYS = ("texts", "vectors", "static", "spans", "pooling", "layers")


class Npz:
    """Vectors made elsewhere: arrays texts (n) and vectors (n x d, or layers x n x d). npz:PATH"""

    name = "npz"
    options: ClassVar[Options] = {}

    def open(self, target: str, settings: Settings) -> "NpzModel":
        return NpzModel(Path(target).expanduser())


class _Key(NamedTuple):
    """What a row stands for: a text, or a part of one with what surrounds it."""

    target: str
    before: str = ""
    after: str = ""
    pooling: str = ""
    spanned: bool = False

    @classmethod
    def of(cls, text: str, span: Sequence[int] | None, pooling: str) -> "_Key":
        if not span or span[0] < 0:
            return cls(text, pooling=pooling)
        return cls(text[span[0] : span[1]], text[: span[0]], text[span[1] :], pooling, spanned=True)

    @property
    def loose(self) -> "_Key":
        """The same key in Unicode NFC, without the spaces at its ends."""
        parts = (self.target.strip(), self.before.lstrip(), self.after.rstrip())
        target, before, after = (unicodedata.normalize("NFC", part) for part in parts)
        return _Key(target, before, after, self.pooling)


class NpzModel:
    looks_up = True

    def __init__(self, path: Path) -> None:
        self._path = path
        arrays = self._read(verify=True)
        _check_shapes(path, arrays)
        self._array_names, self._layer_numbers = (
            set(arrays) - {"layers"},
            np.ravel(arrays.get("layers", [])).tolist(),
        )
        tables = _by_layer(arrays)
        self.layers: Sequence[Layer] = list(tables)
        self.context_free = "spans" not in arrays
        self.width = max(table.shape[1] for table in tables.values())
        self._exact: dict[_Key, int] = {}
        texts = arrays["texts"].tolist()
        spans = arrays["spans"].tolist() if "spans" in arrays else [None] * len(texts)
        poolings = arrays["pooling"].tolist() if "pooling" in arrays else [""] * len(texts)

        def alike(one: int, other: int) -> bool:
            return one == other or _alike(
                *(np.hstack([t[at] for t in tables.values()]) for at in (one, other))
            )

        for row, (text, span, pooling) in enumerate(zip(texts, spans, poolings, strict=True)):
            if span and span != [-1, -1] and not 0 <= span[0] < span[1] <= len(text):
                raise UsageError(f"In {path}, the span {span} of row {row} lies outside its text, {text!r}.")
            key = _Key.of(text, span, pooling)
            if not alike(first := self._exact.setdefault(key if span else key.loose, row), row):
                raise UsageError(
                    f"In {path}, rows {first} and {row} give the text {text!r} different vectors."
                )
        loose = [(key.loose if "spans" in arrays else key, row) for key, row in self._exact.items()]
        self._rows = dict(loose)
        ambiguous = {key for key, row in loose if not alike(row, self._rows[key])}
        self._rows = {key: row for key, row in self._rows.items() if key not in ambiguous}

    def caveats(self) -> list[str]:
        if self._layer_numbers == list(range(len(self._layer_numbers))):
            return []
        return [f"it holds the layers {self._layer_numbers} of its model, which are numbered from 0 here."]

    def _read(self, *, verify: bool = False) -> dict[str, Array]:
        if not zipfile.is_zipfile(self._path):
            raise UsageError(
                f"{self._path} is not an .npz file."
                if self._path.exists()
                else f"There is no file {self._path}."
            )
        try:
            if verify:  # numpy reads as much as an array's header says, and so may never reach its checksum
                with zipfile.ZipFile(self._path) as archive:
                    if damaged := archive.testzip():
                        raise zipfile.BadZipFile(f"{damaged} fails its checksum")
            with np.load(self._path, allow_pickle=False) as arrays:
                return {name: arrays[name] for name in _ARRAYS if name in arrays}
        except MemoryError:
            raise
        except Exception as error:  # damage surfaces as any of a dozen errors of zipfile, zlib and numpy
            if "Object arrays" in str(error):
                advice = "Pickles are never loaded: save texts as np.array(texts, dtype=str)."
            else:
                advice = "It is damaged: copy or save it again."
            raise UsageError(f"Cannot read {self._path}: {error}. {advice}") from error

    @cached_property
    def _tables(self) -> dict[Layer, Array]:
        """The file is read again for encoding, so that planning holds no model's vectors."""
        return _by_layer(self._read())

    @cached_property
    def _rows_ignoring_case(self) -> dict[_Key, int]:
        return {key._replace(target=lower(key.target)): row for key, row in sorted(self._rows.items())}

    def identify(self) -> Identity:
        keys = sorted(self._exact)
        rows, numbers = [self._exact[key] for key in keys], hashlib.sha256()
        for table in _by_layer(self._read()).values():
            numbers.update(np.ascontiguousarray(table[rows], "<f4").data)
        return Identity(
            file_digest(self._path),
            source=str(self._path.resolve()),
            contents=digest([keys, self.layers, numbers.hexdigest()]),
            cache_version=_cache_versions.of_arrays(self._array_names, (key.target for key in keys)),
        )

    def encode(self, stimuli: Sequence[Stimulus], layers: Sequence[Layer]) -> dict[Layer, list[Array | None]]:
        rows = [self._row(stimulus) for stimulus in stimuli]
        tables = {layer: self._tables[layer] for layer in layers}
        # A row of zeros is how most tools mark a word that they do not know.
        return {
            layer: [table[row] if row is not None and np.count_nonzero(table[row]) else None for row in rows]
            for layer, table in tables.items()
        }

    def _row(self, stimulus: Stimulus) -> int | None:
        key = _Key.of(
            stimulus.text, stimulus.span, stimulus.pooling if "pooling" in self._array_names else ""
        )
        if "spans" in self._array_names and key in self._exact:
            return self._exact[key]
        key = key.loose
        # A bare word stands for that word in the template. With spans, it never stands for one in a sentence.
        in_template = stimulus.span and stimulus == Readout().stimulus(stimulus.target)
        if "spans" not in self._array_names or (in_template and key not in self._rows):
            key = _Key(key.target, pooling=key.pooling)
        if key in self._rows or stimulus.span is None:
            return self._rows.get(key)
        # `fair` asks for words in lower case, which a file that follows the norms' spelling lacks.
        return self._rows_ignoring_case.get(key)


def _by_layer(arrays: dict[str, Array]) -> dict[Layer, Array]:
    if arrays["vectors"].ndim == 2:
        return {"static": arrays["vectors"]}
    static: dict[Layer, Array] = {"static": arrays["static"]} if "static" in arrays else {}
    return static | dict(enumerate(arrays["vectors"]))


def _check_shapes(path: Path, arrays: dict[str, Array]) -> None:
    for name in ("texts", "vectors"):
        if name not in arrays:
            raise UsageError(f"{path} needs the arrays texts and vectors, and has no {name}.")
    texts, vectors = arrays["texts"], arrays["vectors"]
    if texts.dtype.kind != "U" or texts.ndim != 1:
        raise UsageError(f"In {path}, texts must be a list of str, saved as np.array(texts, dtype=str).")
    n = len(texts)

    def require(name: str, kinds: str, shape: tuple[int, ...], wanted: str) -> None:
        array = arrays.get(name)
        if array is not None and not (array.dtype.kind in kinds and array.shape == shape and array.size):
            raise UsageError(f"In {path}, {name} must be {wanted}, not {array.dtype} of shape {array.shape}.")

    layered = vectors.shape[:1] if vectors.ndim == 3 else ()
    require(
        "vectors",
        "fiub",
        (*layered, n, *vectors.shape[-1:]),
        f"numbers of shape ({n}, d) or (layers, {n}, d)",
    )
    require("static", "fiub", (n, *arrays.get("static", vectors).shape[-1:]), f"numbers of shape ({n}, d)")
    require("spans", "iu", (n, 2), f"whole numbers of shape ({n}, 2), with -1, -1 for a whole text")
    require("pooling", "U", (n,), f"{n} str")
    if "static" in arrays and not layered:
        raise UsageError(f"In {path}, vectors has no layers, so it is the static layer. Leave static out.")
    for pooling in np.unique(arrays.get("pooling", [])).tolist():
        if pooling not in get_args(Pooling):
            raise UsageError.unknown(f"pooling in {path}:", pooling, get_args(Pooling))


def _alike(one: Array, other: Array) -> bool:
    """Whether two vectors differ by no more than batching would change them."""
    return bool(np.linalg.norm(one.astype(float) - other) <= 1e-3 * np.linalg.norm(one.astype(float)))
