"""Plain faults that the regression gate must stop, for `python benchmarks/gate.py faults`.

The baseline is all-MiniLM-L6-v2 on the suite `starter`, with e5-small-v2 as the reference for its sentences.
Each candidate is that model with its weights, or the vectors that it gives, changed in one way.
"""

import contextlib
import copy
import os
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from align_eval import compare, evaluate
from align_eval.core import Request, Settings
from align_eval.registry import Registry

MODEL, REFERENCE = "sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"
DISTILBERT = "hf:distilbert/distilbert-base-uncased"
WEIGHT_NOISE = (0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5)
WORDS, SENTENCES = (Registry().find_tasks(name)[0][1] for name in ("starter_concepts", "starter_sentences"))
WORDS, SENTENCES = (
    task.load(Request(options=task.options)).under("fair", None) for task in (WORDS, SENTENCES)
)
TEXTS = np.array([stimulus.target for stimulus in WORDS.stimuli() + SENTENCES.stimuli()])
FIRST = len(WORDS.stimuli())  # the first sentence's row


def scored(model, tasks="starter", **options):
    usual = {"reference": "npz:reference.npz", "metrics": "ami,typicality_rho,nw_rsa"}
    results = evaluate([model], tasks, **usual | options)
    assert not results.failures, results.failures[0]["reason"]
    return results


def states(name):
    """The static vectors and then each hidden state, for every word and sentence."""
    backend, target = Registry().find_backend(f"hf:{name}")
    model = backend.open(target, Settings(options=backend.options))
    static = model.encode(WORDS.static_stimuli() + SENTENCES.stimuli(), ["static"])
    hidden = model.encode(WORDS.stimuli() + SENTENCES.stimuli(), model.layers[1:])
    return np.array([*static.values(), *hidden.values()], np.float32)


def stored(vectors, rows=slice(None)):
    np.savez("model.npz", texts=TEXTS[rows], static=vectors[0, rows], vectors=vectors[1:, rows])
    return "npz:model.npz"


def changed_weights(model, tokenizer):
    """Each candidate's name, whether it must be stopped (None: either), and its run."""

    def altered(change, tokenizer=tokenizer):
        torch.manual_seed(0)
        with torch.no_grad():
            change(other := copy.deepcopy(model))
        return scored((other, tokenizer))

    def add_noise(model, share):
        for weight in model.parameters():
            weight += share * weight.std() * torch.randn_like(weight)

    def zero_block(model, kinds):
        for part in model.encoder.layer[3].modules():
            for weight in part.parameters() if isinstance(part, kinds) else ():
                weight.zero_()

    def drop_last(model):
        del model.encoder.layer[-1]
        model.config.num_hidden_layers -= 1

    def shuffle(model):
        table = model.get_input_embeddings().weight
        table.copy_(table[torch.randperm(len(table))])

    for part in (model, tokenizer):
        part.save_pretrained("copy")
    yield "Another batch size", False, scored((model, tokenizer), batch_size=3)
    yield "A saved and reloaded copy", False, scored("hf:./copy")
    yield "bfloat16", None, scored("hf:./copy", dtype="bfloat16")
    for share in WEIGHT_NOISE:
        yield (
            f"Noise on each weight, {share:.1%} of its tensor's SD",
            None,
            altered(lambda m, s=share: add_noise(m, s)),
        )
    yield "Block 4 of 6 zeroed", True, altered(lambda m: zero_block(m, torch.nn.Module))
    yield "The same, but for its layer norms", None, altered(lambda m: zero_block(m, torch.nn.Linear))
    yield "The final layer dropped", None, altered(drop_last)
    yield "The embedding table shuffled", True, altered(shuffle)
    cased = AutoTokenizer.from_pretrained("google-bert/bert-base-cased")
    yield "The tokenizer of bert-base-cased", True, altered(lambda m: None, cased)


