"""Tokens to vectors, against plain transformers run on one text at a time."""

import random

import numpy as np
import pytest
import tiny
import torch
from opening import assert_close, opened, plain_means, plain_states, slot

from align_eval.core import AlignEvalError, Stimulus, UsageError
from align_eval.model_backends._hf import onednn
from align_eval.model_backends._hf.forward import Forward

TEXTS = ["The cat saw the bird.", "A dog", "The bird saw the cat.", "It was not on that table with an apple."]
SENTENCES = [Stimulus(text) for text in TEXTS]
HIDDEN = list(range(tiny.DEPTH + 1))
ENCODERS = ["albert", "bert", "deberta", "deberta-v2", "electra", "modernbert", "mpnet", "roberta"]
DECODERS = ["gemma", "gemma2", "gpt2", "gpt_neox", "llama", "mistral", "olmo", "opt", "phi", "qwen2"]
PARTS = {"t5": "encoder", "bart": "encoder", "llava": "language_model", "gemma3": "language_model"}


@pytest.fixture
def batches(monkeypatch):
    """For every batch that is run, how many texts it has and the length of its first."""
    shapes, states = [], Forward.states

    def counting(self, batch, layers):
        if hasattr(self, "shares"):  # before that, it is probing the network
            shapes.append((len(batch.texts), len(batch.texts[0])))
        return states(self, batch, layers)

    monkeypatch.setattr(Forward, "states", counting)
    return shapes


@pytest.mark.parametrize("kind", [*ENCODERS, *DECODERS, *PARTS])
def test_every_layer_is_that_of_transformers(tmp_path, kind):
    model = opened(f"hf:{tiny.save(tmp_path, kind)}")
    network, tokenizer = tiny.model(kind), tiny.tokenizer(kind)
    if kind == "gemma2":
        network.set_attn_implementation("eager")  # the only one that caps attention, as the model must
    network = getattr(network, PARTS[kind]) if kind in PARTS else network
    sentences = plain_means(network, tokenizer, TEXTS)
    states, own = plain_states(network, tokenizer, "This is a dog. ")
    assert model.layers == ("static", *HIDDEN)
    for layers in [HIDDEN, HIDDEN[:-1], *([layer] for layer in HIDDEN)]:
        vectors = model.encode([*SENTENCES, slot("dog")], layers)
        assert sorted(vectors) == layers
        for layer in layers:
            assert vectors[layer].dtype == np.float32
            assert_close(vectors[layer], [*sentences[layer], states[layer][own][3]])


@pytest.mark.parametrize("kind", ["gpt2", "llama", "bert", "albert", "t5"])
def test_a_pass_stops_at_the_deepest_layer_needed(tmp_path, kind):
    model = opened(f"hf:{tiny.save(tmp_path, kind)}")
    model.encode(SENTENCES, [0])
    calls = []
    with torch.nn.modules.module.register_module_forward_hook(lambda module, *_: calls.append(module)):
        counts = [len(calls) for layer in HIDDEN if model.encode(SENTENCES[:1], [layer])]
    work = np.diff([0, *counts])
    assert (np.diff(work) > 3).all()


def test_a_missing_layer_names_the_range(tmp_path):
    with pytest.raises(UsageError, match=r"no layer 99.*0 to 3"):
        opened(f"hf:{tiny.save(tmp_path)}").encode(SENTENCES, [99])


@pytest.mark.parametrize("kind", ["gpt2", "albert", "gemma"])
def test_static_is_the_mean_of_embedding_rows_and_runs_nothing(tmp_path, kind, monkeypatch):
    monkeypatch.delattr(Forward, "_run")
    stimuli = [slot("red apple", pooling=pooling) for pooling in ("mean", "first", "last")]
    vectors = opened(f"hf:{tiny.save(tmp_path, kind)}").encode(stimuli, ["static"])["static"]
    ids = tiny.tokenizer().convert_tokens_to_ids(["Ġred", "Ġapple"])
    assert_close(vectors, [tiny.model(kind).get_input_embeddings().weight[ids].mean(0).detach()] * 3)


