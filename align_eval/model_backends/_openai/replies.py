"""The replies of one served model, kept in an SQLite file so that no text is paid for twice."""

import logging
import sqlite3
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from align_eval.core import AlignEvalError, Array

_log = logging.getLogger("align_eval")
_T = TypeVar("_T")

_SOUND = "checksum = crc32(CAST(text AS BLOB), CAST(vector AS BLOB))"
_SAMPLED = (0, 1 / 3, 2 / 3, 1)


@dataclass(frozen=True)
class Replies:
    """A reply that fails its checksum counts as absent, and a file that SQLite cannot read starts again."""

    path: Path

    def find(self, texts: Iterable[str]) -> dict[str, Array]:
        return self._select("text = ?", list(texts))

    def sample(self) -> dict[str, Array]:
        """A few replies from the first to the last, so that a file which mixes two models matches neither."""
        place = "1 + round(? * ((SELECT max(rowid) FROM received) - 1))"
        return self._select(f"rowid >= {place}", _SAMPLED)

    def store(self, vectors: Mapping[str, Array]) -> None:
        blobs = {text: vector.tobytes() for text, vector in vectors.items()}
        rows = [(text, blob, _checksum(text.encode(), blob)) for text, blob in blobs.items()]
        self._transact(lambda db: db.executemany("INSERT OR REPLACE INTO received VALUES (?, ?, ?)", rows))

    def _select(self, condition: str, values: Iterable[str | float]) -> dict[str, Array]:
        """For each value, the first sound reply that meets the condition."""
        query = f"SELECT text, CAST(vector AS BLOB) FROM received WHERE {condition} AND {_SOUND} LIMIT 1"
        rows = self._transact(lambda db: [row for value in values for row in db.execute(query, [value])])
        return {text: np.frombuffer(blob, "<f4") for text, blob in rows}

    def _transact(self, action: Callable[[sqlite3.Connection], _T], *, again: bool = False) -> _T:
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
                db.create_function("crc32", 2, _checksum)
                db.execute("BEGIN IMMEDIATE")
                db.execute(
                    "CREATE TABLE IF NOT EXISTS received (text TEXT PRIMARY KEY, vector BLOB, checksum)"
                )
                if len(db.execute("PRAGMA table_info(received)").fetchall()) == 2:
                    _add_checksums(db)
                return action(db)
        except sqlite3.Error as error:
            # SQLite's other errors are of the machine: a lock, a full disk, a file that may not be written.
            name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
            if again or not name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                raise AlignEvalError(f"Cannot use the embeddings kept in {self.path}: {error}") from error
            _log.warning("Dropped damaged replies, which will be asked for again: %s (%s)", self.path, error)
        self.path.unlink(missing_ok=True)
        return self._transact(action, again=True)


def _checksum(text: bytes | None, vector: bytes | None) -> int:
    return zlib.crc32(vector or b"", zlib.crc32(text or b""))


def _add_checksums(db: sqlite3.Connection) -> None:
    """Add checksums to a file that has none. A vector of unusual width or length is left out, as if damaged."""
    db.execute("ALTER TABLE received ADD COLUMN checksum")
    sizes = Counter(size for (size,) in db.execute("SELECT length(CAST(vector AS BLOB)) FROM received"))
    usual = max(sizes, key=sizes.__getitem__, default=0)
    blobs = "SELECT rowid, CAST(vector AS BLOB) AS blob FROM received WHERE length(blob) = ?"
    with np.errstate(all="ignore"):
        norms = {
            row: np.log(np.linalg.norm(np.frombuffer(blob, "<f4", usual // 4)))
            for row, blob in db.execute(blobs, [usual])
        }
    norms = {row: norm for row, norm in norms.items() if np.isfinite(norm)}
    if norms:
        logs = np.array(list(norms.values()))
        deviations = abs(logs - np.median(logs))
        sound = np.array(list(norms))[deviations <= 0.01 + 8 * np.median(deviations)]
        db.executemany(f"UPDATE received SET {_SOUND} WHERE rowid = ?", [[row] for row in sound.tolist()])
