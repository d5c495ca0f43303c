"""Batches of texts with the same number of tokens, so that nothing is ever padded."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from align_eval.model_backends._hf._run.tokens import Row

Ids: TypeAlias = tuple[int, ...]

# Past some thousands of tokens, rotary scaling can depend on the length of the whole text.
_LONGEST_TRIMMED = 1024


def passes(rows: Sequence[Row], *, causal: bool) -> dict[Ids, list[int]]:
    """The distinct token sequences to run, each with the numbers of the rows that are read from it."""
    by_text = defaultdict(list)
    for number, row in enumerate(rows):
        if row.pooled:
            by_text[row.ids].append(number)
    by_input: dict[Ids, list[int]] = defaultdict(list)
    for ids, numbers in by_text.items():
        if causal and len(ids) <= _LONGEST_TRIMMED:  # later tokens cannot change the pooled ones
            ids = ids[: max(rows[number].pooled[-1] for number in numbers) + 1]
        by_input[ids] += numbers
    return dict(by_input)


@dataclass
class Budget:
    """The most that a batch may hold. It only ever shrinks."""

    tokens: float
    texts: float

    def batches(self, sequences: Iterable[Ids]) -> Iterator[list[Ids]]:
        """Longest first, so that a lack of memory shows early. A length's texts are spread evenly."""
        by_length = defaultdict(list)
        for ids in sequences:
            by_length[len(ids)].append(ids)
        for length, group in sorted(by_length.items(), reverse=True):
            most = int(max(1, min(self.texts, self.tokens / length)))
            count = -(-len(group) // most)
            yield from (group[start::count] for start in range(count))

    def halve(self, batch: Sequence[Ids]) -> None:
        """Allow half the tokens of a batch that did not fit in memory."""
        self.tokens = len(batch) * len(batch[0]) / 2
