"""Vectors and scores on a GPU, against the processor's."""

import numpy as np
import pytest
import tiny
import torch
from opening import assert_close, opened, slot
from running import key, sentences

import align_eval
from align_eval.core import Stimulus
from align_eval.harness._evaluate import make_plan

STIMULI = [*map(Stimulus, sentences(40)), slot("dog"), slot("red apple", " {word}")]


def vectors(spec, **settings):
    model = opened(spec, **settings)
    found = model.encode(STIMULI, model.layers)
    return np.array([row for rows in found.values() for row in rows if row is not None])


def test_auto_finds_it(device):
    assert make_plan({"models": "bow:"}).options.device == device


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.05)])
@pytest.mark.parametrize("kind", ["bert", "gpt2", "qwen2", "gemma2", "t5", "mamba"])
def test_every_layer(device, tmp_path, kind, dtype, tolerance):
    spec = f"hf:{tiny.save(tmp_path, kind)}"
    assert_close(vectors(spec, device=device, dtype=dtype), vectors(spec), tolerance)


@pytest.mark.parametrize("kind", ["bert", "qwen2", "t5"])
def test_block_by_block(device, tmp_path, monkeypatch, kind):
    expected = vectors(spec := f"hf:{tiny.save(tmp_path, kind)}")
    monkeypatch.setattr("align_eval.model_backends._hf.fit.is_better_streamed", lambda *_: True)
    assert_close(vectors(spec, device=device), expected, 1e-4)


def test_sentence_transformers(device):
    assert_close(vectors("st:all-MiniLM-L6-v2", device=device), vectors("st:all-MiniLM-L6-v2"), 1e-4)


def test_scores(device, tmp_path, monkeypatch):
    spec, runs = f"hf:{tiny.save(tmp_path / 'model')}", []
    for number, place in enumerate(["cpu", device]):
        monkeypatch.setenv(
            "ALIGN_EVAL_CACHE_DIR", str(tmp_path / str(number))
        )  # the device is not in the key
        options = {"reference": "bow:", "metrics": "typicality_rho,rsa,nw_rsa", "resamples": 2, "limit": 120}
        records = align_eval.evaluate(spec, "starter", device=place, truncate=True, **options).records
        runs.append({key(record): record["value"] for record in records if record["main"]})
    assert len(runs[0]) == 2 and None not in runs[0].values()
    assert runs[1] == pytest.approx(runs[0], abs=2e-3)


def test_a_batch_that_runs_out_of_memory_is_halved(device, tmp_path, caplog):
    if device != "cuda":
        pytest.skip("only CUDA's memory can be capped")
    spec = f"hf:{tiny.save(tmp_path, 'bert', intermediate_size=2**16)}"
    many = [Stimulus(text) for text in sentences(1000)]  # about 4 GB of activations at once
    expected = opened(spec).encode(many[-8:], [3])[3]
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e9 / torch.cuda.get_device_properties(0).total_memory)
    try:
        found = opened(spec, device=device, batch_size=1000).encode(many, [3])[3]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "Out of memory" in caplog.text
    assert_close(found[-8:], expected, 1e-4)
