"""What a model would be fed for a task, from its tokenizer alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from align_eval.core import Judgements, Stimulus, Tokenizing, Tokens
from align_eval.harness._plan.models import Subject


def describe(subject: Subject, data: Judgements, show: int) -> str:
    """What the task notes about its data, such as the channels that it read, and then the model's inputs."""
    lines = []
    for name, value in data.notes.items():
        text = ", ".join(map(str, value)) if isinstance(value, list) else value
        lines.append(f"  {name.replace('_', ' ').capitalize()}: {text}")
    return "\n".join([*lines, _inputs(subject, data, show)])


def _inputs(subject: Subject, data: Judgements, show: int) -> str:
    if not isinstance(model := subject.model, Tokenizing):
        lines = ["This backend has no tokenizer: it looks up or makes a vector for each whole text."]
        if getattr(model, "looks_up", False):
            lacking = _lacking(subject, data)
            lines += [f"Without a vector: {len(lacking)}", *(f"  {text[:60]!r}" for text in lacking[:show])]
        return "\n".join(f"  {line}" for line in lines)
    sets = dict(data.listings())
    if data.static_stimuli() != data.stimuli():
        static = {"Static look-up": data.static_stimuli()} if "static" in subject.layers else {}
        sets = static | (sets if subject.hidden else {})
    lines = []
    for title, stimuli in sets.items():
        distinct = list(dict.fromkeys(stimuli))
        lines += [
            f"  {title}",
            *(f"    {line}" for line in _report(distinct, model.tokenize(distinct), show)),
        ]
    return "\n".join(lines)


def _lacking(subject: Subject, data: Judgements) -> list[str]:
    found: dict[str, None] = {}
    for layer in subject.layers:
        stimuli = data.static_stimuli() if layer == "static" else data.stimuli()
        vectors = subject.model.encode(stimuli, [layer])[layer]
        found |= {each.target: None for each, vector in zip(stimuli, vectors, strict=True) if vector is None}
    return list(found)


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
        f"Texts, with {pooled:.2f} pooled tokens «marked» on average": [_line(*each) for each in fed],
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
