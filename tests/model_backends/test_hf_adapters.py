import peft
import pytest
import tiny
import torch
import transformers
from opening import assert_close, opened, plain_means
from safetensors.torch import load_file, save_file

from align_eval.core import AlignEvalError, Stimulus, UsageError
from align_eval.model_backends._hf import fit

TEXTS = ["The cat saw the bird.", "A dog"]
STIMULI = [Stimulus(text) for text in TEXTS]
CAUSAL = transformers.AutoModelForCausalLM


def adapt(root, kind="llama", auto=CAUSAL, targets=("q_proj", "v_proj"), **config):
    """Save a base model and a LoRA adapter for it, and return peft's own model."""
    base = auto.from_pretrained(tiny.save(root / "base", kind, auto=auto))
    torch.manual_seed(0)
    adapted = peft.get_peft_model(base, peft.LoraConfig(target_modules=targets, **config))
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    adapted.save_pretrained(root / "lora", save_embedding_layers=False)
    return adapted.eval()


def with_adapter(root):
    return opened(f"hf:{root / 'base'}", adapter=str(root / "lora"))


@pytest.mark.parametrize(
    ("kind", "auto", "targets", "config"),
    [
        ("llama", CAUSAL, ["q_proj", "lm_head"], {"task_type": "CAUSAL_LM", "lora_dropout": 0.5}),
        ("llama", CAUSAL, r"model\.layers\.1\..*_proj", {"use_dora": True, "modules_to_save": ["norm"]}),
        ("gpt2", CAUSAL, ["c_attn"], {"fan_in_fan_out": True}),
        ("bert", transformers.AutoModel, ["query"], {"bias": "all"}),
        ("bert", transformers.AutoModelForSequenceClassification, ["query"], {"task_type": "SEQ_CLS"}),
        ("t5", transformers.AutoModelForSeq2SeqLM, ["q", "v"], {"task_type": "SEQ_2_SEQ_LM"}),
    ],
)
def test_an_adapter_gives_pefts_states(tmp_path, kind, auto, targets, config):
    adapted = adapt(tmp_path, kind, auto, targets, **config)
    expected = plain_means(adapted.get_encoder() if kind == "t5" else adapted, tiny.tokenizer(kind), TEXTS)
    model = with_adapter(tmp_path)
    for layer in (2, 3):
        assert_close(model.encode(STIMULI, [layer])[layer], expected[layer])


def test_static_vectors_include_an_adapter_on_the_embeddings(tmp_path):
    merged = adapt(tmp_path, targets=["embed_tokens"]).merge_and_unload()
    expected = merged.get_input_embeddings().weight[tiny.tokenizer().encode(" cat")].detach()
    assert_close(with_adapter(tmp_path).encode([Stimulus(" cat", (1, 4))], ["static"])["static"], expected)


def test_an_adapter_is_a_part_of_the_identity(tmp_path):
    adapt(tmp_path)
    base, adapted = opened(f"hf:{tmp_path / 'base'}").identify(), with_adapter(tmp_path).identify()
    assert base.weights != adapted.weights
    assert base.source != adapted.source
    assert opened(f"hf:{tmp_path / 'lora'}").identify() == adapted
    tiny.edit(tmp_path / "lora" / "adapter_config.json", lora_alpha=99)
    assert with_adapter(tmp_path).identify().variant != adapted.variant


@pytest.mark.parametrize(("old", "new"), [("layers.1.", "blocks.1."), ("base_model.model.", "other.")])
def test_an_adapter_whose_keys_do_not_match_is_an_error(tmp_path, old, new):
    adapt(tmp_path)
    path = tmp_path / "lora" / "adapter_model.safetensors"
    save_file({name.replace(old, new): value for name, value in load_file(path).items()}, path)
    with pytest.raises(AlignEvalError, match=rf"lacks.*layers\.1\.self_attn\.q_proj.*unused.*{new}"):
        with_adapter(tmp_path).encode(STIMULI, [1])


def test_an_adapter_for_a_deeper_model_is_an_error(tmp_path):
    adapt(tmp_path)
    tiny.save(tmp_path / "base", "llama", auto=CAUSAL, num_hidden_layers=2)
    with pytest.raises(AlignEvalError, match=r"unused keys.*layers\.2\."):
        with_adapter(tmp_path).encode(STIMULI, [1])


def test_a_folder_with_both_a_model_and_an_adapter_is_refused(tmp_path):
    adapt(tmp_path)
    with pytest.raises(UsageError, match="both a model and an adapter"):
        opened(f"hf:{tiny.save(tmp_path / 'lora', 'llama', seed=1)}")


def test_prompt_tuning_is_refused(tmp_path):
    tiny.save(tmp_path / "base")
    peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2).save_pretrained(tmp_path / "lora")
    with pytest.raises(UsageError, match="prompt tuning"):
        with_adapter(tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("rows", "config"),
    [
        (402, {"target_modules": ["q_proj"]}),
        (402, {"target_modules": ["q_proj", "embed_tokens"]}),
        (448, {"target_modules": ["q_proj"], "modules_to_save": ["embed_tokens", "lm_head"]}),
        (402, {"target_modules": ["q_proj"], "trainable_token_indices": [400, 401]}),
    ],
)
def test_an_adapter_with_added_tokens_gives_the_trained_models_states(
    tmp_path, monkeypatch, rows, config, streamed
):
    monkeypatch.setattr(fit, "is_better_streamed", lambda *_: streamed)
    base, tokenizer = (
        CAUSAL.from_pretrained(tiny.save(tmp_path / "base", "llama", auto=CAUSAL)),
        tiny.tokenizer("llama"),
    )
    tokenizer.add_tokens(
        [f"<spare {number}>" for number in range(len(tokenizer), 400)] + ["<gene>", "<drug>"]
    )
    torch.manual_seed(0)
    base.resize_token_embeddings(rows, mean_resizing=False)
    trained = peft.get_peft_model(base, peft.LoraConfig(**config)).eval()
    for parameter in trained.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    for part in (trained, tokenizer):
        part.save_pretrained(tmp_path / "lora")
    texts = ["The <gene> saw the<drug>.", "A dog"]
    for model in (with_adapter(tmp_path), opened(f"hf:{tmp_path / 'lora'}", max_memory=0.5)):  # and streamed
        vectors = model.encode([Stimulus(text) for text in texts], [3])[3]
        assert_close(vectors, plain_means(trained, tokenizer, texts)[3])


def test_an_adapter_without_embeddings_keeps_its_bases_tokenizer(tmp_path):
    adapt(tmp_path)
    before, tokenizer = with_adapter(tmp_path).identify(), tiny.tokenizer("llama")
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    tokenizer.save_pretrained(tmp_path / "lora")
    assert with_adapter(tmp_path).identify() == before
