"""Turns a stimulus into token ids, and finds the positions among them that make its vector."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from align_eval.core import Stimulus, Tokens, UsageError

Ids: TypeAlias = tuple[int, ...]

_SPLITTING = ("normalizer", "pre_tokenizer", "model")
_UNUSED = ("trim_offsets", "dropout")
"""Spaces are never pooled, whatever their offsets, and dropout is always switched off."""


@dataclass(frozen=True, slots=True)
class TokenizedStimulus:
    """One stimulus as the model gets it, cut to the model's length."""

    ids: tuple[int, ...]
    target: Sequence[int]
    """The positions of the stimulus's own tokens, which make its static vector. Empty if it has none."""
    pooled: Sequence[int]
    """The positions whose hidden states are averaged."""
    excess: int


class Tokenizer:
    """Tokenizes each text once and whole, and finds a span's tokens by their character offsets.

    `tokenizer` is one of transformers', whose padding and truncation are switched off. With `pool_end`, a
    text with no span is read at the end token that the tokenizer adds, as CLIP reads it. With `as_siglip`, a
    text is put in lower case and padded to the limit, as SigLIP was trained, so its end is the last position.
    """

    def __init__(
        self, tokenizer: Any, limit: int | None, *, pool_end: bool = False, as_siglip: bool = False
    ) -> None:
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise UsageError(
                f"{type(tokenizer).__name__} gives no character offsets, so words cannot be found in its "
                "tokens. Name one with a tokenizer.json in --model-arg tokenizer=ID."
            )
        self.limit = limit
        self._pool_end = pool_end
        self._unknown = tokenizer.unk_token_id
        self._backend = tokenizer.backend_tokenizer
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = tokenizer.split_special_tokens
        if getattr(self._backend.model, "dropout", None):
            self._backend.model.dropout = None  # BPE dropout would split a word differently each time
        self._padding: Ids = ()
        if as_siglip:
            from tokenizers import normalizers

            if tokenizer.pad_token_id is None or not limit:
                raise UsageError(
                    "SigLIP reads padded text, and this tokenizer has no pad token. "
                    "Name its own with --model-arg tokenizer=ID."
                )
            self._padding = (tokenizer.pad_token_id,) * limit
            steps = [normalizers.Lowercase(), self._backend.normalizer]
            self._backend.normalizer = normalizers.Sequence([step for step in steps if step is not None])

    def digest(self) -> str:
        """Digest the vocabulary, every rule of the tokenizer, and where texts are cut and pooled."""
        rules = (self._backend.to_str(), self._backend.encode_special_tokens, self.limit, self._pool_end)
        return hashlib.sha256("\n".join(map(str, rules + self._padding[:1])).encode()).hexdigest()

    def vocabulary(self) -> set[str]:
        return set(self._backend.get_vocab())

    def rows(self, stimuli: Sequence[Stimulus], *, truncate: bool = True) -> list[TokenizedStimulus]:
        """Tokenize each stimulus. Without `truncate`, a text that does not fit is an error."""
        texts = list(dict.fromkeys(stimulus.text for stimulus in stimuli))
        encodings = dict(zip(texts, self._backend.encode_batch(texts), strict=True))
        rows = [self._row(stimulus, encodings[stimulus.text]) for stimulus in stimuli]
        for stimulus, row in zip(stimuli, rows, strict=True):
            if row.excess and not truncate:
                raise UsageError(
                    f"The text '{stimulus.text[:40]}...' has {len(row.ids) + row.excess} tokens, and the "
                    f"model takes {self.limit}. Shorten it, or pass --truncate."
                )
        return rows

    def tokenize(self, stimuli: Sequence[Stimulus]) -> list[Tokens]:
        rows = self.rows(stimuli)
        pieces = {token: self._backend.id_to_token(token) for token in {t for row in rows for t in row.ids}}
        return [
            Tokens(
                pieces=[pieces[token] for token in row.ids],
                pooled=row.pooled,
                unknown=[p for p in row.target if row.ids[p] == self._unknown],
                excess=row.excess,
            )
            for row in rows
        ]

    def _row(self, stimulus: Stimulus, encoding: Any) -> TokenizedStimulus:
        ids = encoding.ids
        # Ids cannot tell the added tokens, since a special token that is written in the text belongs to it.
        own = [position for position, sequence in enumerate(encoding.sequence_ids) if sequence is not None]
        if not own:
            return TokenizedStimulus(tuple(ids), (), (), 0)
        start, stop = own[0], own[-1] + 1
        target = self._overlapping(stimulus, encoding, own) if stimulus.span else own
        if start and ids[start] == ids[start - 1] != self._unknown:  # the text brings its own start token
            del ids[start]
            target, stop = [position - 1 for position in target if position > start], stop - 1
        excess = max(0, len(ids) - self.limit) if self.limit else 0
        if excess:
            del ids[stop - excess : stop]
            kept = [position for position in target if position < stop - excess]
            target = [] if stimulus.span and kept != target else kept
        ids += self._padding[len(ids) :]
        if self._pool_end and target and not stimulus.span:
            pooled = [len(ids) - 1]
        else:
            pooled = {"mean": target, "first": target[:1], "last": target[-1:]}[stimulus.pooling]
        return TokenizedStimulus(tuple(ids), target, pooled, excess)

    def _overlapping(self, stimulus: Stimulus, encoding: Any, own: list[int]) -> list[int]:
        assert stimulus.span
        start, stop = stimulus.span
        ids, offsets = encoding.ids, encoding.offsets
        return [
            position
            for position in own
            if stimulus.text[max(start, offsets[position][0]) : min(stop, offsets[position][1])].strip()
            # A lone word marker is given the offsets of the letter after it.
            and self._backend.decode([ids[position]], skip_special_tokens=False).strip().strip("▁")
        ]


def distinct_inputs(rows: Sequence[TokenizedStimulus], *, cut_up_to: float) -> dict[Ids, list[int]]:
    """Map each token sequence that must be run to the indices of the rows that are pooled from it.

    In a text of at most `cut_up_to` tokens, the later ones do not change the earlier ones' states. It is cut
    after its last pooled token, and if it is then the start of another, it is read in that one's pass.
    """
    whole, cut = defaultdict(list), defaultdict(list)
    for number, row in enumerate(rows):
        if row.pooled and len(row.ids) <= cut_up_to:
            cut[row.ids[: row.pooled[-1] + 1]].append(number)
        elif row.pooled:
            whole[row.ids].append(number)
    longest: Ids = ()
    for ids in sorted(cut, reverse=True):  # a text then follows one that it starts, if there is any
        if longest[: len(ids)] != ids:
            longest = ids
        whole[longest] += cut[ids]
    return dict(whole)


def same_rules(built: Any, saved: Any) -> bool:
    """Whether two `tokenizers.Tokenizer`s give every text the same tokens, apart from further special ones.

    transformers takes only the vocabulary from tokenizer.json, and rebuilds the rest by the rules of a class,
    which need not be those that the model was trained with. No sample of texts would show every difference.
    """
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
