"""The base of sentence-transformers and embedding services, which give only one vector for a whole text."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from align_eval.core import Array, Layer, Stimulus


def whole_text(stimulus: Stimulus) -> str:
    """The text to embed. It is empty for a word inside a longer text, which has no vector."""
    text = stimulus.text.strip()
    return text if text == stimulus.target.strip() else ""


class Embedder(ABC):
    layers: Sequence[Layer] = ("static",)

    @abstractmethod
    def embed(self, texts: list[str]) -> Sequence[Array] | Array:
        """Return a vector for each of these distinct texts."""

    def encode(self, stimuli: Sequence[Stimulus], layers: Sequence[Layer]) -> dict[Layer, list[Array | None]]:
        texts = [whole_text(stimulus) for stimulus in stimuli]
        distinct = list(dict.fromkeys(filter(None, texts)))
        vectors = dict(zip(distinct, self.embed(distinct), strict=True)) if distinct else {}
        return {"static": [vectors.get(text) for text in texts]}
