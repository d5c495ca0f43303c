"""What is kept between runs: vectors and finished scores.

Pooled vectors are keyed by the model's fingerprint, the layer and the stimulus. A layer is a folder of shards
that are never changed, so any number of processes can share it without a lock. A shard is an .npz of `keys`
(n x 16 bytes) and float32 `vectors`, whose zip checksums reveal damage. A row of NaN records that the model has
no vector for that stimulus. A folder of many shards has an index of their keys, which only says where to look,
and is made again if it is lost.
"""

import hashlib
import json
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

import numpy as np

import align_eval
from align_eval._storage import PARTIAL_SUFFIX, cache_dir, digest, file_digest, replacing
from align_eval.core import AlignEvalError, Array, Layer, Options, Stimulus
from align_eval.harness._jobs import log

_FORMAT = "v1"
_ABOUT = "about.json"
_INDEX = "index"
_FEW_SHARDS = 16
"""So few are as quickly opened as an index."""


def vectors_dir() -> Path:
    return cache_dir() / "vectors" / _FORMAT


def model_of(folder: Path) -> str | None:
    """The spec that a model's part of the cache was last used under."""
    with suppress(OSError, ValueError, KeyError):
        return str(json.loads((folder / _ABOUT).read_text())["model"])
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

    @property
    def unfinished(self) -> Path:
        """The folder in which a model that streams keeps what a killed run resumes from."""
        return self._folder / "unfinished"

    def label(self, about: Options) -> None:
        """Say whose vectors these are, for `align-eval cache`. Its time of change is the time of last use."""
        with replacing(self._folder / _ABOUT) as partial:
            partial.write_text(json.dumps(about))

    def store(self, layer: Layer, keys: Sequence[bytes], vectors: Array) -> None:
        joined = b"".join(keys)
        path = self._folder / str(layer) / f"{hashlib.sha256(joined).hexdigest()[:32]}.npz"
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, keys=np.frombuffer(joined, np.uint8).reshape(-1, 16), vectors=vectors)

    def lacking(self, layer: Layer, keys: Sequence[bytes]) -> set[bytes]:
        wanted = set(keys)
        for row_of, _ in self._read(layer, wanted):
            wanted.difference_update(row_of)
        return wanted

    def load(self, layer: Layer, keys: Sequence[bytes]) -> Array:
        wanted, matrix = set(keys), np.full((len(keys), 1), np.nan, np.float32)
        places = defaultdict(list)
        for at, key in enumerate(keys):
            places[key].append(at)
        for row_of, vectors in self._read(layer, wanted):
            # A shard that holds no vector at all is one wide.
            if vectors.shape[1] > matrix.shape[1]:
                matrix = np.full((len(keys), vectors.shape[1]), np.nan, np.float32)
            filled = [at for key in row_of for at in places[key]]
            matrix[filled] = vectors[[row_of[keys[at]] for at in filled]]
            wanted.difference_update(row_of)
        if wanted:
            raise AlignEvalError("Vectors left the cache during the run. Run the command again.")
        return matrix

    def _read(self, layer: Layer, wanted: set[bytes]) -> Iterator[tuple[dict[bytes, int], Array]]:
        """The shards that hold any of the keys still in `wanted`, each with those keys' rows."""
        folder = self._folder / str(layer)
        index, unindexed = _Index.of(folder), dict[str, Array]()
        for name in index.shards_with(wanted):
            if wanted:
                yield from _read_shard(folder / name, wanted)
        if not wanted:
            return
        names = {path.name for path in folder.glob("*.npz")}
        for name in sorted(names.difference(index.names.astype(str).tolist())):
            yield from _read_shard(folder / name, wanted, unindexed)
        if unindexed and len(names) > _FEW_SHARDS:
            index.adding(unindexed).save(folder)


