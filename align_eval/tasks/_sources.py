"""Source data: the pinned files that `data/sources.toml` lists, their local copies, and the tables in them."""

import csv
import os
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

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
        """Return the checked file, from the mirror, else from the cache, else by downloading it."""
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


@cache
def pinned() -> dict[str, Source]:
    """The built-in tasks' sources, by path."""
    listed = tomllib.loads((EMBEDDED / "sources.toml").read_text(encoding="utf-8"))
    return {path: Source(path, entry["url"], entry.get("sha256")) for path, entry in listed.items()}


def pinned_in(folder: str) -> list[str]:
    """The paths of the sources in one folder, in the order in which they are listed."""
    return [path for path in pinned() if path.startswith(f"{folder}/")]


def fetch(path: str) -> Path:
    return pinned()[path].fetch()


def read_rows(file: Path, delimiter: str = ",") -> list[dict[str, str]]:
    """The rows of a table with a header."""
    with file.open(encoding="utf-8", newline="") as text:
        return list(csv.DictReader(text, delimiter=delimiter))


def read_frame(path: str, **arguments: Any) -> Any:
    """A source's table as a pandas `DataFrame`, in which `null` and `nan` are words."""
    import pandas as pd

    return pd.read_csv(fetch(path), keep_default_na=False, **arguments)
