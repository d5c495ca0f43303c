"""Writes result folders that a change to the code should leave as they are.

    python tools/golden_records.py FOLDER [--real] [--only RUN ...]

Run it before and after the change, on one machine and with one thread, and give both folders to
tools/compare_records.py. It needs ALIGN_EVAL_DATA_DIR, starts from an empty cache, and uses only the public
interface. Its models are made up, unless --real adds two small ones from the Hub.
"""

import argparse
import csv
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

import align_eval
from align_eval.core import Array, Identity, Layer, Options, Settings, Stimulus, Tokens
from align_eval.registry import Registry

NEED_THE_NETWORK = {"nwrsa_dclm", "nwrsa_fineweb", "nwrsa_control", "nwrsa_control_t"}
WIDTH = 12


@cache
def _gaussian(*key: object) -> Array:
    return np.random.default_rng(zlib.crc32(repr(key).encode())).normal(size=WIDTH)


def _pieces(text: str) -> list[str]:
    return re.findall(r"\s?\S{1,4}", text)


@dataclass(frozen=True)
class ToyModel:
    """A text's vector is the mean of its pieces', plus more of its context in each deeper layer.

    `toy:gaps` has no vector for one text in nine, `toy:flat` one vector for all, and `toy:broken` raises.
    """

    target: str
    layers: Sequence[Layer] = ("static", 0, 1, 2)

    def identify(self) -> Identity:
        return Identity(f"toy {self.target}", about={"parameters": 1000 * len(self.target)})

    def encode(self, stimuli: Sequence[Stimulus], layers: Sequence[Layer]) -> dict[Layer, list[Array | None]]:
        if self.target == "broken":
            raise RuntimeError("This model is broken on purpose.")
        states = [self._states(stimulus) for stimulus in stimuli]
        return {layer: [by_layer.get(layer) for by_layer in states] for layer in layers}

    def _states(self, stimulus: Stimulus) -> dict[Layer, Array]:
        if self.target == "gaps" and zlib.crc32(stimulus.target.encode()) % 9 == 0:
            return {}
        if self.target == "flat":
            return dict.fromkeys(self.layers, _gaussian("flat"))
        pieces = _pieces(stimulus.target)
        static = sum(_gaussian(piece) + 0.5 * _gaussian(self.target, piece) for piece in pieces) / len(pieces)
        context = _gaussian(self.target, stimulus.text, stimulus.pooling)
        return {"static": static} | {
            layer: static + 0.15 * (layer + 1) * context + layer for layer in (0, 1, 2)
        }

    def tokenize(self, stimuli: Sequence[Stimulus]) -> list[Tokens]:
        split = [_pieces(stimulus.target) for stimulus in stimuli]
        return [Tokens(pieces=pieces, pooled=range(len(pieces))) for pieces in split]

    def vocabulary(self) -> list[str]:
        return [f"##{letter}" for letter in f"common{self.target}"]


class ToyBackend:
    """Made-up vectors in four layers: toy:NAME."""

    name = "toy"
    options: ClassVar[Options] = {}

    def open(self, target: str, settings: Settings) -> ToyModel:
        return ToyModel(target)


@align_eval.hookimpl
def align_eval_backends() -> list[ToyBackend]:
    return [ToyBackend()]