def _read_shard(
    path: Path, wanted: set[bytes], keys_by_name: dict[str, Array] | None = None
) -> Iterator[tuple[dict[bytes, int], Array]]:
    """The rows of the wanted keys and the vectors, if it holds any. All its keys are noted in `keys_by_name`."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as shard:
            keys = shard["keys"].view("V16").ravel()
            row_of = {key: row for row, key in enumerate(keys.tolist()) if key in wanted}
            vectors = shard["vectors"] if row_of else None
    except (FileNotFoundError, PermissionError):  # another process pruned it, or another user owns it
        return
    except MemoryError:
        raise
    except Exception as error:  # damage surfaces as any of a dozen errors of zipfile and numpy
        log.warning("Dropped a damaged cache entry, which will be computed again: %s (%s)", path, error)
        path.unlink(missing_ok=True)
        return
    if keys_by_name is not None:
        keys_by_name[path.name] = keys
    if vectors is not None:
        yield row_of, vectors


class _Index(NamedTuple):
    """Which shards of a folder hold a key. A shard is named after its keys, so an entry never becomes wrong."""

    names: Array
    starts: Array
    """The first 8 bytes of every key in those shards, sorted."""
    shards: Array
    """For each of those, its shard's position among the names."""

    @staticmethod
    def of(folder: Path) -> "_Index":
        with suppress(Exception):  # it may be absent or damaged
            status = (folder / _INDEX).stat()
            return _stored_index(folder / _INDEX, status.st_mtime_ns, status.st_size)
        return _Index(np.empty(0, "S"), np.empty(0, "<u8"), np.empty(0, np.int32))

    def shards_with(self, keys: Collection[bytes]) -> list[str]:
        starts = np.frombuffer(b"".join(keys), "<u8")[::2]
        firsts, ends = (np.searchsorted(self.starts, starts, side) for side in ("left", "right"))
        found = [
            at for first, end in zip(firsts.tolist(), ends.tolist(), strict=True) for at in range(first, end)
        ]
        return sorted(self.names[np.unique(self.shards[found])].astype(str).tolist())

    def adding(self, keys_by_name: dict[str, Array]) -> "_Index":
        keys = keys_by_name.values()
        starts = np.concatenate([self.starts, *(held.view("<u8")[::2] for held in keys)])
        added = np.repeat(len(self.names) + np.arange(len(keys), dtype=np.int32), [*map(len, keys)])
        names, order = np.append(self.names, np.array([*keys_by_name], "S")), np.argsort(starts)
        return _Index(names, starts[order], np.append(self.shards, added)[order])

    def save(self, folder: Path) -> None:
        with suppress(PermissionError), replacing(folder / _INDEX) as partial, partial.open("wb") as file:
            np.savez(file, **self._asdict())


@lru_cache(maxsize=32)
def _stored_index(path: Path, *_version: int) -> _Index:
    """A run asks for each layer several times in each task."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return _Index(*(arrays[name] for name in _Index._fields))


# Finished scores, and the nodes of a cluster, are trusted only under the same code.


@cache
def code_digest() -> str:
    """A digest of every module of the package, so that no scoring code can be left out."""
    return digest(sorted(map(file_digest, Path(align_eval.__file__).parent.rglob("*.py"))))


@cache
def versions() -> dict[str, str]:
    """The versions of this package, and of the libraries that compute its vectors and scores."""
    installed = {"align-eval": align_eval.__version__}
    for package in ("numpy", "scipy", "numba", "torch", "transformers"):
        with suppress(PackageNotFoundError):
            installed[package] = version(package)
    return installed


# What the cache holds, entry by entry, for `align-eval cache`.

# Only these are ever deleted: ALIGN_EVAL_CACHE_DIR may name a folder that holds other things too.
_WHOLE_KINDS = {
    "scores": "finished scores, for resuming",
    "digests": "checksums of large files",
    "kernels": "compiled kernels, if the installation is read-only",
}
_DOWNLOADS = {
    "data": "source data",
    "corpora": "sentences drawn from web corpora",
    "hub": "rows of Hugging Face data sets",
    "static": "word vectors, downloaded and parsed",
}


@dataclass(frozen=True)
class CacheEntry:
    kind: str
    holds: str
    path: Path
    model: str | None = None
    """The spec of the model that it belongs to, if it belongs to one."""

    def _files(self) -> list[Path]:
        return (
            [path for path in self.path.rglob("*") if path.is_file()] if self.path.is_dir() else [self.path]
        )

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self._files())

    @property
    def last_used(self) -> float:
        return max((path.stat().st_mtime for path in self._files()), default=0)

    @property
    def is_download(self) -> bool:
        """Whether it cannot be made again without a network."""
        return self.kind in (*_DOWNLOADS, "embeddings")

    def delete(self) -> None:
        if self.path.is_dir():
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)


def entries() -> Iterator[CacheEntry]:
    for folder in sorted(vectors_dir().glob("*/")):
        model = model_of(folder)
        yield CacheEntry("vectors", model or "an unnamed model", folder, model)
    for path in sorted((cache_dir() / "embeddings").glob("*")):
        model = model_of(path)
        yield CacheEntry("embeddings", f"replies of {model or 'an unnamed service'}", path, model)
    for kind, holds in (_WHOLE_KINDS | _DOWNLOADS).items():
        if (cache_dir() / kind).is_dir():
            yield CacheEntry(kind, holds, cache_dir() / kind)


def leftovers() -> Iterator[CacheEntry]:
    """Files that a killed run did not finish."""
    for entry in list(entries()):
        yield from (
            CacheEntry("partial", path.name, path) for path in entry.path.rglob(f".*{PARTIAL_SUFFIX}")
        )
