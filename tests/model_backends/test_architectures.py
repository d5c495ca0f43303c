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

from align_eval.core import AlignEvalError, Stimulus
from align_eval.harness._evaluate import make_plan
from align_eval.model_backends._hf import verified

FAMILIES = "llama qwen3 gemma3 mistral phi3 olmo2 deepseek_v3 mamba2 t5 bert"
ONCE_MISREAD = "mamba falcon_mamba rwkv llama4 mllama paligemma+gemma2 gemma3n deepseek_v4 t5gemma"
TEXT = "The cat saw the bird."


@pytest.mark.slow
@pytest.mark.parametrize("kind", f"{FAMILIES} {ONCE_MISREAD}".split())
def test_a_family_is_read_as_a_plain_pass_reads_it(kind):
    assert sweeping.verdict(kind) in (("right", ""), ("reread", ""))
    assert verified.verdicts()[kind] in ("right", "reread")


def test_the_list_holds_nothing_wrong_and_the_manual_has_its_counts():
    counts = Counter(verified.verdicts().values())
    manual = (Path(__file__).parents[2] / "docs/models.md").read_text("utf-8")
    stated = re.findall(r"(?m)^\| (?:Right|Refused|Not buildable|Wrong) \| (\d+) \|", manual)
    assert list(map(int, stated)) == [
        counts["right"] + counts["reread"],
        counts["refused"],
        counts["unbuilt"],
        0,
    ]
    assert not counts["wrong"]


def test_mambas_layers_are_its_blocks_inputs_and_its_released_vectors_are_not_reused(tmp_path):
    def subject(kind, readout):
        given = {"models": f"hf:{tiny.save(tmp_path / kind, kind)}", "model_args": {"readout": readout}}
        return make_plan(given).open(with_references=False).identify().models[0]

    now, released = subject("mamba", 2), subject("mamba", 1)
    named = plain_means(tiny.model("mamba"), tiny.tokenizer("mamba"), [TEXT])  # these are the blocks' outputs
    vectors = now.model.encode([Stimulus(TEXT)], ["static", 0, 1, 2, 3])
    assert_close([vectors[layer] for layer in range(4)], [vectors["static"], *named[:2], named[3]])
    assert_close(released.model.encode([Stimulus(TEXT)], [0])[0], named[0])
    assert now.fingerprint != released.fingerprint == now.marks["fingerprint"]
    assert subject("gpt2", 2).fingerprint == subject("gpt2", 1).fingerprint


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
    monkeypatch.setattr(verified, "verdicts", dict)
    assert np.array_equal(encoded(), listed)
    block = transformers.models.gpt2.modeling_gpt2.GPT2MLP
    monkeypatch.setattr(
        block, "forward", lambda self, state, forward=block.forward: leak(forward(self, state))
    )
    with pytest.raises(AlignEvalError, match=f"GPT2Model failed the self-check.*{message}"):
        encoded()
