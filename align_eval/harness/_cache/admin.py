"""What the cache holds, entry by entry, for `align-eval cache`."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from align_eval._storage import PARTIAL_SUFFIX, cache_dir
from align_eval.harness._cache.vectors import model_of, vectors_dir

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
        """It cannot be made again without a network."""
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
