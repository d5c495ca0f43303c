"""A model that a training loop hands over."""

import peft
import pytest
import tiny
import torch
import transformers
from opening import BACKENDS, assert_close, plain_means

import align_eval
from align_eval.core import Settings, Stimulus, UsageError
from align_eval.model_backends._hf.isolation import isolated

TEXTS = ["The cat saw the bird.", "A dog"]
STIMULI = [Stimulus(text) for text in TEXTS]


def wrap(network, tokenizer=None):
    return BACKENDS["hf"].wrap(network, tokenizer or tiny.tokenizer(), Settings())


def causal(**changes):
    return tiny.model(auto=transformers.AutoModelForCausalLM, **changes)


def lora(network):
    config = peft.LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True, init_lora_weights=False)
    return peft.get_peft_model(network, config).eval()


@pytest.mark.parametrize("wrapper", [lambda network: network, torch.nn.DataParallel, torch.compile, lora])
def test_a_live_model_is_read_without_dropout_or_autocast(wrapper):
    network = causal()
    wrapped = wrapper(network)
    expected = plain_means(network, tiny.tokenizer(), TEXTS)
    model = wrap(wrapped.train())
    with torch.autocast("cpu"):
        for layer in (2, 3):
            assert_close(model.encode(STIMULI, [layer])[layer], expected[layer])


def test_a_live_model_is_left_as_it_was():
    def draw(*_):
        torch.rand(1)

    network, tokenizer = causal().bfloat16().train(), tiny.tokenizer()
    network.transformer.h[0].eval()
    network.transformer.h[1].register_forward_hook(lambda *_: None)
    network.transformer.h[2].register_forward_pre_hook(draw)
    tokenizer.backend_tokenizer.enable_truncation(5)

    def state():
        modules = [(m, m.training, [*m._forward_hooks, *m._forward_pre_hooks]) for m in network.modules()]
        weights = [(p.data_ptr(), p.dtype, p.grad) for p in network.parameters()]
        return modules, weights, torch.get_rng_state().tolist(), tokenizer.backend_tokenizer.to_str()

    before = state()
    model = wrap(network, tokenizer)
    assert model.identify().about["dtype"] == "bfloat16"
    model.encode(STIMULI, ["static", 1])
    model.encode(STIMULI, [3])
    model.close()
    assert state() == before
    ids = torch.tensor([[5, 6, 7]])
    output = network(ids, labels=ids, output_hidden_states=True)
    output.loss.backward()
    assert len(output.hidden_states) == tiny.DEPTH + 1


def test_the_hooks_that_collect_hidden_states_are_taken_off_and_can_be_put_on_again():
    network, ids = causal(), torch.tensor([[5, 6, 7]])
    with isolated(network, network.device):
        expected = network(ids, output_hidden_states=True).hidden_states
    assert len(expected) == tiny.DEPTH + 1
    assert not any(module._forward_hooks for module in network.modules())
    torch.testing.assert_close(network(ids, output_hidden_states=True).hidden_states, expected)


def test_vectors_follow_the_weights_as_they_train():
    network, texts = causal(), [f"The cat saw the bird {number}" for number in range(10, 40)]
    model = wrap(network)
    for _ in range(2):
        vectors = model.encode([Stimulus(text) for text in texts], [2])[2]
        assert_close(vectors, plain_means(network, tiny.tokenizer(), texts)[2])
        model.close()
        network.transformer.h[0].mlp.c_fc.weight.data *= 2


def test_a_live_model_scores_as_its_checkpoint_does(tmp_path):
    live = {"model": tiny.model().train(), "tokenizer": tiny.tokenizer(), "name": "live"}
    sentences = tmp_path / "sentences.txt"
    sentences.write_text("\n".join(f"The cat saw {number**3} birds." for number in range(40)))
    results = align_eval.evaluate(
        [live], f"corpus:{sentences}", reference=f"hf:{tiny.save(tmp_path / 'a')}", metrics="rsa", resamples=0
    )
    assert [row["value"] for row in results.records] == [pytest.approx(1, abs=1e-4)]


def test_one_changed_weight_changes_the_identity():
    network = causal()
    before = wrap(network).identify()
    assert wrap(causal()).identify() == before
    network.transformer.h[1].mlp.c_fc.weight.data[3, 4] += 1e-6
    assert wrap(network).identify().weights != before.weights


def test_what_is_no_model_and_tokenizer_is_refused():
    with pytest.raises(UsageError, match="model and then its tokenizer"):
        wrap(tiny.tokenizer(), causal())
    prompted = peft.get_peft_model(
        causal(), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    )
    with pytest.raises(UsageError, match="prompt tuning"):
        wrap(prompted)
