"""Source data: a pinned URL, a checksum, and a local copy."""

import os
from dataclasses import dataclass
from pathlib import Path

from align_eval._storage import cache_dir, download, file_digest
from align_eval.core import AlignEvalError

EMBEDDED = Path(__file__).parent / "data"
"""The stimuli and word lists that were made for this project and ship with it."""


def mirror() -> Path | None:
    folder = os.environ.get("ALIGN_EVAL_DATA_DIR")
    return Path(folder).expanduser() if folder else None


@dataclass(frozen=True)
class Source:
    """A published file. `path` is its place in a mirror and in the cache."""

    path: str
    url: str
    sha256: str | None
    """`None` if it is not known. The URL must then name a commit, and the task must check what it reads."""

    def fetch(self) -> Path:
        """The checked file: from the mirror, else from the cache, else downloaded."""
        folder = mirror()
        if folder and (mirrored := folder / self.path).is_file():
            if self.sha256 and file_digest(mirrored) != self.sha256:
                raise AlignEvalError(
                    f"{mirrored} does not have the checksum {self.sha256}. Replace it with {self.url}"
                )
            return mirrored

        cached = cache_dir() / "data"
        advice = f"save it as {self.path} in the folder that ALIGN_EVAL_DATA_DIR names, or in {cached}"
        return download(self.url, self.sha256, cached / self.path, advice)
