"""A causal model computes a shared opening once, and gives what transformers gives for each text alone."""

import random

import numpy as np
import pytest
import tiny
import torch
from opening import assert_close, opened, plain_states, slot
from running import cli, corpus
from transformers.models.llama.modeling_llama import LlamaMLP

from align_eval.core import Stimulus
from align_eval.harness import _encode
from align_eval.model_backends._hf import batches
from align_eval.model_backends._hf.batches import BatchLimit

WORDS = ["cat", "saw", "the", "bird", "and", "it", "was", "not", "on", "that", "table", "with", "an", "apple"]
WHOLE_OR_STREAMED = pytest.mark.parametrize("max_memory", [None, 0.5], ids=["whole", "block by block"])


@pytest.fixture(autouse=True)
def quick_reading(monkeypatch):
    monkeypatch.setattr("align_eval.model_backends._hf.blocks.free_memory", lambda: None)


@pytest.fixture
def computed(monkeypatch):
    """How many tokens of the stimuli have gone through each of Llama's blocks."""
    counts, forward, batching = [], LlamaMLP.forward, BatchLimit.batches
    sizes = set()

    def noting(self, texts, **options):
        for batch in batching(self, texts, **options):
            sizes.add(batch.tokens)
            yield batch

    def counting(self, states):
        if (tokens := states.shape[:-1].numel()) in sizes:  # and not a probe's
            counts.append(tokens)
        return forward(self, states)

    monkeypatch.setattr(BatchLimit, "batches", noting)
    monkeypatch.setattr(LlamaMLP, "forward", counting)
    return lambda: sum(counts) / tiny.DEPTH


def word_by_word(words):
    texts = [" ".join(["The", *words[:end]]) for end in range(1, len(words) + 1)]
    return [Stimulus(text, (text.rindex(" ") + 1, len(text))) for text in texts]


def branching(count, seed=0):
    draw = random.Random(seed)
    passages = [word_by_word(draw.choices(WORDS[:3], k=draw.randint(1, 20))) for _ in range(count)]
    return [shown for passage in passages for shown in passage[::-3]]


def alone(network, kind, stimuli):
    """Layers x stimuli x width, for stimuli whose word is their last token."""
    runs = [plain_states(network, tiny.tokenizer(kind), shown.text)[0] for shown in stimuli]
    return [[states[layer][-1] for states in runs] for layer in range(tiny.DEPTH + 1)]


def encoded(model, stimuli):
    return list(model.encode(stimuli, range(tiny.DEPTH + 1)).values())


def distinct_openings(texts):
    tokenized = tiny.tokenizer("llama")(texts)["input_ids"]
    return len({tuple(ids[: end + 1]) for ids in tokenized for end in range(len(ids))})


@WHOLE_OR_STREAMED
@pytest.mark.parametrize(
    ("kind", "config", "shares"),
    [
        ("gpt2", {}, True),
        ("mistral", {"sliding_window": 5}, True),
        ("falcon", {"alibi": True}, True),  # Its mask holds numbers.
        ("mamba", {}, False),
    ],
)
def test_each_text_has_the_states_that_it_has_alone(tmp_path, max_memory, kind, config, shares):
    tiny.model(kind, **config).save_pretrained(tmp_path)
    tiny.tokenizer("llama").save_pretrained(tmp_path)
    stimuli, model = branching(14), opened(f"hf:{tmp_path}", max_memory=max_memory)
    found, expected = encoded(model, stimuli), alone(tiny.model(kind, **config), "llama", stimuli)
    layers = slice(-1 if kind == "mamba" else 0, None)  # Its `hidden_states` are numbered otherwise.
    assert_close(found[layers], expected[layers])
    assert max_memory or model._encoder._forward.shares == shares