@pytest.mark.parametrize(("kind", "shape"), [("bert", (1, 9)), ("gpt2", (1, 5))])
def test_readouts_of_one_text_share_a_pass_that_a_causal_model_cuts_short(tmp_path, batches, kind, shape):
    stimuli = [slot("red apple", pooling=pooling) for pooling in ("mean", "first", "last")]
    vectors = opened(f"hf:{tiny.save(tmp_path, kind)}").encode(stimuli, [2])[2]
    states, own = plain_states(tiny.model(kind), tiny.tokenizer(kind), stimuli[0].text)
    red, apple = states[2][own][3:5]
    assert_close(vectors, [(red + apple) / 2, red, apple])
    assert batches == [shape]


def test_a_decoder_made_to_look_both_ways_is_not_cut_short(tmp_path):
    model = opened(f"hf:{tiny.save(tmp_path, 'llama', is_causal=False)}")
    stop, other = model.encode([slot("dog"), slot("dog", "This is a {word} and a cat")], [3])[3]
    states, _ = plain_states(tiny.model("llama", is_causal=False), tiny.tokenizer("llama"), "This is a dog. ")
    assert_close(stop, states[3][4])
    assert not np.allclose(stop, other, atol=1e-3)


def test_an_end_token_in_the_text_is_pooled_though_it_is_also_the_pad_token(tmp_path):
    tiny.save(tmp_path, pad_token_id=2)
    tiny.edit(tmp_path / "tokenizer_config.json", pad_token="</s>")
    texts = ["The cat</s> saw", "The cat saw the bird</s>", "A dog and the cat saw the bird."]
    vectors = opened(f"hf:{tmp_path}").encode([Stimulus(text) for text in texts], [3])[3]
    network, tokenizer = tiny.model(pad_token_id=2), tiny.tokenizer()
    assert_close(vectors, [plain_states(network, tokenizer, text)[0][3].mean(0) for text in texts])


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
@pytest.mark.parametrize("size", [None, 1, 7, 64])
def test_batch_size_order_and_duplicates_change_nothing(tmp_path, batches, kind, size):
    draw = random.Random(0)
    texts = [
        " ".join(["The", *draw.choices(["cat", "dog", "saw"], k=draw.choice([1, 4, 9]))]) for _ in range(34)
    ]
    texts += texts[:6]
    draw.shuffle(texts)
    model = opened(f"hf:{tiny.save(tmp_path, kind)}", batch_size=size)
    vectors = model.encode([Stimulus(text) for text in texts], [2])[2]
    assert_close(vectors, plain_means(tiny.model(kind), tiny.tokenizer(kind), texts)[2])
    starts = {text for text in texts if kind == "gpt2" and any(t.startswith(f"{text} ") for t in texts)}
    assert sum(count for count, _ in batches) == len(set(texts) - starts)
    assert max(count for count, _ in batches) <= (size or 40)


@pytest.mark.parametrize("kind", ["gpt2", "albert", "llama"])
@pytest.mark.parametrize("through_onednn", [True, False])
def test_large_batches_and_small_ones_after_them(tmp_path, monkeypatch, kind, through_onednn):
    """A large batch makes oneDNN repack the weights, which later batches then use."""
    monkeypatch.setattr(onednn, "_has_avx512", lambda: through_onednn)
    texts = [f"The cat saw the bird {number}" for number in range(1, 400, 9)]
    vectors = opened(f"hf:{tiny.save(tmp_path, kind)}").encode([Stimulus(text) for text in texts], [3])[3]
    assert_close(vectors, plain_means(tiny.model(kind), tiny.tokenizer(kind), texts)[3])


@pytest.mark.parametrize(
    "change", [None, lambda inputs, matrix, bias: torch.zeros(2, 5)], ids=["gone", "other"]
)
def test_without_torchs_private_operators_the_public_path_serves(tmp_path, monkeypatch, change):
    assert onednn._works() or not torch.backends.mkldnn.is_available()
    monkeypatch.setattr(onednn, "_has_avx512", lambda: True)
    monkeypatch.setattr(onednn, "_multiply", change)
    monkeypatch.setattr(onednn, "_works", onednn._works.__wrapped__)
    vectors = opened(f"hf:{tiny.save(tmp_path)}").encode(SENTENCES, [3])[3]
    assert_close(vectors, plain_means(tiny.model(), tiny.tokenizer(), TEXTS)[3])


