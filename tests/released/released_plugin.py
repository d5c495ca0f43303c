"""Can spelling alone tell a science from an illness? One backend, one task and one metric ask."""

import zlib
from typing import ClassVar

import numpy as np

from align_eval import hookimpl
from align_eval.core import Concepts, Identity, Main, Norms, Task, Undefined, UsageError


class Trigrams:
    """Counts of letter trigrams, hashed into WIDTH dimensions: trigrams:WIDTH."""

    name = "trigrams"
    options: ClassVar = {}

    def open(self, target, settings):
        if not target.isdecimal() or int(target) < 2:
            raise UsageError("Give a width of 2 or more, as in trigrams:512.")
        return TrigramModel(int(target))


class TrigramModel:
    layers = ("static",)

    def __init__(self, width):
        self.width = width

    def identify(self):
        return Identity("trigrams, version 1", variant={"width": self.width})

    def encode(self, stimuli, layers):
        return {"static": [self.count(stimulus.target.strip().lower()) for stimulus in stimuli]}

    def count(self, text):
        slots = [zlib.crc32(f"<{text}>"[i : i + 3].encode()) % self.width for i in range(len(text))]
        return np.bincount(slots, minlength=self.width).astype(np.float32) if slots else None


WORDS = {
    "science": "biology geology ecology zoology sociology psychology physics chemistry",
    "illness": "arthritis bronchitis gastritis hepatitis dermatitis meningitis measles cholera",
    "sport": "football baseball handball netball softball volleyball tennis rowing",
}


def load(request):
    rows = [(word, category) for category, words in WORDS.items() for word in words.split()]
    return Norms(items=[word for word, _ in rows], categories=[category for _, category in rows])


class NeighbourAccuracy:
    """The share of words whose nearest word, by cosine, is in their category."""

    name = "neighbour_accuracy"
    takes = Concepts
    invariances = ("rotation", "scale")

    def score(self, sample):
        if not np.ptp(vectors := sample.items.vectors, axis=0).any():
            raise Undefined("All words have the same vector.")
        unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        similarity = unit @ unit.T
        np.fill_diagonal(similarity, -np.inf)
        return float(np.mean(sample.labels[similarity.argmax(axis=1)] == sample.labels))


@hookimpl
def align_eval_backends():
    return [Trigrams()]


@hookimpl
def align_eval_tasks():
    metric = NeighbourAccuracy.name
    main = [Main(metric, layer="static")]
    return [Task(name="suffixes", load=load, metrics=[metric], main=main, authorship="model-written")]


@hookimpl
def align_eval_metrics():
    return [NeighbourAccuracy()]