def _table(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def write_inputs() -> None:
    """Write a small file of each shape, a WordNet, and the toy plugin's entry point into the working folder."""
    rng = np.random.RandomState(0)
    stems, endings = ["Bako", "dilu", "Fesa", "gomi"], ["ra", "nele", "ti", "sumo", "ka", "po", "lin", "vu"]
    words = [stem + ending for stem in stems for ending in endings]
    texts = [f"The {' '.join(rng.choice(words, rng.randint(4, 8)))} is here." for _ in range(2600)]
    static = ToyModel("people").encode([Stimulus(word) for word in words], ["static"])["static"]
    vector = dict(zip(words, static, strict=True))

    def distance(one: str, other: str) -> float:
        return round(float(np.linalg.norm(vector[one] - vector[other])), 3)

    def odd_one(triplet: Sequence[str]) -> str:
        return min(triplet, key=lambda odd: distance(*(w for w in triplet if w != odd)) + rng.normal(0, 0.5))

    people = ["p1", "p2", "p3", "p4"]
    pairs = list(itertools.combinations(words[::2], 2))[::2]
    ratings = [(*pair, round(9 - distance(*pair) + rng.normal(), 2), who) for pair in pairs for who in people]
    triplets = [list(rng.choice(words, 3, replace=False)) for _ in range(60)]
    trials = [(*triplet, odd_one(triplet), who) for triplet in triplets for who in people]
    signal = np.array(ToyModel("people").encode([Stimulus(text) for text in texts[:60]], [0])[0])[:, :3]
    responses = [
        (text, f"block{row // 6}", who, *(signal[row] + rng.normal(0, 0.3, 3)).round(3))
        for row, text in enumerate(texts[:60])
        for who in people
    ]
    members = [(word, word[:4], round(rng.uniform(1, 7), 2)) for word in words]
    _table("concepts.csv", ["item", "category", "typicality"], members)
    _table("similarity.csv", ["word1", "word2", "rating", "participant"], ratings)
    _table("rdm.csv", ["", *words[::2]], [[a, *(distance(a, b) for b in words[::2])] for a in words[::2]])
    _table("triplets.csv", ["item1", "item2", "item3", "odd", "participant"], trials)
    _table("responses.csv", ["text", "block", "participant", "left", "right", "front"], responses)
    np.savez("responses.npz", texts=texts[:60], responses=(signal + rng.normal(0, 0.3, (60, 3))).astype("f4"))
    _table("corpus.csv", ["text"], zip(texts[:50]))
    _table("large.csv", ["text"], zip(texts))
    _table("pairs.csv", ["text", "perturbed"], [(t, " ".join(t.split()[:0:-1])) for t in texts[:50]])
    _table("groups.csv", ["group", "text", "anchor"], [(i // 9, texts[i], i % 9 == 0) for i in range(108)])

    Path("wordnet").mkdir()
    for part in ("noun", "verb", "adj", "adv"):
        senses = {word.lower(): range(rng.randint(1, 4)) for word in words if rng.rand() < 0.5}
        lines = [f"{word} {part[0]} {len(s)} 0 {' '.join(map(str, s))}\n" for word, s in senses.items()]
        Path("wordnet", f"index.{part}").write_text("".join(lines), encoding="utf-8")
        Path("wordnet", f"{part}.exc").touch()

    Path("toy-0.dist-info").mkdir()
    Path("toy-0.dist-info/METADATA").write_text("Name: toy\nVersion: 0\n", encoding="utf-8")
    Path("toy-0.dist-info/entry_points.txt").write_text("[align_eval]\ntoy = golden_records\n", "utf-8")


def runs(*, real: bool) -> dict[str, Mapping[str, Any] | list[str]]:
    """Each run by the name of its folder: the arguments of `evaluate`, or those of the command line."""
    built_in = [name for name in Registry().tasks if not name.endswith(":") and name not in NEED_THE_NETWORK]
    judged = [f"{shape}:{shape}.csv" for shape in ("concepts", "similarity", "rdm", "triplets", "responses")]
    compared = [f"{shape}:{shape}.csv" for shape in ("corpus", "pairs", "groups")]
    files = [*judged, "responses:responses.npz", *compared]
    toys, panel = ["toy:a", "toy:bb"], ["toy:bb", "toy:ccc"]
    chosen: dict[str, Mapping[str, Any] | list[str]] = {}
    for protocol in ("fair", "paper"):
        options = {"protocol": protocol, "reference": panel}
        chosen[f"built-in-{protocol}"] = {"models": "toy:a", "tasks": built_in, "limit": 40, **options}
        models = [*toys, "toy:gaps", "bow:", "random:"]
        chosen[f"files-{protocol}"] = {"models": models, "tasks": files, "log_samples": True, **options}
        chosen[f"confounds-{protocol}"] = [
            *(
                "confounds",
                "--model",
                "toy:a",
                "--model",
                "toy:bb",
                "--model",
                "bow:",
                "--protocol",
                protocol,
            ),
            *("--tasks", "concepts:concepts.csv,rosch73", "--wordnet", "wordnet"),
        ]
    chosen |= {
        "whole-tasks": {
            "models": ["toy:a", "toy:gaps"],
            "tasks": ["rosch73", "leuven_nl", "wordsim353", "things_matrix", "starter_sentences"],
            "reference": "bow:",
            "log_samples": True,
        },
        "peers": {"models": [*toys, "toy:ccc", "toy:gaps"], "tasks": compared, "reference": "peers"},
        "all-layers": {"models": toys, "tasks": compared[:2], "reference": panel, "layers": "all"},
        "grid": {"models": "toy:a", "tasks": compared[0], "reference": "toy:bb", "layers": "grid"},
        "last-layer": {"models": "toy:a", "tasks": files, "reference": panel, "layers": "last", "limit": 30},
        "no-intervals": {"models": "toy:a", "tasks": files, "reference": panel, "resamples": 0, "seed": 3},
        "failures": {
            "models": ["toy:a", "toy:broken", "toy:flat"],
            "tasks": [*judged[:2], *compared[:2]],
            "reference": ["toy:ccc", "toy:broken"],
        },
        "concept-options": {
            "models": "toy:a",
            "tasks": judged[0],
            "task_args": {"template": "all", "pooling": "all", "kmeans_seeds": 1},
            "metrics": "ami,typicality_rho",
            "layers": [1],
        },
        "concept-metrics": {
            "models": toys,
            "tasks": judged[0],
            "task_args": {"frontier": True, "betas": "1,2"},
            "metrics": "ami,nmi,ari,silhouette,l_objective,effective_rank,gini,hoyer",
        },
        "pair-metrics": {
            "models": "toy:a",
            "tasks": compared,
            "reference": panel,
            "task_args": {"centre": "none"},
            "metrics": "rsa,cf_rsa,procrustes,linear_predictivity,linear_predictivity_ols,cka,mutual_knn",
        },
        "tiles": {"models": "toy:a", "tasks": "corpus:large.csv", "reference": "toy:bb"},
        "command-line": [
            *("--model", "toy:a", "--model", "bow:", "--tasks", "starter", "--reference", "toy:bb"),
            *("--limit", "40", "--resamples", "2", "--log-samples"),
        ],
    }
    if real:
        chosen["real"] = {
            "models": ["hf:sentence-transformers/all-MiniLM-L6-v2", "hf:EleutherAI/pythia-70m"],
            "tasks": ["rosch73", "simlex999", "raw_c", "starter_sentences"],
            "reference": "peers",
            "limit": 48,
            "device": "cpu",
        }
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="A new folder.")
    parser.add_argument("--real", action="store_true", help="Add a run of all-MiniLM-L6-v2 and pythia-70m.")
    parser.add_argument("--only", nargs="+", metavar="RUN", help="Write only these runs.")
    arguments = parser.parse_args()
    folder, chosen = arguments.folder.resolve(), runs(real=arguments.real)
    folder.mkdir(parents=True)
    os.environ["ALIGN_EVAL_DATA_DIR"] = str(Path(os.environ["ALIGN_EVAL_DATA_DIR"]).resolve())
    print(f"Scoring with {Path(align_eval.__file__).parent}")
    # The command line must import this copy of the package, and this file as a plugin.
    homes = [Path(align_eval.__file__).resolve().parent.parent, Path(__file__).resolve().parent]
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["ALIGN_EVAL_CACHE_DIR"] = str(Path(scratch, "cache"))
        os.environ["PYTHONPATH"] = os.pathsep.join(map(str, [*homes, scratch]))
        write_inputs()
        for name in arguments.only or chosen:
            start, run = time.perf_counter(), chosen[name]
            if isinstance(run, list):
                command = [sys.executable, "-m", "align_eval", *run, "--output-path", folder / name]
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            else:
                options = {"resamples": 2, **run, "output_path": folder / name}
                align_eval.evaluate(plugins=[sys.modules[__name__]], **options)
            print(f"{name}: {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
