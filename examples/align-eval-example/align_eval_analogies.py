"""A kind of data that align-eval has never heard of, with a metric on which lower is better."""

from dataclasses import dataclass

import numpy as np

from align_eval import hookimpl
from align_eval.core import Judgements, Main, Part, Stimulus, Task, Traits, Undefined
from align_eval.kit import Declared

VERBS = "walk jump play cook paint climb listen open wash kick talk count learn push rain laugh help call"


@dataclass(frozen=True)
class Guesses:
    guesses: np.ndarray  # b - a + c, for each analogy
    answers: np.ndarray  # d


@dataclass(frozen=True)
class Analogies(Judgements, Part):
    rows: list[tuple[str, str, str, str]]  # a is to b as c is to d
    takes = Guesses

    def stimuli(self):
        return [Stimulus(word) for row in self.rows for word in row]

    def units(self):
        return len(self.rows)

    def covered(self, vectors):
        return vectors.present.reshape(-1, 4).all(axis=1)

    def sample(self, vectors, draw):
        a, b, c = (vectors.take(4 * draw.rows + place).vectors for place in range(3))
        return Guesses(b - a + c, vectors.take(4 * draw.shuffled + 3).vectors)


def load(request):
    forms = [(verb, f"{verb}ed") for verb in VERBS.split()]
    return Analogies([(*forms[i - 1], *form) for i, form in enumerate(forms)])


def analogy_error(sample):
    """The share of wrong answers that lie nearer to the model's guess than the right one."""
    distances = np.linalg.norm(sample.guesses[:, None] - sample.answers, axis=2)
    if (n := len(distances)) < 2 or not np.ptp(distances):
        raise Undefined("The answers cannot be told apart.")
    return float((np.sum(distances <= np.diag(distances)[:, None]) - n) / (n * (n - 1)))


@hookimpl
def align_eval_tasks():
    main = [Main("analogy_error")]
    return [Task(name="tenses", load=load, metrics=["analogy_error"], main=main, authorship="model-written")]


@hookimpl
def align_eval_metrics():
    return [Declared("analogy_error", Guesses, analogy_error, ("rotation", "scale"), Traits(better="lower"))]
