"""What a tokenizer shows about a run before any weights load."""

from collections.abc import Sequence

from align_eval.core import Judgements, Readout, Stimulus, Tokenizing, UsageError
from align_eval.harness._failure import log
from align_eval.harness._plan.models import Subject

_NAMED = 5


def count_overlong(subject: Subject, task: str, data: Judgements, stimuli: Sequence[Stimulus]) -> int:
    """How many texts do not fit the model. There must be none, unless truncation was asked for."""
    if not isinstance(model := subject.model, Tokenizing):
        return 0
    tokenized = zip(stimuli, model.tokenize(stimuli), strict=True)
    overlong = list(
        {shown.text: (shown, tokens.excess) for shown, tokens in tokenized if tokens.excess}.values()
    )
    if overlong and not subject.settings.truncate:
        named = [
            f"  {data.origin(shown)}, by {excess} tokens: {shown.text[:50]}..."
            for shown, excess in overlong[:_NAMED]
        ]
        head = f"{task} has {len(overlong)} text(s) too long for {subject.name}. Shorten them, or pass --truncate."
        raise UsageError("\n".join([head, *named]))
    if overlong:
        log.warning("%s sees %d text(s) of %s cut short.", subject.name, len(overlong), task)
    return len(overlong)


def warn_if_bare_words_differ(subject: Subject, looked_up: Sequence[Stimulus]) -> None:
    words = [shown.text for shown in looked_up if shown.span == (0, len(shown.text))]
    if not words or not isinstance(model := subject.model, Tokenizing):
        return

    def pooled(stimuli: list[Stimulus]) -> list[list[str]]:
        return [[tokens.pieces[i] for i in tokens.pooled] for tokens in model.tokenize(stimuli)]

    bare = pooled([Readout.static("paper").stimulus(word) for word in words])
    running = pooled([Readout.static("fair").stimulus(word.lower()) for word in words])
    if (share := sum(one != other for one, other in zip(bare, running, strict=True)) / len(words)) > 0.1:
        log.warning(
            "%s: the paper's protocol looks up %.0f%% of the words by other tokens than running text has, "
            "which can lower static scores. Compare --protocol fair.",
            subject.name,
            100 * share,
        )
