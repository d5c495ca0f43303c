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

_BATCH = 32
_NEVER_CUT = 100  # bytes
_OTHER_ENDING = " Meanwhile, seven purple elephants juggle."
_SAME = 2e-3
"""The relative distance that any service's rounding explains."""
_REFUSED = (400, 413, 422, 500)
"""The statuses with which services refuse too many texts, or one that is too long. llama.cpp's is 500."""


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
        if len(text.encode()) <= _NEVER_CUT:
            return False
        other = self._unless_refused(text[:-4] + _OTHER_ENDING * (1 + len(text) // 200))
        if other is None:  # a service that refuses long texts does not cut them
            return False
        if not _SAME < (moved := distance(vector, other)) <= JITTER:
            return moved <= _SAME
        return moved <= 2 * distance(vector, self._request([text])[0])

    def _unless_refused(self, text: str) -> Array | None:
        """The text's vector, or `None` if the service refuses it twice. A single 500 may be an accident."""
        from align_eval._service import NoAnswer

        for _ in range(2):
            try:
                return self._vectors([text], retry_500=False)[0]
            except NoAnswer as error:
                if error.status not in _REFUSED:
                    raise
        return None

    def _vectors(self, texts: Sequence[str], *, retry_500: bool = True) -> list[Array]:
        """Each reply is stored before the next request, so that a failed run loses none."""
        replies = self._known_model.replies
        vectors, earlier = replies.find(texts), replies.sample()
        for received in self._in_batches([text for text in texts if text not in vectors], retry_500):
            self._require_one_width([*earlier.values(), *received.values()])
            replies.store(received)
            vectors |= received
        return [vectors[text] for text in texts]

    def _ask(self, texts: list[str]) -> dict[str, Array]:
        """Request these texts from the service, even if replies to them are stored."""
        vectors = {text: vector for received in self._in_batches(texts) for text, vector in received.items()}
        self._require_one_width(list(vectors.values()))
        return vectors

    def _in_batches(self, texts: list[str], retry_500: bool = True) -> Iterator[dict[str, Array]]:
        """A refused batch is halved, down to what the service takes or to the one text that it does not."""
        from align_eval._service import NoAnswer

        size = self._settings.batch_size or _BATCH
        while batch := texts[:size]:
            try:
                vectors = self._request(batch, retry_500 and len(batch) == 1)
            except NoAnswer as error:
                if len(batch) == 1 or error.status not in _REFUSED:
                    raise
                size = len(batch) // 2
            else:
                texts = texts[size:]
                yield dict(zip(batch, vectors, strict=True))

    def _require_one_width(self, vectors: Sequence[Array]) -> None:
        if len(widths := {*map(len, vectors), self._width} - {0}) > 1:
            raise AlignEvalError(
                f"The vectors of {self._model} come in the widths {sorted(widths)}. Either the service "
                "ignores dimensions, or its model changed during the run."
            )

    def _request(self, texts: list[str], retry_500: bool = True) -> list[Array]:
        from align_eval._service import UNAUTHORISED, NoAnswer, post

        body: dict[str, Any] = {"model": self._model, "input": texts, "encoding_format": "base64"}
        body |= {"dimensions": self._width} if self._width else {}
        try:
            items = post(self._url, body, _items, retry_500=retry_500)
        except NoAnswer as error:
            if error.status in _REFUSED:  # only the refusal of a single text reaches the user
                problem = (
                    f"{self._model} refuses the text {_quoted(texts[0])}: {error}\n"
                    "If it is too long, raise the service's limit or shorten the text."
                )
            elif error.status in UNAUTHORISED:
                problem = f"No embeddings from {self._model}: {error}"
            else:
                problem = f"No embeddings from {self._model}: {error}\nRun again to resume."
            raise NoAnswer(problem, error.status) from None
        indices = [index for index, _ in items]
        if any(type(index) is not int for index in indices) or sorted(indices) != list(range(len(texts))):
            raise AlignEvalError(
                f"{self._model} was sent {len(texts)} texts, and its reply has a missing or repeated index."
            )
        vectors = [dict(items)[index] for index in range(len(texts))]
        for text, vector in zip(texts, vectors, strict=True):
            if not (vector.ndim == 1 and np.isfinite(vector).all() and vector.any()):
                raise AlignEvalError(
                    f"{self._model} gave the text {_quoted(text)} an embedding that is no row of finite "
                    "numbers, or is zero."
                )
        return vectors


def _quoted(text: str) -> str:
    return repr(text) if len(text) <= 80 else f"{text[:80]!r}... ({len(text):,} characters)"


def _items(reply: Any) -> list[tuple[Any, Array]]:
    """Each embedding with its index. A service may send lists of numbers whatever it was asked for."""
    return [
        (
            dict(item).get("index", 0),  # Gemini leaves out a field whose value is 0
            np.frombuffer(base64.b64decode(embedding, validate=True), "<f4")
            if isinstance(embedding := item["embedding"], str)
            else np.array(embedding, "<f4"),
        )
        for item in reply["data"]
    ]
