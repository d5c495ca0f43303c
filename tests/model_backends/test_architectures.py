"""The sweep on the main families, and the self-check for a model that it does not list."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import sweeping
import tiny
import torch
import transformers
from opening import assert_close, opened, plain_means
from running import cli, corpus, sentences

from align_eval._storage import digest
from align_eval.core import AlignEvalError, Stimulus
from align_eval.harness._cache import VectorCache, keys_of, vectors_dir
from align_eval.model_backends._hf import architecture
from align_eval.model_backends._hf.forward import Forward

FAMILIES = "llama qwen3 gemma3 mistral phi3 olmo2 deepseek_v3 mamba2 t5 bert"
ONCE_MISREAD = "mamba falcon_mamba rwkv llama4 mllama paligemma+gemma2 gemma3n deepseek_v4 t5gemma big_bird"
TEXT = "The cat saw the bird."


@pytest.mark.slow
@pytest.mark.parametrize("kind", f"{FAMILIES} {ONCE_MISREAD}".split())
def test_a_family_is_read_as_a_plain_pass_reads_it(kind):
    verdict, *notes = sweeping.verdict(kind)
    assert verdict == architecture.verdicts()[kind] == "right"
    for note in (architecture.STREAMS, architecture.SHARES):
        assert (note in notes) == (kind in architecture.kinds_noted(note))


def test_the_list_holds_nothing_wrong_and_the_manual_has_its_counts():
    counts = Counter(architecture.verdicts().values())
    manual = (Path(__file__).parents[2] / "docs/models.md").read_text("utf-8")
    stated = re.findall(r"(?m)^\| (?:Right|Refused|Not buildable|Wrong) \| (\d+) \|", manual)
    assert list(map(int, stated)) == [
        counts["right"],
        counts["refused"],
        counts["unbuilt"],
        0,
    ]
    assert not counts["wrong"]


def test_mambas_layers_are_its_blocks_inputs(tmp_path):
    named = plain_means(tiny.model("mamba"), tiny.tokenizer("mamba"), [TEXT])  # these are the blocks' outputs
    vectors = opened(f"hf:{tiny.save(tmp_path, 'mamba')}").encode([Stimulus(TEXT)], ["static", 0, 1, 2, 3])
    assert_close([vectors[layer] for layer in range(4)], [vectors["static"], *named[:2], named[3]])


@pytest.mark.parametrize(("kind", "sound"), [("mamba", [{"version": 2}]), ("gpt2", [])])
def test_a_stored_cache_serves_only_the_vectors_that_were_read_rightly(tmp_path, kind, sound):
    spec, texts = f"hf:{tiny.save(tmp_path / 'model', kind)}", sentences(5)
    identity, keys = opened(spec).identify(), keys_of([Stimulus(text) for text in texts])
    for version in ([], [{"version": 2}]):
        folder = vectors_dir() / digest(["hf", identity.weights, identity.variant, *version])[:32]
        VectorCache(folder).store(1, keys, np.full((5, tiny.WIDTH), 7 if version == sound else -7, "f4"))
    task = corpus(tmp_path / "texts.csv", texts)
    cli("export", "--model", spec, "--tasks", task, "--layers", 1, "--output-path", tmp_path)
    with np.load(next(tmp_path.glob("*.npz"))) as arrays:
        assert (arrays["vectors"] == 7).all()


def test_an_unlisted_model_whose_blocks_are_not_found_gives_only_its_first_and_last_layers(
    tmp_path, monkeypatch
):
    spec = f"hf:{tiny.save(tmp_path, 'mamba')}"
    expected = opened(spec).encode([Stimulus(TEXT)], ["static", 3])
    monkeypatch.setattr(architecture, "verdicts", dict)
    monkeypatch.setattr(Forward, "_find_block_calls", lambda self, sample: [])
    found = opened(spec).encode([Stimulus(TEXT)], ["static", 3])
    assert_close([found["static"], found[3]], [expected["static"], expected[3]])
    with pytest.raises(AlignEvalError, match=r"blocks of MambaModel were not found.*--layers static,last"):
        opened(spec).encode([Stimulus(TEXT)], [2])


@pytest.mark.parametrize(
    ("leak", "message"),
    [
        (lambda state: state + state.mean(0), "beside another text"),
        (lambda state: state + torch.tensor(state.shape[1] > 20), "without the end of its text"),
    ],
)
def test_a_model_outside_the_list_must_pass_the_self_check(tmp_path, monkeypatch, leak, message):
    def encoded():
        return opened(f"hf:{tiny.save(tmp_path)}").encode([Stimulus(TEXT)], [3])[3]

    listed = encoded()
    monkeypatch.setattr(architecture, "verdicts", dict)
    assert np.array_equal(encoded(), listed)
    block = transformers.models.gpt2.modeling_gpt2.GPT2MLP
    monkeypatch.setattr(
        block, "forward", lambda self, state, forward=block.forward: leak(forward(self, state))
    )
    with pytest.raises(AlignEvalError, match=f"GPT2Model failed the self-check.*{message}"):
        encoded()
