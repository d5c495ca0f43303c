"""Pooled vectors on disk, keyed by the model's fingerprint, the layer and the stimulus.

A layer is a folder of shards that are never changed, so any number of processes can share it without a lock.
A shard is an .npz of `keys` (n x 16 bytes) and float32 `vectors`, whose zip checksums reveal damage. A row of
NaN records that the model has no vector for that stimulus.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from align_eval._storage import cache_dir, replacing
from align_eval.core import AlignEvalError, Array, Layer, Options, Stimulus
from align_eval.harness._failure import log

_FORMAT = "v1"
ABOUT = "about.json"


def vectors_dir() -> Path:
    return cache_dir() / "vectors" / _FORMAT


def model_of(folder: Path) -> str | None:
    """The spec that a model's part of the cache was last used under."""
    with suppress(OSError, ValueError, KeyError):
        return str(json.loads((folder / ABOUT).read_text())["model"])
    return None


def cached_models() -> set[str | None]:
    return set(map(model_of, vectors_dir().glob("*/")))


def keys_of(stimuli: Sequence[Stimulus]) -> list[bytes]:
    described = (
        f"{stimulus.span and tuple(stimulus.span)}|{stimulus.pooling}|{stimulus.text}" for stimulus in stimuli
    )
    return [hashlib.sha256(text.encode()).digest()[:16] for text in described]


class VectorCache:
    """One model's part of the cache."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def label(self, about: Options) -> None:
        """Say whose vectors these are, for `align-eval cache`. Its time of change is the time of last use."""
        with replacing(self._folder / ABOUT) as partial:
            partial.write_text(json.dumps(about))

    def store(self, layer: Layer, keys: Sequence[bytes], vectors: Array) -> None:
        joined = b"".join(keys)
        path = self._folder / str(layer) / f"{hashlib.sha256(joined).hexdigest()[:32]}.npz"
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, keys=np.frombuffer(joined, np.uint8).reshape(-1, 16), vectors=vectors)

    def lacking(self, layer: Layer, keys: Sequence[bytes]) -> set[bytes]:
        wanted = set(keys)
        for found, _ in self._read(layer, wanted):
            wanted -= found.keys()
        return wanted

    def load(self, layer: Layer, keys: Sequence[bytes]) -> Array:
        wanted, matrix = set(keys), np.full((len(keys), 1), np.nan, np.float32)
        for found, vectors in self._read(layer, wanted):
            # A shard that holds no vector at all is one wide.
            if vectors.shape[1] > matrix.shape[1]:
                matrix = np.full((len(keys), vectors.shape[1]), np.nan, np.float32)
            places = [at for at, key in enumerate(keys) if key in found]
            matrix[places] = vectors[[found[keys[at]] for at in places]]
            wanted -= found.keys()
        if wanted:
            raise AlignEvalError("Vectors left the cache during the run. Run the command again.")
        return matrix

    def _read(self, layer: Layer, wanted: set[bytes]) -> Iterator[tuple[dict[bytes, int], Array]]:
        """The shards that hold any of the keys still in `wanted`, each with those keys' rows."""
        for path in sorted((self._folder / str(layer)).glob("*.npz")):
            if not wanted:
                return
            try:
                with path.open("rb") as file, np.load(file, allow_pickle=False) as shard:
                    held = shard["keys"].view("V16").ravel().tolist()
                    found = {key: row for row, key in enumerate(held) if key in wanted}
                    vectors = shard["vectors"] if found else None
            except (FileNotFoundError, PermissionError):  # another process pruned it, or another user owns it
                continue
            except MemoryError:
                raise
            except Exception as error:  # damage surfaces as any of a dozen errors of zipfile and numpy
                log.warning(
                    "Dropped a damaged cache entry, which will be computed again: %s (%s)", path, error
                )
                path.unlink(missing_ok=True)
                continue
            if vectors is not None:
                yield found, vectors
