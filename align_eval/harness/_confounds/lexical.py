"""Facts about words and tokenizers that could confound a concept score (Shani et al., appendices I and J)."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean, median

from align_eval.core import Options, Score, Tokens

# Where a token stands in a word: WordPiece's ##, byte-level BPE's space and newline, SentencePiece's block
# characters, and CLIP's end of word.
_MARKERS = re.compile(r"^##|[ĠġĊ\u2580-\u259f]|</w>$")


def tokens_per_item(tokenized: Sequence[Tokens]) -> Score:
    counts = [len(tokens.pooled) for tokens in tokenized if tokens.pooled]
    if not counts:
        return Score(None, reason="The model has tokens for none of the items.")
    return _mean(counts, len(tokenized), {"with_unknown": sum(bool(tokens.unknown) for tokens in tokenized)})


def polysemy(senses: Mapping[str, int]) -> Score:
    """The mean number of senses of the words that WordNet has."""
    found = Counter({word: count for word, count in senses.items() if count})
    if 2 * len(found) < len(senses):  # the few that it has of another language are lookalikes
        return Score(None, reason=f"WordNet, which is English, has only {len(found)} of {len(senses)} items.")
    details = {
        "not_in_wordnet": len(senses) - len(found),
        "most_senses": dict(found.most_common(5)),
        # The paper's 3.47 comes out when phrases are not found, and what is not found counts as 0.
        "paper_mean": fmean(0 if " " in word else count for word, count in senses.items()),
    }
    return _mean(found.values(), len(senses), details)


def cleaned(vocabulary: Iterable[str]) -> set[str]:
    """The tokens without their markers, so that `Ġhouse`, `▁house` and `##house` are one."""
    return {_MARKERS.sub("", token) for token in vocabulary} - {""}


def overlap(vocabulary: set[str], reference: set[str]) -> Score:
    """Jaccard similarity."""
    shared, union = len(vocabulary & reference), len(vocabulary | reference)
    sizes = {"shared": shared, "size": len(vocabulary), "reference_size": len(reference)}
    return Score(shared / union, n=union, details=sizes)


def _mean(counts: Collection[int], asked: int, details: Options) -> Score:
    histogram = {str(count): items for count, items in sorted(Counter(counts).items())}
    details = {"median": median(counts), "histogram": histogram, **details}
    return Score(fmean(counts), n=len(counts), coverage=len(counts) / asked, details=details)
