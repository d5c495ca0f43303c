"""No vector depends on the caller's precision settings, on earlier texts, or on kernels from the hub."""

from functools import partial

import numpy as np
import pytest
import tiny
import torch
import transformers
from opening import BACKENDS, assert_close, opened, plain_means
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from align_eval.core import Settings, Stimulus
from align_eval.harness._threads import cores

SHORT, LONG = "The cat saw the bird.", "The cat saw the bird, and it was not on that table. " * 5 + "A dog."
SPARSE = {"block_size": 4, "num_random_blocks": 1}
SWITCHES = (torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.mkldnn.matmul)


def saved(backend, folder, kind, **changes):
    tiny.save(folder, kind, **changes)
    if backend == "st":
        model = SentenceTransformer(
            modules=[modules.Transformer(str(folder)), modules.Pooling(32)], device="cpu"
        )
        model.save(str(folder), create_model_card=False)
    return opened(f"{backend}:{folder}")


def last(model, *texts):
    layer = model.layers[-1]
    return np.array(model.encode([Stimulus(text) for text in texts], [layer])[layer])


def precisions():
    return [switch.fp32_precision for switch in SWITCHES]


@pytest.fixture
def _default_precision_afterwards():
    yield
    torch.set_float32_matmul_precision("highest")
    for switch in (torch.backends, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):
        switch.fp32_precision = "none"


@pytest.mark.usefixtures("_default_precision_afterwards")
@pytest.mark.parametrize("backend", ["hf", "st"])
@pytest.mark.parametrize(
    ("lower", "read", "value"),
    [
        (torch.set_float32_matmul_precision, torch.get_float32_matmul_precision, "medium"),
        (
            lambda value: setattr(torch.backends.cuda.matmul, "allow_tf32", value),
            lambda: torch.backends.cuda.matmul.allow_tf32,
            True,
        ),
        (
            lambda value: setattr(torch.backends, "fp32_precision", value),
            lambda: torch.backends.cuda.matmul.fp32_precision,
            "tf32",
        ),
    ],
    ids=["matmul_precision", "allow_tf32", "fp32_precision"],
)
def test_tf32_is_off_during_a_pass_and_is_left_as_found(tmp_path, backend, lower, read, value):
    model, seen = saved(backend, tmp_path, "bert"), set()
    lower(value)
    before = precisions()
    with torch.nn.modules.module.register_module_forward_hook(
        lambda *_: seen.add((*precisions(), torch.backends.cuda.matmul.allow_tf32))
    ):
        last(model, SHORT)
    assert seen == {("ieee", "ieee", "ieee", False)}
    assert (precisions(), read()) == (before, value)


@pytest.mark.parametrize("order", [(SHORT, LONG), (LONG, SHORT)], ids=["short first", "long first"])
def test_sparse_attention_outlives_a_short_text(tmp_path, order):
    model = saved("hf", tmp_path, "big_bird", **SPARSE)
    for text in order:
        inputs = tiny.tokenizer("big_bird")(text, return_tensors="pt")
        with torch.no_grad():
            states = tiny.model("big_bird", **SPARSE)(**inputs, output_hidden_states=True).hidden_states
        for layer, vectors in model.encode([Stimulus(text)], [1, 3]).items():
            assert_close(vectors, states[layer][:, 1 : inputs["input_ids"].shape[1] - 1].mean(1))


def test_under_st_a_text_gets_the_attention_that_it_would_get_alone(tmp_path):
    model = saved("st", tmp_path, "big_bird", **SPARSE)
    alone = [SentenceTransformer(str(tmp_path), device="cpu").encode(text) for text in (SHORT, LONG)]
    assert_close(last(model, SHORT), alone[:1])
    assert_close(last(model, SHORT, LONG), alone)


@pytest.mark.parametrize("backend", ["hf", "st"])
def test_only_a_sparse_models_cached_vectors_are_set_aside(tmp_path, backend):
    versions = [
        saved(backend, tmp_path / kind, "big_bird", attention_type=kind).identify().cache_version
        for kind in ("block_sparse", "original_full")
    ]
    assert list(map(bool, versions)) == [True, False]


def test_a_network_that_rescales_its_weights_does_so_once():
    expected = plain_means(tiny.model("rwkv", rescale_every=1), tiny.tokenizer(), [SHORT])[3]
    model = BACKENDS["hf"].wrap(tiny.model("rwkv", rescale_every=1), tiny.tokenizer(), Settings())
    for _ in range(2):
        assert_close(last(model, SHORT), expected)


@pytest.mark.parametrize(("backend", "kind"), [("hf", "qwen2"), ("hf", "bert"), ("st", "bert")])
def test_on_cuda_no_kernels_are_chosen(tmp_path, monkeypatch, backend, kind):
    kernels = pytest.importorskip("transformers.integrations.hub_kernels")
    pytest.importorskip("kernels")
    model, asked = saved(backend, tmp_path, kind), []
    monkeypatch.setattr(kernels, "get_device_type", lambda device: "cuda")
    monkeypatch.setattr(kernels, "_kernels_kernelize", lambda model, device, **_: asked.append(device))
    last(model, SHORT)
    assert not asked
    transformers.AutoModel.from_pretrained(tmp_path, use_kernels=True)
    assert asked == ["cuda"]


@pytest.mark.parametrize("backend", ["hf", "st"])
def test_encoding_and_scoring_keep_to_a_containers_quota(tmp_path, monkeypatch, request, backend):
    model, threads = saved(backend, tmp_path, "bert"), set()
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda host: 1)
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(3)
    with torch.nn.modules.module.register_module_forward_hook(
        lambda *_: threads.add(torch.get_num_threads())
    ):
        last(model, SHORT)
    assert threads == {1} and torch.get_num_threads() == 3
    assert cores() == 1
