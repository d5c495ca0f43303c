"""Whether two tokenizers follow the same rules, and so give every text the same tokens.

transformers takes only the vocabulary from tokenizer.json, and rebuilds the rest by the rules of a class, which
need not be those that the model was trained with. No sample of texts would show every difference.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

_SPLITTING = ("normalizer", "pre_tokenizer", "model")
_UNUSED = ("trim_offsets", "dropout")
"""Spaces are never pooled, whatever their offsets, and dropout is always switched off."""


def same_rules(built: Any, saved: Any) -> bool:
    """Compare two `tokenizers.Tokenizer`s. The built one may know further special tokens."""
    (one, scores), (other, saved_scores) = _rules(built), _rules(saved)
    return (
        all(_canonical(one[step]) == _canonical(other[step]) for step in _SPLITTING)
        and np.allclose(scores, saved_scores, rtol=1e-12, atol=0)  # rebuilding changes their last digit
        and all(token in one["added_tokens"] for token in other["added_tokens"])
        and built.encode("a").ids == saved.encode("a").ids  # the tokens that are put around every text
    )


def _rules(tokenizer: Any) -> tuple[dict[str, Any], Sequence[float]]:
    """The tokenizer as JSON and, apart from it, the scores of its pieces if it is a unigram model."""
    rules, scores = json.loads(tokenizer.to_str()), ()
    if (model := rules["model"])["type"] == "Unigram":
        model["vocab"], scores = zip(*model["vocab"], strict=True)
    return rules, scores


def _canonical(step: dict[str, Any] | None) -> list[dict[str, Any]]:
    """A flat list of the step's rules, without the settings that are empty or change no token."""
    if step is None:
        return []
    if step["type"] == "Sequence":
        parts = step.get("normalizers") or step.get("pretokenizers") or []
        return [rule for part in parts for rule in _canonical(part)]
    return [{name: value for name, value in step.items() if value not in (None, "") and name not in _UNUSED}]
