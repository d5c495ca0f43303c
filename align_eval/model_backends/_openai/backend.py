"""`openai:`, the embeddings of any service with OpenAI's /v1/embeddings route."""

import base64
import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from align_eval._storage import cache_dir, digest
from align_eval.core import AlignEvalError, Array, Identity, Options, Settings, UsageError
from align_eval.model_backends._embedder import Embedder
from align_eval.model_backends._openai.recognition import (
    BY_NAME,
    JITTER,
    KnownModel,
    agree,
    distance,
    recognise,
)

_BATCH = 32  # the most that every known service takes by default
_NEVER_CUT = 100  # bytes
_OTHER_ENDING = " Meanwhile, seven purple elephants juggle."
_SAME = 2e-3
"""The relative distance that any service's rounding explains."""
_TOO_LONG = (400, 413, 422)  # statuses


class OpenAIEmbeddings:
    """An embedding service, such as vLLM or Ollama: openai:MODEL, with --model-arg base_url=URL."""

    name = "openai"
    options: Options = MappingProxyType({"base_url": "", "dimensions": 0, "prompt": "", "revision": ""})

    def open(self, target: str, settings: Settings) -> "EmbeddingService":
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
        return EmbeddingService(target, address.geturl().rstrip("/").removesuffix("/embeddings"), settings)


class EmbeddingService(Embedder):
    def __init__(self, model: str, address: str, settings: Settings) -> None:
        self._model, self._url, self._settings = model, f"{address}/embeddings", settings
        self._prompt, self._width = settings.options["prompt"], settings.options["dimensions"]
        self._name = digest([self._url, model, settings.options["revision"]])
        self._warned = False

    @cached_property
    def _known_model(self) -> KnownModel:
        folder = cache_dir() / "embeddings" / digest([self._name, self._width])[:32]
        return recognise(folder, f"openai:{self._model}", self._ask)

    def identify(self) -> Identity:
        reading, known = {"prompt": self._prompt, "dimensions": self._width}, self._known_model
        weights, contents = (
            self._name if mark == BY_NAME else digest([self._name, mark]) for mark in known.marks
        )
        version: dict[str, Any] = {} if known.id == BY_NAME else {"replies": known.id}
        if self._settings.truncate:  # or a cut text would later pass
            version["truncate"] = True
        return Identity(
            weights,
            variant=reading,
            source=f"{self._model} at {self._url}",
            about={"revision": self._settings.options["revision"] or None, **reading},
            contents=contents,
            cache_version=version,
        )

    def embed(self, texts: list[str]) -> list[Array]:
        texts = [self._prompt + text for text in texts]
        vectors = self._vectors(texts)
        self._require_unchanged()
        longest = max(texts, key=lambda text: len(text.encode()))
        if not self._warned and self._is_cut(longest, vectors[texts.index(longest)]):
            problem = f"{self._model} ignores the end of long texts, such as '{longest[:40]}...'."
            if not self._settings.truncate:
                raise AlignEvalError(f"{problem} Shorten them, or pass --truncate.")
            logging.getLogger("align_eval").warning(problem)
            self._warned = True
        return vectors

    def _require_unchanged(self) -> None:
        """Ask again for the oldest reply. A service that never repeats itself is a noisy model, and is scored."""
        oldest = dict(list(self._known_model.replies.sample().items())[:1])
        if not agree(oldest, now := self._ask(list(oldest))) and agree(now, self._ask(list(now))):
            raise AlignEvalError(f"The model behind {self._model} changed during the run. Run it again.")

    def _is_cut(self, text: str, vector: Array) -> bool:
        """A text was cut if another ending moves its vector no more than jitter. Token counts are often made up."""
        from align_eval._service import NoAnswer

        if len(text.encode()) <= _NEVER_CUT:
            return False
        try:
            (other,) = self._vectors([text[:-4] + _OTHER_ENDING * (1 + len(text) // 200)])
        except NoAnswer as error:
            if error.status in _TOO_LONG:  # a service that refuses long texts does not cut them
                return False
            raise
        if not _SAME < (moved := distance(vector, other)) <= JITTER:
            return moved <= _SAME
        return moved <= 2 * distance(vector, self._request([text])[0])

    def _vectors(self, texts: Sequence[str]) -> list[Array]:
        """Each reply is stored before the next request, so that a failed run loses none."""
        replies = self._known_model.replies
        vectors, earlier = replies.find(texts), replies.sample()
        for batch in self._batches([text for text in texts if text not in vectors]):
            received = dict(zip(batch, self._request(batch), strict=True))
            self._require_one_width([*earlier.values(), *received.values()])
            replies.store(received)
            vectors |= received
        return [vectors[text] for text in texts]

    def _ask(self, texts: list[str]) -> dict[str, Array]:
        """Request these texts from the service, even if replies to them are stored."""
        vectors = [vector for batch in self._batches(texts) for vector in self._request(batch)]
        self._require_one_width(vectors)
        return dict(zip(texts, vectors, strict=True))

    def _batches(self, texts: list[str]) -> Iterator[list[str]]:
        size = self._settings.batch_size or _BATCH
        return (texts[start : start + size] for start in range(0, len(texts), size))

    def _require_one_width(self, vectors: Sequence[Array]) -> None:
        if len(widths := {*map(len, vectors), self._width} - {0}) > 1:
            raise AlignEvalError(
                f"The vectors of {self._model} come in the widths {sorted(widths)}. Either the service "
                "ignores dimensions, or its model changed during the run."
            )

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