def test_a_text_with_no_tokens_has_no_vector(tmp_path):
    model = opened(f"hf:{tiny.save(tmp_path, 'bert')}")
    empty, full = model.encode([Stimulus(""), SENTENCES[0]], [1])[1]
    assert empty is None
    assert_close(full, model.encode(SENTENCES[:1], [1])[1][0])
    assert model.encode([Stimulus("")], ["static", 1]) == {"static": [None], 1: [None]}


@pytest.mark.parametrize("asked", ["float32", "bfloat16", "float16"])
def test_the_dtype_asked_for_is_the_one_in_use(tmp_path, asked):
    saved = tiny.model().bfloat16()
    saved.save_pretrained(tiny.save(tmp_path))
    model = opened(f"hf:{tmp_path}", dtype=asked)
    vectors = model.encode(SENTENCES, [3])[3]
    error = np.abs(vectors - plain_means(saved.float(), tiny.tokenizer(), TEXTS)[3]).max()
    assert vectors.dtype == np.float32
    assert model.identify().about["dtype"] == asked
    assert error < 1e-5 if asked == "float32" else 1e-5 < error < 0.1


def test_float16_overflow_shows_and_pooling_adds_none(tmp_path):
    network = tiny.model()
    network.wte.weight.data[:, 0] = 6e4  # two of these do not sum in float16
    network.h[1].mlp.c_proj.bias.data[0] = 6e4
    network.save_pretrained(tiny.save(tmp_path))
    vectors = opened(f"hf:{tmp_path}", dtype="float16").encode(SENTENCES, ["static", 0, 2])
    assert np.isfinite(vectors["static"]).all()
    assert np.isfinite(vectors[0]).all()
    assert not np.isfinite(vectors[2]).all()


def test_layers_may_differ_in_width(tmp_path):
    vectors = opened(f"hf:{tiny.save(tmp_path, 'opt', word_embed_proj_dim=8)}").encode(SENTENCES, HIDDEN)
    expected = plain_means(tiny.model("opt", word_embed_proj_dim=8), tiny.tokenizer("opt"), TEXTS)
    assert [vectors[layer].shape[1] for layer in HIDDEN] == [32, 32, 32, 8]
    for layer in HIDDEN:
        assert_close(vectors[layer], expected[layer])


def test_t5_builds_no_decoder(tmp_path, monkeypatch):
    tiny.save(tmp_path, "t5")
    monkeypatch.delattr("transformers.models.t5.modeling_t5.T5LayerCrossAttention")
    assert opened(f"hf:{tmp_path}").encode(SENTENCES, [3])[3].shape == (4, tiny.WIDTH)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA"), RuntimeError("can't allocate memory")])
def test_running_out_of_memory_is_retried_with_smaller_batches(tmp_path, monkeypatch, caplog, error):
    states = Forward.states

    def cramped(self, batch, layers):
        if batch.tokens > 12:
            raise error
        return states(self, batch, layers)

    monkeypatch.setattr(Forward, "states", cramped)
    words = ["cat", "dog", "saw", "bird"]
    texts = [f"The {one} {other}" for one in words for other in words] + ["The cat saw the bird", "The cat"]
    model = opened(f"hf:{tiny.save(tmp_path)}", batch_size=64)
    vectors = model.encode([Stimulus(text) for text in texts], [2])[2]
    assert_close(vectors, plain_means(tiny.model(), tiny.tokenizer(), texts)[2])
    assert caplog.text.count("Out of memory") == 2
    with pytest.raises(AlignEvalError, match="single text of 21 tokens"):
        model.encode([Stimulus("The" + " cat" * 20)], [2])


def test_a_device_map_gives_the_same_vectors(tmp_path):
    vectors = opened(f"hf:{tiny.save(tmp_path)}", device_map="auto").encode(SENTENCES, [2])[2]
    assert_close(vectors, plain_means(tiny.model(), tiny.tokenizer(), TEXTS)[2])
