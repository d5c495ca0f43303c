"""`check` passes sound backends, and names what is wrong with faulty ones."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from click.testing import CliRunner
from opening import opened

import align_eval
from align_eval._cli.check import command
from align_eval.core import Identity, UsageError

REAL = [
    "bert-base-uncased",
    "roberta-base",
    "albert-base-v2",
    "ModernBERT-base",
    "xlm-roberta-base",
    "gpt2",
    "pythia-70m",
    "SmolLM2-135M-Instruct",
    "t5-small",
]
TINY = ["qwen2", "llama", "mistral", "gemma", "phi", "olmo", "deberta", "deberta-v2", "electra"]


def statuses(outcomes):
    return {outcome.status for outcome in outcomes.values()}


def failures(model):
    with pytest.raises(AssertionError) as caught:
        align_eval.check(model)
    failed = {name: one.reason for name, one in caught.value.outcomes.items() if one.status == "failed"}
    assert all(f"{name}: {reason}" in str(caught.value) for name, reason in failed.items())
    return failed


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_real_models_pass(name):
    assert statuses(align_eval.check(f"hf:{name}")) == {"ok"}


@pytest.mark.parametrize(
    ("backend", "kind", "options"),
    [
        *(("hf", kind, {}) for kind in TINY),
        ("hf", "llama", {"dtype": "bfloat16"}),
        ("clip", "clip", {}),
        ("clip", "clip", {"model_args": {"projection": "true"}}),
        ("untrained", "bert", {}),
    ],
)
def test_tiny_models_pass(tmp_path, backend, kind, options):
    assert statuses(align_eval.check(f"{backend}:{tiny.save(tmp_path, kind)}", **options)) == {"ok"}


@pytest.mark.parametrize("spec", ["random:", "bow:"])
def test_static_only_models_pass(spec):
    outcomes = align_eval.check(spec)
    assert outcomes["batch invariance"].status == outcomes["span pooling"].status == "ok"
    assert outcomes["padding invariance"].status == "skipped"


def test_a_model_that_lacks_the_texts_is_checked_on_its_own(tmp_path):
    texts = ["oak", "ash", "elm"]
    np.savez(tmp_path / "v.npz", texts=texts, vectors=np.random.default_rng(0).normal(size=(2, 3, 4)))
    with pytest.raises(UsageError, match="--text"):
        align_eval.check(f"npz:{tmp_path}/v.npz")
    outcomes = align_eval.check(f"npz:{tmp_path}/v.npz", texts=texts)
    assert (outcomes["order invariance"].status, outcomes["span pooling"].status) == ("ok", "skipped")


class Padding:
    """A backend as people write one, which pads each batch. It is sound unless it pools the padding."""

    layers = (0, 1, 2, 3)

    def __init__(self, *, pools_padding=False):
        self.network, self.tokenizer = tiny.model(), tiny.tokenizer()
        self.pools_padding = pools_padding

    def identify(self):
        return Identity("padding")

    def encode(self, stimuli, layers):
        inputs = self.tokenizer(
            [each.text for each in stimuli], padding=True, return_offsets_mapping=True, return_tensors="pt"
        )
        offsets = inputs.pop("offset_mapping").tolist()
        with torch.no_grad():
            states = self.network(**inputs, output_hidden_states=True).hidden_states
        pooled = [self.positions(*each) for each in zip(stimuli, offsets, strict=True)]
        return {i: [states[i][row, at].mean(0).numpy() for row, at in enumerate(pooled)] for i in layers}

    def positions(self, stimulus, offsets):
        start, stop = stimulus.span or (0, len(stimulus.text))
        at = [i for i, (a, b) in enumerate(offsets) if stimulus.text[max(a, start) : min(b, stop)].strip()]
        if self.pools_padding and not stimulus.span:
            at = list(range(len(offsets)))
        return {"mean": at, "first": at[:1], "last": at[-1:]}[stimulus.pooling]


def test_a_stream_must_give_what_encode_gives():
    model = Padding()
    model.stream = lambda wanted, folder: iter(
        [0.5, (list(wanted), model.encode(list(wanted), model.layers))]
    )
    assert align_eval.check(model)["order invariance"].status == "ok"
    model.stream = lambda wanted, folder: iter(
        [(list(wanted)[::-1], model.encode(list(wanted), model.layers))]
    )
    assert failures(model)["order invariance"].startswith("`stream` gives other vectors than `encode`.")


def test_a_backend_that_pools_padding_fails_for_that_cause_alone():
    assert statuses(align_eval.check(Padding())) == {"ok", "skipped"}
    failed = failures(Padding(pools_padding=True))
    assert list(failed) == ["padding invariance"]
    assert "padding is pooled" in failed["padding invariance"]


def searched(stimulus):
    start = stimulus.text.index(stimulus.target)
    return replace(stimulus, span=stimulus.span and (start, start + len(stimulus.target)))


def widened(stimulus):
    return replace(stimulus, span=(0, 11)) if stimulus.span == (4, 11) else stimulus


@pytest.mark.parametrize(
    ("misread", "name", "cause"),
    [
        (lambda stimuli: sorted(stimuli, key=lambda each: len(each.text)), "order invariance", "sort"),
        (lambda stimuli: list(dict.fromkeys(stimuli)), "order invariance", "8 vectors for 10 texts"),
        (lambda stimuli: [replace(each, span=None) for each in stimuli], "span pooling", "span is ignored"),
        (lambda stimuli: list(map(searched, stimuli)), "span pooling", "searching"),
        (lambda stimuli: list(map(widened, stimuli)), "span pooling", "other tokens"),
        (lambda stimuli: [replace(s, pooling="mean") for s in stimuli], "first and last pooling", "ignored"),
    ],
)
def test_misread_stimuli_are_caught(misread, name, cause):
    model = Padding()
    model.encode = lambda stimuli, layers, encode=model.encode: encode(misread(stimuli), layers)
    assert cause in failures(model)[name]


@pytest.mark.parametrize(
    ("spoil", "name", "cause"),
    [
        (lambda found: {i: v for i, v in found.items() if i != 3}, "layer count", "Layer 3 is listed"),
        (lambda found: dict.fromkeys(found, found[max(found)]), "layer count", "same vectors"),
        (lambda found: found | {max(found): 2 * found[max(found)]}, "layer count", "final norm"),
        (lambda found: {i: v[:, None] for i, v in found.items()}, "layer count", "shapes"),
        (lambda found: {i: v * np.nan for i, v in found.items()}, "finite values", "NaN"),
        (lambda found: {i: v * (i != 2) for i, v in found.items()}, "finite values", "zeros"),
        (lambda found: {i: v - v.mean(0) / 2 for i, v in found.items()}, "batch invariance", "other texts"),
        (lambda found: 1 / 0, "layer count", "ZeroDivisionError"),
    ],
)
def test_spoiled_vectors_are_caught(spoil, name, cause):
    model = Padding()
    encode = model.encode
    model.encode = lambda *arguments: spoil({i: np.array(rows) for i, rows in encode(*arguments).items()})
    assert cause in failures(model)[name]


def test_dropout_an_unsteady_identity_and_odd_layers_are_caught():
    model, calls = Padding(), itertools.count()
    model.network.train()
    model.identify = lambda: Identity(str(next(calls)))
    assert {"determinism", "identity"} <= failures(model).keys()
    model.layers = (1, 2, 3)
    assert "then 0 up" in failures(model)["layer count"]


def test_tokens_that_disagree_with_the_vectors_are_caught(tmp_path):
    model = opened(f"hf:{tiny.save(tmp_path)}")
    model.tokenize = lambda stimuli, shown=model.tokenize: [replace(t, pooled=[]) for t in shown(stimuli)]
    assert list(failures(model)) == ["tokens"]


def test_the_command_prints_every_outcome_and_exits_1_on_a_failure(tmp_path):
    network = tiny.model()
    passed = CliRunner().invoke(command, [f"hf:{tiny.save(tmp_path)}", "--batch-size", "2"])
    assert (passed.exit_code, passed.stdout.count(" ok")) == (0, 10)
    network.ln_f.bias.data[0] = torch.inf
    network.save_pretrained(tmp_path)
    failed = CliRunner().invoke(command, [f"hf:{tmp_path}"])
    assert failed.exit_code == 1
    assert "Layer 3 has NaN or infinity" in failed.stdout
    with pytest.raises(UsageError, match="Did you mean revision"):
        align_eval.check(f"hf:{tmp_path}", model_args={"revison": "main"})
