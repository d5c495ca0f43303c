"""Small inputs for whole runs, and the command line in this process."""

import csv
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from align_eval import _results, hookimpl
from align_eval._cli import main
from align_eval._results.record import key_of as key
from align_eval.core import Identity


def cli(*arguments):
    """An exception that would reach the user as a traceback fails the test."""
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def sentences(n, word="number"):
    return [f"This is sentence {word} {i}." for i in range(n)]


def table(path, **columns):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def corpus(path, texts):
    return f"corpus:{table(path, text=texts)}"


def npz(path, texts, vectors):
    np.savez(path, texts=np.array(texts), vectors=vectors)
    return f"npz:{path}"


def norms(n=60, k=4, width=16, noise=1.0, seed=0):
    """Columns for `concepts:`, and vectors for the words and then the names. Typical means central."""
    rng = np.random.default_rng(seed)
    names, labels, atypical = rng.normal(size=(k, width)), np.arange(n) % k, rng.uniform(0.5, 1.5, n)
    vectors = names[labels] + noise * atypical[:, None] * rng.normal(size=(n, width))
    columns = {
        "item": [f"word{i:03}" for i in range(n)],
        "category": [f"kind{label}" for label in labels],
        "typicality": (2 - atypical).round(2).tolist(),
    }
    return columns, columns["item"] + [f"kind{i}" for i in range(k)], np.vstack([vectors, names])


def one(records, **fields):
    (found,) = (record for record in records if all(record.get(name) == fields[name] for name in fields))
    return found


def read_folder(folder):
    """The records of a result folder, as dictionaries."""
    return [record.to_dict() for record in _results.read_folder(folder)]


def scores(folder):
    """Every number of a result folder, by key."""
    numbers = ("value", "ci_low", "ci_high", "chance", "n", "details")
    return {key(record): [record[name] for name in numbers] for record in read_folder(folder)}


def holds(new, old):
    """All that `old` holds is in `new`, numbers to 1e-6."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == (pytest.approx(old, abs=1e-6) if isinstance(old, float) else old)


class Plugin:
    def __init__(self, *, tasks=(), backends=(), metrics=()):
        self.offers = tasks, backends, metrics

    @hookimpl
    def align_eval_tasks(self):
        return self.offers[0]

    @hookimpl
    def align_eval_backends(self):
        return self.offers[1]

    @hookimpl
    def align_eval_metrics(self):
        return self.offers[2]


class Spy:
    """The backend `spy:NAME`, with three hidden states. It notes all that it is asked to encode."""

    name = "spy"

    def __init__(self, alter=None):
        self.options = {"shift": 0.0, "api_key": ""}
        self.asked, self.alter = [], alter or (lambda target, stimulus, vector: vector)

    def open(self, target, settings):
        return _Spied(self, target, settings)


class _Spied:
    layers = ("static", 0, 1, 2)

    def __init__(self, spy, target, settings):
        self.spy, self.target, self.settings = spy, target, settings

    def identify(self):
        variant = {"shift": self.settings.options["shift"], "dtype": self.settings.dtype}
        return Identity(self.target, variant=variant, source=self.target)

    def encode(self, stimuli, layers):
        self.spy.asked += [(self.target, stimulus, layer) for stimulus in stimuli for layer in layers]
        return {layer: [self._vector(stimulus, layer) for stimulus in stimuli] for layer in layers}

    def _vector(self, stimulus, layer):
        vector = np.random.default_rng(list(repr((self.target, stimulus, layer)).encode())).normal(size=8)
        return self.spy.alter(self.target, stimulus, vector + self.settings.options["shift"])
