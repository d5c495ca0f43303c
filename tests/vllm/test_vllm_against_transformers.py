import gc
import weakref
from contextlib import closing

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoTokenizer

import align_eval
from align_eval.core import AlignEvalError, Settings, Stimulus, UsageError
from align_eval.model_backends._hf.backends import HuggingFace
from align_eval.model_backends._vllm.backend import ARCHITECTURES, VLLM

GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
SENTENCES = [
    "The kettle had boiled dry before anyone came back to the kitchen.",
    "Rain.",
    "A naïve café owner paid 12 euros for it 🙂",
    "Nobody on the ferry knew why the lights along the far shore had gone out, one after another.",
    "Rain.",
]
STIMULI = [
    *map(Stimulus, SENTENCES),
    *(Stimulus("This is a pterodactyl. ", (10, 21), pooling) for pooling in ("mean", "first", "last")),
    Stimulus("This is a a. ", (10, 11)),
]


def opened(backend, target, **settings):
    return closing(backend.open(str(target), Settings(options=backend.options, **settings)))


def error(found, expected):
    """The largest distance between two vectors of a text, over the expected one's length."""
    found, expected = np.asarray(found), np.asarray(expected)
    return (np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()


def errors_against_hf(target, **settings):
    with opened(VLLM(), target, **settings) as served, opened(HuggingFace(), target) as plain:
        assert served.layers == plain.layers
        assert served.tokenize(STIMULI) == plain.tokenize(STIMULI)
        # hf: goes first, since for some architectures vLLM alters transformers' classes in its process.
        expected, found = (model.encode(STIMULI, model.layers) for model in (plain, served))
    return {layer: error(found[layer], expected[layer]) for layer in expected}


def tiny(folder, architecture):
    sizes = {
        "hidden_size": 128,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "max_position_embeddings": 64,
    }
    if architecture != "gpt2":
        sizes |= {"intermediate_size": 96}
    if architecture not in ("gpt2", "gpt_neox"):
        sizes |= {"num_key_value_heads": 1, "head_dim": 64}
    if architecture in ("gemma2", "gemma3_text", "mistral"):
        sizes |= {"sliding_window": 6}
    tokens = {"vocab_size": 50257, "pad_token_id": None, "bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **sizes, **tokens))
    with torch.no_grad():  # so that every norm and bias matters
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(GPT2).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return tiny(tmp_path_factory.mktemp("llama"), "llama")


@pytest.mark.parametrize("name", [GPT2, SMOL])
def test_every_layer_of_a_real_model_equals_that_of_transformers(name):
    tokenizer, network = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name, dtype="float32")
    expected = []
    with torch.no_grad():
        for text in SENTENCES:
            ids = tokenizer(text, return_tensors="pt").input_ids
            states = network(ids, output_hidden_states=True).hidden_states
            expected.append([state[0].mean(0) for state in (network.get_input_embeddings()(ids), *states)])
    with opened(VLLM(), name) as served, opened(HuggingFace(), name) as plain:
        assert served.tokenize(STIMULI) == plain.tokenize(STIMULI)
        found, through_hf = (model.encode(STIMULI, model.layers) for model in (served, plain))
    assert list(found) == ["static", *range(network.config.num_hidden_layers + 1)]
    direct = {
        layer: error(found[layer][: len(SENTENCES)], vectors)
        for layer, vectors in zip(found, np.array(expected).swapaxes(0, 1), strict=True)
    }
    spans = {layer: error(found[layer], through_hf[layer]) for layer in found}
    print(f"{name}: {max(direct.values()):.1e} from transformers, {max(spans.values()):.1e} from hf:")
    assert all(value < 1e-3 for value in (*direct.values(), *spans.values())), (direct, spans)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_layer_of_each_accepted_architecture(tmp_path, architecture):
    errors = errors_against_hf(tiny(tmp_path, architecture), batch_size=3)
    print(f"{architecture}: {max(errors.values()):.1e}")
    assert all(value < 1e-3 for value in errors.values()), errors


def test_layers_can_be_asked_for_in_turn_and_an_empty_text_has_no_vector(llama):
    with opened(VLLM(), llama) as model:
        whole = model.encode(STIMULI, model.layers)
        for layers in ([2], ["static"], [3, 0]):
            part = model.encode([Stimulus(""), *reversed(STIMULI)], layers)
            assert list(part) == layers
            for layer in layers:
                assert part[layer][0] is None
                assert error(part[layer][:0:-1], whole[layer]) < 1e-5


def test_a_text_may_fill_the_context_and_a_longer_one_is_refused_or_cut(llama):
    long = [Stimulus(" dog" * 100)]
    with opened(VLLM(), llama) as model, pytest.raises(UsageError, match="takes 64"):
        model.encode(long, [1])
    with opened(VLLM(), llama, truncate=True) as served, opened(HuggingFace(), llama, truncate=True) as plain:
        assert error(served.encode(long, [3])[3], plain.encode(long, [3])[3]) < 1e-3


def test_bfloat16_is_pooled_in_float32(llama):
    assert 1e-4 < max(errors_against_hf(llama, dtype="bfloat16").values()) < 0.1


def test_requests_survive_the_trip_to_an_engine_in_another_process(llama, monkeypatch):
    from vllm.v1.engine import EngineCoreRequest
    from vllm.v1.engine.core_client import InprocClient
    from vllm.v1.serial_utils import MsgpackDecoder, MsgpackEncoder

    add, sent = InprocClient.add_request, []

    def send(client, request):
        sent.append(MsgpackEncoder().encode(request))
        add(client, MsgpackDecoder(EngineCoreRequest).decode(sent[-1]))

    monkeypatch.setattr(InprocClient, "add_request", send)
    assert max(errors_against_hf(llama).values()) < 1e-3
    assert len(sent) == len({stimulus.text for stimulus in STIMULI})


def test_a_run_gives_the_scores_of_hf(llama):
    options = {"tasks": ["starter_concepts"], "metrics": ["typicality_rho"], "resamples": 0}
    served, plain = (align_eval.evaluate([f"{name}:{llama}"], **options) for name in ("vllm", "hf"))
    assert not served.failures
    expected = {(record["layer"], str(record["params"])): record["value"] for record in plain}
    found = {(record["layer"], str(record["params"])): record["value"] for record in served}
    assert None not in found.values() and found == pytest.approx(expected, abs=1e-3)


def test_it_passes_the_conformance_check(llama):
    assert {outcome.status for outcome in align_eval.check(f"vllm:{llama}").values()} == {"ok"}


def test_a_tokenizer_with_more_tokens_than_the_model_is_refused(llama, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(llama)
    tokenizer.add_tokens(["pterodactyl"])
    tokenizer.save_pretrained(tmp_path)
    settings = Settings(options={**VLLM.options, "tokenizer": str(tmp_path)})
    with closing(VLLM().open(str(llama), settings)) as model, pytest.raises(AlignEvalError, match="id 50257"):
        model.encode(STIMULI, [1])


def test_close_frees_the_weights(llama):
    with opened(VLLM(), llama) as model:
        model.encode(STIMULI, [1])
        (weights,) = model._encoder._llm.apply_model(lambda network: weakref.ref(next(network.parameters())))
        assert weights() is not None
    gc.collect()
    assert weights() is None