@WHOLE_OR_STREAMED
def test_a_sentence_read_word_by_word_takes_one_pass(tmp_path, computed, max_memory):
    model = opened(f"hf:{tiny.save(tmp_path, 'llama')}", max_memory=max_memory)
    found = encoded(model, word_by_word(WORDS))
    assert computed() == len(["<s>", "The", *WORDS])
    assert_close(found, alone(tiny.model("llama"), "llama", word_by_word(WORDS)))


def test_so_does_a_long_passage_unless_positions_depend_on_its_length(tmp_path, computed):
    stimuli, size = word_by_word(WORDS * 80)[-3:], {"max_position_embeddings": 2048}
    found = encoded(opened(f"hf:{tiny.save(tmp_path / 'plain', 'llama', **size)}"), stimuli)
    assert computed() == 2 + 80 * len(WORDS)
    assert_close(found, alone(tiny.model("llama", **size), "llama", stimuli))
    factors = {"short_factor": [1.0] * 4, "long_factor": [9.0] * 4, "original_max_position_embeddings": 1121}
    size["rope_parameters"] = {"rope_type": "longrope", "rope_theta": 1e4, "factor": 2.0, **factors}
    found = encoded(opened(f"hf:{tiny.save(tmp_path / 'scaled', 'llama', **size)}"), stimuli)
    assert_close(found, alone(tiny.model("llama", **size), "llama", stimuli))


@WHOLE_OR_STREAMED
def test_a_template_is_computed_once(tmp_path, computed, max_memory):
    stimuli = [slot(f"{one} {other}") for one in WORDS for other in WORDS]
    encoded(opened(f"hf:{tiny.save(tmp_path, 'llama')}", max_memory=max_memory), stimuli)
    assert computed() == len(["<s>", "This", "is", "a"]) + len(WORDS) + len(WORDS) ** 2


def test_a_batch_repeats_only_the_opening_that_it_shares_with_the_one_before():
    opening = tuple(range(900))
    made = list(BatchLimit(1000, np.inf).batches([(*opening, word) for word in range(2100)], as_trees=True))
    assert [batch.tokens for batch in made] == [1000, 1900, 1900]


def test_a_run_shares_across_its_chunks_and_repeats_nothing_for_a_second_task(
    tmp_path, computed, monkeypatch
):
    monkeypatch.setattr(_encode, "_CHUNK", len(WORDS))
    texts = [shown.text for first in WORDS[:4] for shown in word_by_word([first, *WORDS[1:]])]
    random.Random(0).shuffle(texts)
    tasks = ",".join(corpus(tmp_path / name, texts) for name in ("one.csv", "two.csv"))
    model = f"hf:{tiny.save(tmp_path / 'model', 'llama')}"
    result = cli("export", "--model", model, "--tasks", tasks, "--layers", "last", "--output-path", tmp_path)
    assert result.exit_code == 0, result.stderr
    assert computed() == distinct_openings(texts) + 3 * len(["<s>", "The"])


@WHOLE_OR_STREAMED
def test_a_later_block_that_mixes_tokens_outside_attention_ends_the_sharing(
    tmp_path, monkeypatch, max_memory
):
    def mixing(self, states, forward=LlamaMLP.forward):
        is_marked = self.down_proj.weight[0, 0] == 7
        return forward(self, states.cumsum(1) if is_marked else states)

    monkeypatch.setattr(LlamaMLP, "forward", mixing)
    network = tiny.model("llama")
    with torch.no_grad():
        network.layers[1].mlp.down_proj.weight[0, 0] = 7
    network.save_pretrained(tiny.save(tmp_path, "llama"))
    found = encoded(opened(f"hf:{tmp_path}", max_memory=max_memory), branching(5))
    assert_close(found, alone(network, "llama", branching(5)))


def test_a_tree_stays_small_on_any_device():
    texts = [(word, *range(50)) for word in range(400)]
    made = BatchLimit.on(torch.device("cuda"), None).batches(texts, as_trees=True)
    assert 4000 < max(batch.tokens for batch in made) <= batches._LARGEST_TREE
