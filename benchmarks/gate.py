"""What the regression gate stops and what it lets through, on real models.

    python benchmarks/gate.py releases   quantised, pruned and fine-tuned models, beside an independent measure
    python benchmarks/gate.py tasks      how clearly each task shows damage, and its cost: the choice of `quick`
    python benchmarks/gate.py noise      how often a model that is no worse is stopped
    python benchmarks/gate.py faults     broken weights, vectors and files

It exits with 1 if the gate misjudges one that the manual does not name.
The candidates are kept in the folder `--work`, and made only once.
"""

import argparse
import itertools
import logging
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from gate_candidates import CHANGES, KINDS, Decoder, Embedder, candidate

from align_eval import compare, evaluate
from align_eval.core import Request, Settings
from align_eval.registry import Registry

TASKS = (
    *("stsb", "sts3k", "raw_c", "simlex999", "men", "simverb3500", "things_triplets"),
    *("rosch75", "things_categories", "binder_features", "dtfit", "tuckute_fmri"),
)
LEAST_DAMAGED = {Embedder: ("pruned-50", "fine-tune"), Decoder: ("4-bit", "lora", "pruned-30")}
"""Of each model, the damaged candidates that its independent measure puts nearest to the baseline."""
MISSED = {(Decoder, "lora")}
"""The damaged candidates that no task shows. docs/regression-tests.md names them."""


def scored(model, tasks, **options):
    results = evaluate([model], tasks, **options)
    assert not results.failures, results.failures[0]["reason"]
    return results


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def releases(work):
    right = True
    for kind in KINDS:
        baseline, *others = (candidate(kind, name, work) for name in CHANGES)
        old = scored(baseline.spec, "quick")
        print(f"\n{kind.name}: {kind.measure} {baseline.quality:.4g}")
        row("Candidate", kind.measure, "So it is", "Overall", "Last layer", "Caught above", "The gate")
        for each in others:
            comparison = compare(old, scored(each.spec, "quick"))
            overall = [change for change in comparison.overall if not change.domain]
            damaged = kind.is_damaged(baseline.quality, each.quality)
            right &= damaged is None or damaged != comparison.passed or (kind, each.name) in MISSED
            failed = [
                change.score.task for change in (*comparison.changes, *comparison.checks) if change.failed
            ]
            failed = ["overall" for change in overall if change.failed] + failed
            row(
                each.name,
                f"{each.quality:.5g}",
                {True: "damaged", False: "harmless", None: "in between"}[damaged],
                *(f"{change.difference:+z.3f}" for change in (overall[0], overall[-1])),
                f"{overall[-1].detectable:.3f}",
                "passes" if comparison else f"stops it: {', '.join(dict.fromkeys(failed))}",
            )
    return right


def tasks(work):
    """A task's signal is its clearest fall, at the best or the last layer, over that fall's margin of error."""
    comparisons = {}
    for kind, names in LEAST_DAMAGED.items():
        old = scored(candidate(kind, "baseline", work).spec, TASKS)
        for name in names:
            comparisons[f"{kind.name} {name}"] = old, scored(candidate(kind, name, work).spec, TASKS)
    model = Embedder().model
    row("Task", *comparisons, "Seconds")
    for task in TASKS:
        signals = (signal(compare(old, new, tasks=task)) for old, new in comparisons.values())
        row(task, *(f"{each:+.1f}" for each in signals), f"{seconds(model, task):.1f}")
    return True


def signal(comparison):
    changes = [change for change in (*comparison.changes, *comparison.checks) if change.interval]
    return max(-change.difference / (np.ptp(change.interval) / 2) for change in changes if change.difference)


def seconds(model, task):
    """The processor time of a run without intervals. The vectors of a model in memory are never cached."""
    start = time.process_time()
    scored(model, task, resamples=0)
    return time.process_time() - start


def noise(work, trials=15):
    """Slight noise against the model itself, and heavy noise against another draw of the same."""
    right = True
    row(
        "Model",
        "Noise on the vectors",
        "Against",
        "Stopped",
        "With no margin",
        "Overall score's greatest change",
    )
    for kind in KINDS:
        texts, vectors = states(candidate(kind, "baseline", work).spec)
        with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, ALIGN_EVAL_CACHE_DIR=cache):
            clean = noisy(texts, vectors, 0, 0, cache)
            slight, heavy = (
                [noisy(texts, vectors, share, seed, cache) for seed in range(trials)] for share in (0.01, 0.5)
            )
        for share, against, pairs in (
            ("1%", "The model", [(clean, each) for each in slight]),
            ("50%", "Another draw", list(itertools.permutations(heavy, 2))),
        ):
            usual, strict = ([compare(*pair, margin=margin) for pair in pairs] for margin in (None, 0))
            stopped = [sum(not each for each in comparisons) for comparisons in (usual, strict)]
            moved = max(abs(each.overall[0].difference) for each in usual)
            row(kind.name, share, against, *(f"{count} of {len(pairs)}" for count in stopped), f"{moved:.4f}")
            right &= stopped[0] <= 0.05 * len(pairs)
    return right


def states(spec):
    """The texts of `quick`, and their vectors at a middle layer and the last, or at the only one."""
    registry = Registry()
    loaded = (task.load(Request(options=task.options)) for _, task, _ in registry.find_tasks("quick"))
    stimuli = {each.target: each for data in loaded for each in data.under("fair", None).stimuli()}
    backend, target = registry.find_backend(spec)
    model = backend.open(target, Settings(options=backend.options))
    layers = list(dict.fromkeys([model.layers[len(model.layers) // 2], model.layers[-1]]))
    return list(stimuli), np.array(list(model.encode(list(stimuli.values()), layers).values()), np.float32)


def noisy(texts, vectors, share, seed, folder):
    """The noise on a dimension is a share of its standard deviation over the texts."""
    draw = np.random.default_rng(seed).standard_normal(vectors.shape, np.float32)
    np.savez(
        path := Path(folder, "model.npz"),
        texts=texts,
        vectors=vectors + share * vectors.std(1, keepdims=True) * draw,
    )
    return scored(f"npz:{path}", "quick")


def faults(work):
    import gate_faults

    return gate_faults.main()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (releases, tasks, noise, faults)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts, nargs="?", default="releases")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "align-eval-candidates"))
    arguments = parser.parse_args()
    logging.getLogger("align_eval").setLevel(logging.ERROR)
    if not parts[arguments.part](arguments.work.resolve()):
        raise SystemExit("The gate stopped a harmless change, or passed one that it must stop.")