def changed_vectors(x):
    """Each candidate's name, and the baseline and candidate that are compared. All must be stopped."""
    random, words = np.random.default_rng(0), np.arange(len(WORDS.words))
    noise = x.std() * random.normal(size=x.shape)
    old = scored(stored(x))

    def having(where, value):
        other = x.copy()
        other[where] = value
        return stored(other)

    def without(rows):
        return scored(stored(x, np.delete(np.arange(len(TEXTS)), rows)))

    yield "90% of the sentences get one vector", old, scored(having(np.s_[:, FIRST + 30 :], x[:, -1:]))
    yield "One vector 1,000 times too long", old, scored(having(np.s_[:, -1], 1000 * x[:, -1]))
    yield "40% of the words lost", old, without(random.permutation(words)[: len(words) * 2 // 5])
    yield "4 of 12 categories lost", old, without(words[WORDS.labels < 4])
    yield "Every layer but the first constant", old, scored(having(np.s_[2:], 1))
    yield "The last layer is noise", old, scored(having(np.s_[-1], noise[-1]))

    def both(candidate, tasks="starter", **options):
        return scored(stored(x), tasks, **options), scored(having(*candidate), tasks, **options)

    rows = [f'{i // 15},"{text.replace(chr(34), 2 * chr(34))}"' for i, text in enumerate(TEXTS[FIRST:])]
    Path("groups.csv").write_text("\n".join(["group,text", *rows]), encoding="utf-8")
    constant = np.s_[:, FIRST + 60 :], np.repeat(x[:, FIRST + 60 :: 15], 15, axis=1)
    yield "Constant within 16 of 20 groups", *both(constant, "groups:groups.csv", metrics="rsa")
    sentences = np.s_[:, FIRST:], noise[:, FIRST:]
    yield "Random sentence vectors, --metrics ami,rsa", *both(sentences, metrics="ami,rsa")
    yield "Random vectors, --resamples 1", *both((np.s_[:], noise), resamples=1)

    scored(stored(x), "starter_concepts", output_path="old")
    scored(stored(x), "starter_sentences", output_path="elsewhere")
    Path("old/linked").symlink_to(Path("elsewhere").resolve())
    scored(having(*sentences), output_path="new")
    yield "Random sentence vectors, baseline behind a link", "old", "new"


def report(name, must_stop, old, new):
    """Prints a row, and says whether the gate did what it must."""
    comparison = compare(old, new)
    every = [*comparison.changes, *comparison.checks]
    why = [f"{change.domain or 'overall'} {change.verdict}" for change in comparison.overall if change.failed]
    why += [
        f"{change.record['metric']} at {change.record['layer']} {change.verdict}"
        if change.kind == "score"
        else change.kind
        for change in every
        if change.failed
    ]
    judged = [change.adjusted or change for change in every if change.kind == "score"]
    worst = min((each.new - each.old for each in judged if None not in (each.old, each.new)), default=0)
    verdict = "passes" if comparison else "stopped"
    print(f"| {name} | {worst:+z.3f} | {verdict} | {', '.join(dict.fromkeys(why))} |", flush=True)
    return must_stop is None or must_stop != comparison.passed


def noisy_copies(x, trials):
    old, passed, moved = scored(stored(x)), 0, 0
    for seed in range(trials):
        noise = 0.001 * x.std(axis=2, keepdims=True) * np.random.default_rng(seed).normal(size=x.shape)
        comparison = compare(old, scored(stored(x + noise)))
        passed += comparison.passed
        moved = max(moved, *(abs(each.difference or 0) for each in [*comparison.changes, *comparison.checks]))
    print(
        f"\n0.1% noise on the vectors passed {passed} of {trials} times, and moved a score by up to {moved:.4f}."
    )
    return passed >= 0.95 * trials


def main(trials=100):
    """Says whether the gate did all that it must."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["ALIGN_EVAL_CACHE_DIR"] = folder
        np.savez("reference.npz", texts=TEXTS[FIRST:], vectors=states(REFERENCE)[-2, FIRST:])
        model, tokenizer = AutoModel.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)
        old, vectors = scored((model, tokenizer)), states(MODEL)
        print("| Candidate | Worst change | The gate | What failed |\n|---|--:|---|---|")
        right = [
            report(name, must_stop, old, new) for name, must_stop, new in changed_weights(model, tokenizer)
        ]
        tuned = (scored(DISTILBERT + end, "starter_concepts") for end in ("", "-finetuned-sst-2-english"))
        right.append(report("distilbert fine-tuned on SST-2", True, *tuned))
        right += [report(name, True, *runs) for name, *runs in changed_vectors(vectors)]
        right.append(noisy_copies(vectors, trials))
    return all(right)
