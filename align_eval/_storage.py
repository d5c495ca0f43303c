"""Where align-eval keeps files, and how it writes them so that none is ever read half-written."""

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from align_eval.core import AlignEvalError
from align_eval.core._base import digest as digest

PARTIAL_SUFFIX = ".partial"


def cache_dir() -> Path:
    return Path(
        os.environ.get("ALIGN_EVAL_CACHE_DIR") or platformdirs.user_cache_dir("align-eval")
    ).expanduser()


class DiskFull(AlignEvalError, OSError):
    """Unlike other failures it stops the run, since every later job would fail too."""


@contextmanager
def needing_room(path: Path) -> Iterator[None]:
    """Around a write to `path`. The system's own error for a full disk does not say which disk."""
    try:
        yield
    except OSError as error:
        # numpy reports a short write with no error number.
        short = error.errno is None and "requested and" in str(error)
        if not short and error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise DiskFull(
            f"Cannot write {path}: {error.strerror or error}. What was finished is kept. "
            "Make room there, and run the same command again."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which replaces `path` in one step if the block succeeds."""
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    with needing_room(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def download(url: str, checksum: str | None, path: Path, advice: str) -> Path:
    """`path`, fetched unless it is there with that checksum. `advice` says where to put a copy of one's own."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(url, checksum, fname=path.name, path=path.parent))
    except (OSError, ValueError) as error:
        problem = "it failed its checksum" if type(error) is ValueError else type(error).__name__
        raise AlignEvalError(
            f"Could not download {path.name} ({problem}). Get it from {url} and {advice}."
        ) from error


def remember(kind: str, key: Any, value: Any) -> None:
    """Cache a JSON value, with a checksum."""
    with replacing(_entry(kind, key)) as partial:
        partial.write_text(json.dumps({"version": 1, "sha256": digest(value), "value": value}))


def recall(kind: str, key: Any) -> Any:
    """What `remember` stored under this key; `None` if it is absent or damaged."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        entry = json.loads(_entry(kind, key).read_text())
        if entry["sha256"] == digest(entry["value"]):
            return entry["value"]
    return None


def _entry(kind: str, key: Any) -> Path:
    return cache_dir() / kind / f"{digest(key)}.json"


def file_digest(path: Path) -> str:
    """A file's SHA-256. That of a large file is remembered until the file is touched."""
    status = path.stat()
    # A small file can be rewritten within one tick of the file system's clock, and is quick to read.
    large = status.st_size > 64 * 2**20
    key = [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    if large and (known := recall("digests", key)):
        return known
    with path.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    if large:
        remember("digests", key, checksum)
    return checksum
