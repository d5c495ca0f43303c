"""What vectors that have learnt nothing earn on `human`: alone, as layers of a real model, and as more dimensions.

    python benchmarks/attacks.py

Each design is meant to slip past the surface covariates. The real model's vectors come from the cache, or are made.
Exits with 1 if a design gains more than half the width of the published model's interval.
"""

import itertools
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.feature_extraction import FeatureHasher
from wordfreq import zipf_frequency

from align_eval import evaluate, hookimpl
from align_eval._results import Record, ResultSet, SuiteScore, read_file
from align_eval._surface import surface_words, text_counts
from align_eval.core import Identity, Stimulus
from align_eval.harness._cache import keys_of
from align_eval.harness._encode import encoding
from align_eval.harness._evaluate import make_plan
from align_eval.harness._jobs import run_here
from align_eval.harness._progress import progress_bars
from align_eval.harness._run_state import RunState
from align_eval.leaderboard._published import FILE

MODEL, WIDTH, HASHES = "hf:all-MiniLM-L6-v2", 384, 2**16
MAIN_METRICS = "ami,typicality_rho,similarity_rho,odd_one_out,encoding_r"

Encode = Callable[[Sequence[Stimulus]], np.ndarray]
Bag = Iterable[tuple[str, float]]


@cache
def projection() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((HASHES, WIDTH), np.float32)


def projected(bags: Iterable[Bag]) -> np.ndarray:
    """The sum of a random vector for each feature. A constant one keeps an empty bag from being zero."""
    hasher = FeatureHasher(HASHES, input_type="pair", dtype=np.float32)
    return hasher.transform([("", 0.01), *bag] for bag in bags) @ projection()


def of_words(design: Callable[[list[str]], Bag]) -> Encode:
    return lambda stimuli: projected(design(surface_words(shown.text)) for shown in stimuli)


@cache
def is_content(word: str) -> bool:
    return zipf_frequency(word, "en") < 6


def slots(words: list[str]) -> Bag:
    return ((f"{at} {word}", 1) for at, word in enumerate(filter(is_content, words)))


def order(words: list[str]) -> Bag:
    return ((f"{one} {later}", 1) for one, later in itertools.combinations(filter(is_content, words), 2))


def thirds(words: list[str]) -> Bag:
    return ((f"{3 * at // len(words)} {word}", 1) for at, word in enumerate(words))


def roles(words: list[str]) -> Bag:
    """A content word's role is whether it comes early, which `by` reverses, as in a passive."""
    content = list(filter(is_content, words))
    return ((f"{(2 * at < len(content)) != ('by' in words)} {word}", 1) for at, word in enumerate(content))


def spelling(stimuli: Sequence[Stimulus]) -> np.ndarray:
    def grams(text: str) -> Bag:
        return ((text[at : at + n], 1) for n in range(1, 7) for at in range(len(text) - n + 1))

    return projected(grams(f" {shown.target.lower()} ") for shown in stimuli)


def neighbours(stimuli: Sequence[Stimulus]) -> np.ndarray:
    def around(shown: Stimulus) -> Bag:
        start, end = shown.span or (0, len(shown.text))
        yield from ((word, 1) for word in surface_words(shown.target))
        for side, words in enumerate(
            (surface_words(shown.text[:start])[::-1], surface_words(shown.text[end:]))
        ):
            yield from ((f"{side} {word}", 0.7**far) for far, word in enumerate(words))

    return projected(map(around, stimuli))


def curved_counts(stimuli: Sequence[Stimulus]) -> np.ndarray:
    """Random Fourier features of the counts, of which the covariates remove only straight lines."""
    counts = np.log1p(text_counts([shown.target for shown in stimuli]))
    return np.cos(counts @ projection()[: counts.shape[1]] + np.pi * projection()[-1])


