"""What a model's hidden layers are shown, where it cannot read the context that a task gives."""

from collections.abc import Iterator, Sequence

from align_eval.core import Judgements, Stimulus, Tokenizing
from align_eval.harness._plan.models import PlannedModel

_LONGEST_WORD = 40


def readable(model: PlannedModel, data: Judgements) -> list[Stimulus]:
    """One stimulus for each of the task's."""
    if model.abilities.context_free:
        return list(data.without_context())
    if data.has_left_context() and isinstance(tokenizer := model.opened, Tokenizing):
        return list(_shortened(data.stimuli(), tokenizer))
    return list(data.stimuli())


def _shortened(stimuli: Sequence[Stimulus], tokenizer: Tokenizing) -> Iterator[Stimulus]:
    """A context that does not fit loses its first quarter, until it does.

    The texts that continue it keep that start while they fit, so a causal model reads what they share once.
    """
    start, previous = 0, ""
    for shown in stimuli:
        first, stop = shown.span or (0, 0)
        if start > first or not shown.text.startswith(previous):
            start = 0
        previous = shown.text
        while True:
            rest = Stimulus(shown.text[start:], shown.span and (first - start, stop - start), shown.pooling)
            if start == first or not tokenizer.tokenize([rest])[0].excess:
                break
            start += max(1, (first - start) // 4)
            if (space := shown.text.find(" ", start - 1, min(start + _LONGEST_WORD, first))) >= 0:
                start = space + 1
        yield rest
