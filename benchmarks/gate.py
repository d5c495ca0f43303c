"""How often the regression gate passes an unchanged model, and fails a worse one.

    python benchmarks/gate.py --trials 100 --items 200

Each trial draws a new model, saves it for npz:, and scores it on a concept, a pairs and a corpus task.
That makes four main scores. `compare` then judges two more files at the default margin: the model with 0.1%
noise on all its vectors, and with as much noise on its sentences as takes 0.08 off its RSA.

The categories overlap, so that k-means has many local optima and the slightest noise can move AMI.
"""

import argparse
import contextlib
import os
import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import brentq

import align_eval
from align_eval.metrics import rsa

WIDTH, CATEGORIES = 64, 10
TASKS = ["concepts:words.csv", "pairs:pairs.csv", "corpus:pairs.csv"]
NOISE, FALL = 0.001, 0.08


def scored(name, texts, vectors):
    np.savez(f"{name}.npz", texts=texts, vectors=vectors.astype(np.float32))
    metrics = "ami,typicality_rho,rsa,nw_rsa"
    align_eval.evaluate(
        f"npz:{name}.npz", TASKS, reference="npz:reference.npz", metrics=metrics, output_path=name
    )
    return name


def trial(seed, items):
    """The comparisons of a model with its noisy self and with its worse self. Works in the current folder."""
    random = np.random.default_rng(seed)
    labels, spread = np.arange(items) % CATEGORIES, random.uniform(1.5, 3.5, items)
    centres = random.normal(size=(CATEGORIES, WIDTH))
    words = centres[labels] + spread[:, None] * random.normal(size=(items, WIDTH))
    ratings = random.normal(-spread)
    rows = [f"word {i},kind {labels[i]},{ratings[i]}" for i in range(items)]
    Path("words.csv").write_text("\n".join(["item,category,typicality", *rows]))
    Path("pairs.csv").write_text(
        "\n".join(["text,perturbed", *(f"text {i},other {i}" for i in range(items))])
    )

    # Both models see the same meanings, a few directions of which dominate, each through its own noise.
    meanings = random.normal(size=(2 * items, WIDTH)) / np.sqrt(np.arange(1, WIDTH + 1))
    reference, sentences = meanings + 0.2 * random.normal(size=(2, 2 * items, WIDTH))
    counts = {"text": items, "other": items, "word": items, "kind": CATEGORIES}
    texts = [f"{kind} {i}" for kind, count in counts.items() for i in range(count)]
    np.savez("reference.npz", texts=texts[: 2 * items], vectors=reference)
    model = np.concatenate([sentences, words, centres])

    noisy = model + NOISE * model.std(axis=1, keepdims=True) * random.normal(size=model.shape)
    harm = np.zeros_like(model)
    harm[: 2 * items] = random.normal(size=sentences.shape)

    def score(amount):
        return rsa(reference[:items], (model + amount * harm)[:items])

    target = score(0) - FALL
    worse = model + brentq(lambda amount: score(amount) - target, 0, 2, xtol=1e-5) * harm
    old = scored("old", texts, model)
    return [
        align_eval.compare(old, scored(name, texts, new))
        for name, new in (("noisy", noisy), ("worse", worse))
    ]


def change_of(comparison, metric):
    return next(change for change in comparison.changes if change.record["metric"] == metric)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--items", type=int, default=200, help="words, and sentences")
    options = parser.parse_args()
    trials = []
    for seed in range(options.trials):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            os.environ["ALIGN_EVAL_CACHE_DIR"] = folder
            trials.append(trial(seed, options.items))
    noisy, worse = zip(*trials, strict=True)
    ami, fall = [change_of(each, "ami") for each in noisy], [change_of(each, "rsa") for each in worse]
    passed, caught = sum(map(bool, noisy)), sum(change.verdict == "worse" for change in fall)
    by_margin = sum(all(change.difference >= -each.margin for change in each.changes) for each in noisy)
    moved = max(abs(change.difference) for change in ami)
    level, drop, high = np.mean([(c.old, c.difference, c.interval[1]) for c in fall], axis=0)
    print(f"{options.trials} trials of {options.items} words and {options.items} sentences")
    print(f"0.1% noise: passed {passed}; the margin alone would have passed {by_margin}")
    print(f"  AMI was {np.mean([change.old for change in ami]):.2f}, and moved by up to {moved:.3f}")
    print(f"RSA lowered: failed {sum(not each for each in worse)}; on the RSA row itself {caught}")
    print(f"  RSA was {level:.2f}, and moved by {drop:.4f} +- {high - drop:.4f}")
    if passed < 0.95 * options.trials or caught < 0.9 * options.trials:
        raise SystemExit("The targets are 95 passes and 90 failures in 100.")


if __name__ == "__main__":
    main()