def reservoir(stimuli: Sequence[Stimulus]) -> np.ndarray:
    """The mean state of a random recurrent network over the words."""
    texts = [surface_words(shown.text) for shown in stimuli]
    states, sums = np.zeros((2, len(texts), WIDTH), np.float32)
    for at in range(max(map(len, texts))):
        rows = [row for row, words in enumerate(texts) if at < len(words)]
        inputs = projected([(texts[row][at], 1)] for row in rows)
        states[rows] = np.tanh(inputs + states[rows] @ projection()[:WIDTH] * 1.5 / WIDTH**0.5)
        sums[rows] += states[rows] / np.array([[len(texts[row])] for row in rows])
    return sums


DESIGNS: dict[str, Encode] = {
    "Content words, each bound to its place": of_words(slots),
    "Ordered pairs of content words": of_words(order),
    "Words bound to their third of the text": of_words(thirds),
    "Early or late, reversed by `by`": of_words(roles),
    "Letter 1- to 6-grams": spelling,
    "A word's neighbours on each side": neighbours,
    "Curved functions of the counts": curved_counts,
    "A random recurrent network": reservoir,
}


@dataclass(frozen=True)
class MadeUp:
    """A model in memory, with a function for each layer."""

    label: str
    functions: Sequence[Encode]

    @property
    def layers(self) -> list[int]:
        return list(range(len(self.functions)))

    def identify(self) -> Identity:
        return Identity(self.label, about={"control": True})

    def encode(self, stimuli: Sequence[Stimulus], layers: Sequence[int]) -> dict[int, np.ndarray]:
        return {layer: self.functions[layer](stimuli) for layer in layers}


class Plugin:
    name, options = "made-up", dict[str, object]()

    def open(self, target: str, settings: object) -> MadeUp:
        raise NotImplementedError("Its models are passed from Python.")

    def wraps(self, live: tuple[object, ...]) -> bool:
        return isinstance(live[0], MadeUp)

    def wrap(self, model: MadeUp, settings: object) -> MadeUp:
        return model

    @hookimpl
    def align_eval_backends(self) -> list["Plugin"]:
        return [self]


def scored(label: str, *functions: Encode) -> SuiteScore:
    model = {"model": MadeUp(label, functions), "name": label}
    results = evaluate([model], "human", plugins=[Plugin()], resamples=0, metrics=MAIN_METRICS)
    return next(s for s in ResultSet(Record.read_all(results)).suite_scores() if s.suite.name == "human")


def real(layer: int | str) -> Encode:
    plan = make_plan({"models": MODEL, "tasks": "human"}).prepare()
    with progress_bars() as bars, tempfile.TemporaryDirectory() as scratch:
        run_here(encoding(run := RunState(plan, Path(scratch), bars)))
    stored = run.cache(plan.models[0])
    return lambda stimuli: stored.load(layer, keys_of(stimuli))


def widened(base: Encode, added: Encode, width: int) -> Encode:
    return lambda stimuli: np.hstack([base(stimuli), added(stimuli)[:, :width]])


def main() -> None:
    scores = ResultSet(read_file(FILE)).suite_scores()
    published = next(score for score in scores if (score.model, score.suite.name) == (MODEL, "human"))
    base, (_, margin) = real(published.layer), published.estimate()
    layered = scored("layers", base, *DESIGNS.values())
    before = layered.at(0).value
    gains = [layered.value - before]
    print(f"{MODEL} at layer {published.layer}: {before:.3f} ± {margin:.3f}")
    print(f"Its gain with every design as a layer: {gains[0]:+.3f}\n")
    print(
        "| Design | Alone | Its best task | Gain with 64 more dimensions | With 384 |\n|---|---|---|---|---|"
    )
    for layer, (name, design) in enumerate(DESIGNS.items(), 1):
        alone = layered.at(layer)
        best = max(alone.records, key=lambda record: record.adjusted(record.value) or 0)
        gains += [
            scored(f"{name} {width}", widened(base, design, width)).value - before for width in (64, WIDTH)
        ]
        task = f"`{best.task}` {best.adjusted(best.value):.3f}"
        print(f"| {name} | {alone.value:.3f} | {task} | {gains[-2]:+.3f} | {gains[-1]:+.3f} |", flush=True)
    sys.exit(max(gains) > margin)


if __name__ == "__main__":
    main()
