"""What a model's tokenizer shows before any weights load: the checks of a run, and `align-eval inspect`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from align_eval.core import (
    DEFAULT_PROTOCOL,
    Judgements,
    Readout,
    Stimulus,
    Tokenizing,
    Tokens,
    UsageError,
)
from align_eval.harness._jobs import log
from align_eval.harness._plan.contexts import readable
from align_eval.harness._plan.models import PlannedModel

_MOST_NAMED = 5


def count_overlong(model: PlannedModel, task: str, data: Judgements, stimuli: Sequence[Stimulus]) -> int:
    """How many texts do not fit the model. There must be none, unless truncation was asked for."""
    if not isinstance(tokenizer := model.opened, Tokenizing):
        return 0
    tokenized = zip(stimuli, tokenizer.tokenize(stimuli), strict=True)
    overlong = list(
        {shown.text: (shown, tokens.excess) for shown, tokens in tokenized if tokens.excess}.values()
    )
    if overlong and not model.settings.truncate:
        named = [
            f"  {data.origin(shown)}, by {excess} tokens: {shown.text[:50]}..."
            for shown, excess in overlong[:_MOST_NAMED]
        ]
        head = (
            f"{task} has {len(overlong)} text(s) too long for {model.name}. Shorten them, or pass --truncate."
        )
        raise UsageError("\n".join([head, *named]))
    if overlong:
        log.warning("%s sees %d text(s) of %s cut short.", model.name, len(overlong), task)
    return len(overlong)


def warn_if_bare_words_differ(model: PlannedModel, looked_up: Sequence[Stimulus]) -> None:
    """Warn if many of the words that are looked up alone get other tokens than they have after a space."""
    bare = [shown for shown in looked_up if shown.span == (0, len(shown.text))]
    if not bare or not isinstance(tokenizer := model.opened, Tokenizing):
        return

    def pooled(stimuli: list[Stimulus]) -> list[list[str]]:
        return [[tokens.pieces[i] for i in tokens.pooled] for tokens in tokenizer.tokenize(stimuli)]

    running = [Readout.static(DEFAULT_PROTOCOL).stimulus(shown.text.lower()) for shown in bare]
    share = sum(one != other for one, other in zip(pooled(bare), pooled(running), strict=True)) / len(bare)
    if share > 0.1:
        log.warning(
            "%s: the paper's protocol looks up %.0f%% of the words by other tokens than running text has, "
            "which can lower static scores. Compare --protocol %s.",
            model.name,
            100 * share,
            DEFAULT_PROTOCOL,
        )


def describe(model: PlannedModel, data: Judgements, show: int) -> str:
    """What the task notes about its data, such as the channels that it read, and then the model's inputs."""
    lines = []
    for name, value in data.notes.items():
        text = ", ".join(map(str, value)) if isinstance(value, list) else value
        lines.append(f"{name.replace('_', ' ').capitalize()}: {text}")
    return "\n".join(f"  {line}" for line in (*lines, *_inputs(model, data, show)))


def _inputs(model: PlannedModel, data: Judgements, show: int) -> Iterator[str]:
    if not isinstance(tokenizer := model.opened, Tokenizing):
        yield "This backend has no tokenizer: it looks up or makes a vector for each whole text."
        if model.abilities.looks_up:
            lacking = _texts_without_a_vector(model, data)
            yield f"Without a vector: {len(lacking)}"
            yield from (f"  {text[:60]!r}" for text in lacking[:show])
        return
    listings = dict(data.listings())
    if data.has_left_context() and model.hidden:
        listings = {"In their passages": readable(model, data)}
    if data.static_stimuli() != data.stimuli():
        static = {"Static look-up": data.static_stimuli()} if "static" in model.layers else {}
        listings = static | (listings if model.hidden else {})
    for title, stimuli in listings.items():
        distinct = list(dict.fromkeys(stimuli))
        yield title
        yield from (f"  {line}" for line in _report(distinct, tokenizer.tokenize(distinct), show))


def _texts_without_a_vector(model: PlannedModel, data: Judgements) -> list[str]:
    texts = []
    for layer in model.layers:
        stimuli = data.static_stimuli() if layer == "static" else data.stimuli()
        vectors = model.opened.encode(stimuli, [layer])[layer]
        texts += [shown.target for shown, vector in zip(stimuli, vectors, strict=True) if vector is None]
    return list(dict.fromkeys(texts))


def _report(stimuli: Sequence[Stimulus], tokenized: Sequence[Tokens], show: int) -> Iterator[str]:
    fed = list(zip(stimuli, tokenized, strict=True))
    by_input = defaultdict(list)
    for stimulus, tokens in fed:
        if tokens.pooled:
            # Every unknown piece is the same token to the model, however it is spelled here.
            pieces = tuple(None if i in tokens.unknown else piece for i, piece in enumerate(tokens.pieces))
            by_input[pieces, tuple(tokens.pooled)].append(repr(stimulus.target))
    pooled = sum(len(tokens.pooled) for tokens in tokenized) / len(tokenized)
    lists = {
        f"Texts, with {pooled:.2f} pooled tokens «marked» on average": [_line(*pair) for pair in fed],
        "Too long, to be refused or truncated": [
            f"{tokens.excess} tokens over: {stimulus.text[:60]!r}"
            for stimulus, tokens in fed
            if tokens.excess
        ],
        "Collisions, which get one vector": [" = ".join(texts) for texts in by_input.values() if texts[1:]],
        "With unknown words": [_line(stimulus, tokens) for stimulus, tokens in fed if tokens.unknown],
        "Without a vector": [repr(stimulus.target[:60]) for stimulus, tokens in fed if not tokens.pooled],
    }
    for title, lines in lists.items():
        yield f"{title}: {len(lines)}"
        yield from (f"  {line}" for line in lines[:show])


def _line(stimulus: Stimulus, tokens: Tokens) -> str:
    pooled = set(tokens.pooled)
    pieces = " ".join(f"«{piece}»" if i in pooled else piece for i, piece in enumerate(tokens.pieces))
    return f"{stimulus.target[:60]!r}: {pieces.replace('» «', ' ')}"
