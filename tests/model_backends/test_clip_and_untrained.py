import re
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers
from opening import assert_close, opened, plain_states, slot

from align_eval.core import AlignEvalError, Stimulus, UsageError
from align_eval.model_backends._hf import fit

TEXT = "This is a dog. "


def test_clip_reads_sentences_at_the_end_token_and_words_at_their_own(tmp_path, monkeypatch):
    network, tokenizer = tiny.model("clip").text_model, tiny.tokenizer("clip")
    tiny.save(tmp_path, "clip")
    monkeypatch.setattr("transformers.models.clip.modeling_clip.CLIPVisionEmbeddings.__init__", None)
    model = opened(f"clip:{tmp_path}")
    states, _ = plain_states(network, tokenizer, TEXT)
    states[3] = network.final_layer_norm(torch.from_numpy(states[3])).detach().numpy()
    for layer in range(4):
        assert_close(model.encode([Stimulus(TEXT), slot("dog")], [layer])[layer], states[layer][[-1, 4]])


def test_clip_finds_the_end_token_when_another_has_a_higher_id(tmp_path):
    tokenizer = tiny.tokenizer("clip")
    tokenizer.add_tokens(["<new>"])
    tokenizer.save_pretrained(tiny.save(tmp_path, "clip"))
    with torch.no_grad():
        output = tiny.model("clip").text_model(**tokenizer("The <new> cat", return_tensors="pt"))
    vectors = opened(f"clip:{tmp_path}").encode([Stimulus("The <new> cat")], [3])[3]
    assert_close(vectors, output.last_hidden_state[:, -1])
    assert not np.allclose(vectors, output.pooler_output, atol=1e-3)  # which takes the highest id


def test_clips_projection_is_applied_on_request_and_recorded(tmp_path):
    plain = opened(f"clip:{tiny.save(tmp_path, 'clip')}")
    projected = opened(f"clip:{tmp_path}", projection=True)
    network = tiny.model("clip")
    inputs = tiny.tokenizer("clip")(TEXT, return_tensors="pt")
    with torch.no_grad():
        features = network.text_projection(network.text_model(**inputs).last_hidden_state[:, -1])
    vectors = projected.encode([Stimulus(TEXT)], [2, 3])
    assert_close(vectors[3], features)
    assert_close(vectors[2], plain.encode([Stimulus(TEXT)], [2])[2])
    assert [model.identify().about["projection"] for model in (plain, projected)] == [False, True]
    assert plain.identify().variant != projected.identify().variant


@pytest.mark.parametrize("kind", ["bert", "llama", "t5", "clip", "siglip"])
def test_an_untrained_model_follows_its_seed_and_needs_no_weights(tmp_path, kind):
    (tiny.save(tmp_path, kind) / "model.safetensors").unlink()
    one, same, other = (opened(f"untrained:{tmp_path}", seed=seed) for seed in (0, 0, 1))
    before = torch.get_rng_state()
    vectors = [model.encode([Stimulus(TEXT)], [3])[3] for model in (one, same, other)]
    assert torch.equal(torch.get_rng_state(), before)
    assert np.array_equal(vectors[0], vectors[1])
    assert not np.allclose(vectors[0], vectors[2], atol=1e-2)
    assert one.identify() == same.identify()
    assert one.identify().weights != other.identify().weights
    assert one.identify().about["control"] is True
    half = opened(f"untrained:{tmp_path}", dtype="bfloat16").encode([Stimulus(TEXT)], [3])[3]
    assert_close(half, vectors[0], 0.05)
    assert not np.array_equal(half, vectors[0])


def test_an_untrained_model_is_not_the_trained_one(tmp_path):
    trained, fresh = (
        opened(f"{backend}:{tiny.save(tmp_path)}").identify() for backend in ("hf", "untrained")
    )
    assert trained.weights != fresh.weights
    assert trained.source != fresh.source


def assert_read_as_siglip(spec, network, tokenizer, texts, length, tolerance):
    """The first text's second word must be one token."""
    ids = tokenizer([text.lower() for text in texts], padding="max_length", max_length=length)["input_ids"]
    with torch.no_grad():
        output = network.get_text_features(input_ids=torch.tensor(ids), output_hidden_states=True)
    sentences, last = [Stimulus(text) for text in texts], len(output.hidden_states) - 1
    assert_close(
        opened(spec, projection=True).encode(sentences, [last])[last], output.pooler_output, tolerance
    )
    first, second, *_ = texts[0].split()
    word = Stimulus(texts[0], (len(first) + 1, len(first) + 1 + len(second)))
    position = ids[0].index(tokenizer(f" {second.lower()}", add_special_tokens=False)["input_ids"][0])
    vectors = opened(spec).encode([*sentences, word], [2, last])
    for layer, states in {2: output.hidden_states[2], last: output.last_hidden_state}.items():
        assert_close(vectors[layer], [*states[:, length - 1], states[0, position]], tolerance)


def test_siglip_reads_padded_text_in_lower_case(tmp_path):
    spec, texts = f"clip:{tiny.save(tmp_path, 'siglip')}", ["The CAT saw the bird.", "A dog"]
    assert_read_as_siglip(spec, tiny.model("siglip"), tiny.tokenizer("siglip"), texts, tiny.POSITIONS, 1e-5)


@pytest.mark.slow
def test_siglips_real_weights_give_its_own_text_features():
    name = "google/siglip-base-patch16-224"
    network, tokenizer = (
        auto.from_pretrained(name) for auto in (transformers.AutoModel, transformers.AutoTokenizer)
    )
    texts = [
        "The Sparrow sang, and didn't stop.",
        "dog",
        "In 1987 a café sold ice-cream (twice)!",
        "So " * 63,
    ]
    assert_read_as_siglip(
        f"clip:{name}", network, tokenizer, [texts[0].replace("Sparrow", "Bird"), *texts], 64, 1e-4
    )
    with pytest.raises(UsageError, match="65 tokens, and the model takes 64"):
        opened(f"clip:{name}").encode([Stimulus("So " * 64)], [1])


@pytest.mark.parametrize("kind", ["bert", "gpt2", "llama", "t5"])
def test_weights_drawn_on_disk_are_those_drawn_in_memory(tmp_path, monkeypatch, kind):
    spec = f"untrained:{tiny.save(tmp_path, kind)}"
    expected = opened(spec).load().state_dict()
    monkeypatch.setattr(fit, "disk_for_drawing", lambda *_: 10**6)
    found = opened(spec).load()
    assert not any(weight.untyped_storage().resizable() for weight in found.parameters()), "all are mapped"
    assert all(torch.equal(tensor, expected[name]) for name, tensor in found.state_dict().items())


def test_a_disk_too_small_to_draw_on_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "disk_for_drawing", lambda *_: 10**18)
    with pytest.raises(AlignEvalError, match="Make room, or set ALIGN_EVAL_CACHE_DIR"):
        opened(f"untrained:{tiny.save(tmp_path)}").load()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Linux can reset the peak of resident memory")
def test_an_untrained_model_is_not_built_whole_on_a_small_host(tmp_path):
    """Its 126 million parameters take 503 MB in float32, and half of that as they are kept."""
    tiny.config("llama", hidden_size=1024, intermediate_size=4096, num_hidden_layers=10).save_pretrained(
        tmp_path
    )
    tiny.tokenizer("llama").save_pretrained(tmp_path)
    model = opened(f"untrained:{tmp_path}", dtype="bfloat16", max_memory=1.4)
    assert not model.shortage()

    def peak():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    model.load()
    assert peak() - before < 400e6
