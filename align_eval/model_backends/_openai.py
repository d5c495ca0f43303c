"""`openai:`, the embeddings of any service with OpenAI's /v1/embeddings route."""

import base64
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from types import MappingProxyType
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from align_eval._storage import cache_dir, digest
from align_eval.core import AlignEvalError, Array, Identity, Options, Settings, UsageError
from align_eval.model_backends._embedder import Embedder

_BATCH = 32  # the most that every known service takes by default
_NEVER_CUT = 100  # bytes
_OTHER_ENDING = " Meanwhile, seven purple elephants juggle."
_SAME = 2e-3
"""The relative distance that a service's own rounding explains."""


class OpenAIEmbeddings:
    """An embedding service, such as vLLM or Ollama: openai:MODEL, with --model-arg base_url=URL."""

    name = "openai"
    options: Options = MappingProxyType({"base_url": "", "dimensions": 0, "prompt": "", "revision": ""})

    def open(self, target: str, settings: Settings) -> "_Service":
        if not target:
            raise UsageError("Name the service's model after the colon, as in openai:nomic-embed-text.")
        try:
            address = urlsplit(settings.options["base_url"])
        except ValueError:
            raise UsageError("base_url is not an address.") from None
        if address.scheme not in ("http", "https") or not address.hostname:
            raise UsageError(
                "Give the service's address, as in --model-arg base_url=http://localhost:8000/v1."
            )
        if "@" in address.netloc or address.query or address.fragment:
            raise UsageError(
                "base_url is recorded with the results, so it may hold no password and no query. "
                "Put the key in ALIGN_EVAL_API_KEY."
            )
        if settings.options["dimensions"] < 0:
            raise UsageError("dimensions is a width, so it cannot be negative.")
        return _Service(target, address.geturl().rstrip("/").removesuffix("/embeddings"), settings)


class _Service(Embedder):
    def __init__(self, model: str, address: str, settings: Settings) -> None:
        self._model, self._url, self._settings = model, f"{address}/embeddings", settings
        self._prompt, self._width = settings.options["prompt"], settings.options["dimensions"]
        # A service shows nothing of its weights, so the user's word stands for them.
        self._weights = digest([self._url, model, settings.options["revision"]])
        self._warned = False

    def caveats(self) -> list[str]:
        advice = "its vectors are cached by address and name. If the model there changes, set revision=LABEL."
        return [] if self._settings.options["revision"] else [advice]

    def identify(self) -> Identity:
        reading = {"prompt": self._prompt, "dimensions": self._width}
        return Identity(
            self._weights,
            variant=reading,
            source=f"{self._model} at {self._url}",
            about={"revision": self._settings.options["revision"] or None, **reading},
            cache_version={"truncate": True}
            if self._settings.truncate
            else {},  # or a cut text would later pass
        )

    def embed(self, texts: list[str]) -> list[Array]:
        texts = [self._prompt + text for text in texts]
        vectors = self._vectors(texts)
        longest = max(texts, key=lambda text: len(text.encode()))
        if not self._warned and self._is_cut(longest, vectors[texts.index(longest)]):
            problem = f"{self._model} ignores the end of long texts, such as '{longest[:40]}...'."
            if not self._settings.truncate:
                raise AlignEvalError(f"{problem} Shorten them, or pass --truncate.")
            logging.getLogger("align_eval").warning(problem)
            self._warned = True
        return vectors

    def _is_cut(self, text: str, vector: Array) -> bool:
        """A text was cut if it gets the same vector with another ending. Token counts are often made up."""
        from align_eval._service import NoAnswer

        if len(text.encode()) <= _NEVER_CUT:
            return False
        try:
            (other,) = self._vectors([text[:-4] + _OTHER_ENDING * (1 + len(text) // 200)])
        except NoAnswer as error:
            if error.status in (400, 413, 422):  # a service that refuses long texts does not cut them
                return False
            raise
        return bool(np.linalg.norm(vector - other) <= _SAME * np.linalg.norm(vector))

    def _vectors(self, texts: Sequence[str]) -> list[Array]:
        """Each reply is stored before the next request, so that nothing received is asked for again."""
        size = self._settings.batch_size or _BATCH
        with self._receipts() as stored:
            found: dict[str, Array] = {
                text: np.frombuffer(blob, "<f4")
                for text in texts
                for (blob,) in stored.execute("SELECT vector FROM received WHERE text = ?", [text])
            }
            lacking = [text for text in texts if text not in found]
            for batch in (lacking[start : start + size] for start in range(0, len(lacking), size)):
                vectors = self._request(batch)
                earlier = stored.execute("SELECT length(vector) / 4 FROM received LIMIT 1").fetchone() or ()
                if len(widths := {*earlier, *map(len, vectors), self._width} - {0}) > 1:
                    raise AlignEvalError(
                        f"The vectors of {self._model} come in the widths {sorted(widths)}. Either the "
                        "service ignores dimensions, or its model has changed: then set revision=LABEL."
                    )
                found |= zip(batch, vectors, strict=True)
                with stored:
                    rows = [(text, found[text].tobytes()) for text in batch]
                    stored.executemany("INSERT OR IGNORE INTO received VALUES (?, ?)", rows)
        return [found[text] for text in texts]

    @contextmanager
    def _receipts(self) -> Iterator[sqlite3.Connection]:
        path = cache_dir() / "embeddings" / f"{digest([self._weights, self._width])[:32]}.v1.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(path, timeout=60)) as stored:
                stored.execute("CREATE TABLE IF NOT EXISTS received (text TEXT PRIMARY KEY, vector BLOB)")
                yield stored
        except sqlite3.Error as error:
            raise AlignEvalError(f"Cannot use the embeddings kept in {path}: {error}") from error

    def _request(self, texts: list[str]) -> list[Array]:
        from align_eval._service import NoAnswer, post

        body = {"model": self._model, "input": texts, "encoding_format": "base64"}
        try:
            items = post(self._url, body | ({"dimensions": self._width} if self._width else {}), _items)
        except NoAnswer as error:
            raise NoAnswer(
                f"No embeddings from {self._model}: {error}\nRun again to resume.", error.status
            ) from None
        indices = [index for index, _ in items]
        if any(type(index) is not int for index in indices) or sorted(indices) != list(range(len(texts))):
            raise AlignEvalError(
                f"{self._model} was sent {len(texts)} texts, and its reply has a missing or repeated index."
            )
        if not all(vector.ndim == 1 and np.isfinite(vector).all() and vector.any() for _, vector in items):
            raise AlignEvalError(
                f"{self._model} gave an embedding that is no row of finite numbers, or is zero."
            )
        return [dict(items)[index] for index in range(len(texts))]


def _items(reply: Any) -> list[tuple[Any, Array]]:
    """Each embedding with its index. A service may send lists of numbers whatever it was asked for."""
    return [
        (
            dict(item).get("index"),
            np.frombuffer(base64.b64decode(embedding, validate=True), "<f4")
            if isinstance(embedding := item["embedding"], str)
            else np.array(embedding, "<f4"),
        )
        for item in reply["data"]
    ]
