"""Finding a checkpoint, telling it from others, and refusing a broken one."""

import gc
import shutil
import weakref
from pathlib import Path

import pytest
import tiny
import torch
import transformers
from huggingface_hub import constants, errors
from opening import assert_close, opened, plain_means
from safetensors.torch import load_file, save_file

from align_eval.core import AlignEvalError, Stimulus, UsageError
from align_eval.model_backends._hf import loading
from align_eval.model_backends._hf.hub import repo_id

TEXT = "The cat saw the bird."


def key(spec, **settings):
    identity = opened(spec, **settings).identify()
    return identity.weights, identity.variant


def last(folder, **settings):
    return opened(f"hf:{folder}", **settings).encode([Stimulus(TEXT)], [3])[3]


def expected(kind="gpt2"):
    return plain_means(tiny.model(kind), tiny.tokenizer(kind), [TEXT])[3]


@pytest.mark.parametrize(
    ("name", "repo"),
    [
        ("Qwen2-7B", "Qwen/Qwen2-7B"),
        ("qwen/qwen2-7b", "Qwen/Qwen2-7B"),
        ("llama-3-8b", "meta-llama/Meta-Llama-3-8B"),
        ("phi-1.5", "microsoft/phi-1_5"),
        ("someone/gpt2", "someone/gpt2"),
    ],
)
def test_short_names(name, repo):
    assert repo_id(name) == repo


@pytest.mark.slow
def test_spellings_of_a_hub_model_are_one_model_online_and_offline(monkeypatch):
    identity = opened("hf:GPT2").identify()
    commit = identity.about["revision"]
    assert identity.source == "openai-community/gpt2"
    assert identity.about["parameters"] == 124_439_808
    assert opened(f"hf:openai-community/gpt2@{commit}").identify() == identity
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert opened("hf:gpt2").identify() == opened("hf:gpt2", revision=commit).identify() == identity
    with pytest.raises(UsageError, match=r"not on this machine.*Did you mean gpt2-medium"):
        opened("hf:gpt2-medum")


@pytest.mark.parametrize(
    ("status", "kind", "message"),
    [
        (401, errors.GatedRepoError, r"gated.*hf auth login"),
        (404, errors.RepositoryNotFoundError, "neither a folder nor a public repository"),
    ],
)
def test_the_hubs_refusals_are_explained(monkeypatch, status, kind, message):
    def refuse(*_, **__):
        error = kind.__new__(kind)
        error.response = type("Response", (), {"status_code": status})
        raise error

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(UsageError, match=message):
        opened("hf:Llama-3.2-1B")


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        ("hf:", {}, "Name a model"),
        ("hf:./absent", {}, "no folder"),
        ("hf:{}/..", {}, r"no config\.json"),
        ("hf:{}", {"revision": "v2"}, "no revision"),
        ("hf:gpt2@v1", {"revision": "v2"}, "only one"),
        ("hf:{}", {"dtype": "flaot32"}, "Did you mean float32"),
        ("hf:{}", {"device_map": "atuo"}, "Did you mean auto"),
        ("clip:{}", {}, "not CLIP"),
    ],
)
def test_bad_input_is_a_usage_error(tmp_path, spec, settings, message):
    with pytest.raises(UsageError, match=message):
        opened(spec.format(tiny.save(tmp_path / "model")), **settings)


def test_nothing_is_loaded_before_encode_and_nothing_is_kept_after_close(tmp_path, monkeypatch):
    loaded, pretrained = [], loading.pretrained

    def watched(*arguments):
        loaded.append(weakref.ref(network := pretrained(*arguments)))
        return network

    monkeypatch.setattr(loading, "pretrained", watched)
    model = opened(f"hf:{tiny.save(tmp_path)}")
    model.identify()
    model.tokenize([Stimulus(TEXT)])
    assert not loaded
    gc.disable()
    try:
        model.encode([Stimulus(TEXT)], [1])
        model.encode([Stimulus(TEXT)], [3])
        model.close()
        assert [network() for network in loaded] == [None]
    finally:
        gc.enable()


def test_the_key_follows_what_changes_the_vectors_and_nothing_else(tmp_path):
    spec = f"hf:{tiny.save(tmp_path / 'a')}"
    weights, variant = key(spec)
    copy = Path(shutil.copytree(tmp_path / "a", tmp_path / "b"))
    tiny.edit(copy / "config.json", transformers_version="1", use_cache=False)
    assert key(f"hf:{copy}", batch_size=3, truncate=True, device_map="auto") == (weights, variant)

    tiny.edit(copy / "config.json", layer_norm_epsilon=0.5)
    tiny.tokenizer("llama").save_pretrained(tmp_path / "words")
    others = [key(f"hf:{copy}"), key(spec, dtype="bfloat16"), key(spec, tokenizer=str(tmp_path / "words"))]
    assert all(other[0] == weights and other[1] != variant for other in others)
    assert key(f"hf:{tiny.save(tmp_path / 'a', seed=1)}")[0] != weights


def test_shards_are_all_loaded_and_all_digested(tmp_path):
    tiny.model().save_pretrained(tmp_path, max_shard_size="40KB")
    tiny.tokenizer().save_pretrained(tmp_path)
    assert_close(last(tmp_path), expected())
    before, shard = key(f"hf:{tmp_path}"), max(tmp_path.glob("*.safetensors"))
    save_file({name: tensor + 1 for name, tensor in load_file(shard).items()}, shard)
    assert key(f"hf:{tmp_path}") != before
    shard.unlink()
    with pytest.raises(AlignEvalError, match=f"has no {shard.name}"):
        key(f"hf:{tmp_path}")


def test_a_torch_file_is_read_only_if_it_holds_nothing_but_tensors(tmp_path):
    (tiny.save(tmp_path) / "model.safetensors").unlink()
    torch.save(tiny.model().state_dict(), tmp_path / "pytorch_model.bin")
    assert_close(last(tmp_path), expected())
    torch.save(tiny.model(), tmp_path / "pytorch_model.bin")
    with pytest.raises(AlignEvalError, match=r"(?i)weights.only"):
        last(tmp_path)


def test_damaged_files_are_named(tmp_path):
    weights = tiny.save(tmp_path) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(AlignEvalError, match=r"model\.safetensors are damaged"):
        key(f"hf:{tmp_path}")
    with pytest.raises(AlignEvalError, match="Could not load"):
        last(tmp_path)
    (tmp_path / "config.json").write_text("{")
    with pytest.raises(UsageError, match="Could not read the config"):
        opened(f"hf:{tmp_path}")


def test_renamed_keys_are_listed(tmp_path):
    path = tiny.save(tmp_path, "bert") / "model.safetensors"
    save_file({name.replace("layer.1.", "block.1."): value for name, value in load_file(path).items()}, path)
    with pytest.raises(AlignEvalError, match=r"lacks.*layer\.1\.output\.dense\.weight.*unused.*block\.1\."):
        last(tmp_path)


def test_weights_of_another_shape_are_listed(tmp_path):
    tiny.edit(tiny.save(tmp_path, "bert") / "config.json", intermediate_size=40)
    with pytest.raises(AlignEvalError, match=r"another shape.*intermediate\.dense"):
        last(tmp_path)


@pytest.mark.parametrize("auto", [transformers.AutoModel, transformers.AutoModelForCausalLM])
def test_scales_that_no_loader_claims_are_an_error(tmp_path, auto):
    path = tiny.save(tmp_path, "llama", auto=auto) / "model.safetensors"
    tensors, plain = load_file(path), opened(f"hf:{tmp_path}").identify().cache_version
    name = next(name for name in tensors if name.endswith("layers.1.mlp.up_proj.weight"))
    quantised = {name: (tensors[name] * 4).to(torch.float8_e4m3fn), f"{name}_scale": torch.tensor(0.25)}
    save_file(tensors | quantised, path)
    with pytest.raises(AlignEvalError, match=r"nothing would use: \S*layers\.1\.mlp\.up_proj\.weight_scale"):
        last(tmp_path)
    assert opened(f"hf:{tmp_path}").identify().cache_version != plain, (
        "vectors without the scales may be cached"
    )


def test_a_block_that_the_config_leaves_out_is_an_error_and_an_old_mask_is_not(tmp_path):
    path = tiny.save(tmp_path) / "model.safetensors"
    save_file(load_file(path) | {"h.0.attn.masked_bias": torch.tensor(-1e4)}, path)
    assert_close(last(tmp_path), expected())
    tiny.edit(tmp_path / "config.json", n_layer=2)
    with pytest.raises(AlignEvalError, match=r"nothing would use: h\.2\."):
        opened(f"hf:{tmp_path}").encode([Stimulus(TEXT)], [1])


@pytest.mark.parametrize("kind", ["mixtral", "granitemoe"])
def test_only_the_experts_that_a_token_visits_count_as_work(tmp_path, kind):
    def flops(visited):
        folder = tiny.save(
            tmp_path, kind, num_key_value_heads=2, num_experts_per_tok=visited, num_local_experts=32
        )
        return opened(f"hf:{folder}").identify().about["flops_per_token"]

    expert, attention, router, norms = 3 * 32 * 48, 2 * 32 * (32 + 16), 32 * 32, 7 * 32
    assert flops(2) == 2 * (tiny.DEPTH * (2 * expert + attention + router) + norms)


def test_a_missing_pooler_and_an_unused_head_are_fine(tmp_path):
    tiny.save(tmp_path, "bert", auto=transformers.AutoModelForMaskedLM)
    network = tiny.model("bert", auto=transformers.AutoModelForMaskedLM).bert
    assert_close(last(tmp_path), plain_means(network, tiny.tokenizer("bert"), [TEXT])[3])


@pytest.mark.parametrize("kind", ["gpt2", "bert"])
def test_a_folder_without_a_tokenizer_needs_one_named(tmp_path, kind):
    tiny.model(kind).save_pretrained(tmp_path / "model")
    tiny.tokenizer(kind).save_pretrained(tmp_path / "words")
    with pytest.raises(UsageError, match="tokenizer="):
        opened(f"hf:{tmp_path / 'model'}")
    assert_close(last(tmp_path / "model", tokenizer=str(tmp_path / "words")), expected(kind))
    with pytest.raises(AlignEvalError, match="only 400 embeddings"):
        last(tmp_path / "model", tokenizer="gpt2")


def test_a_checkpoints_own_code_runs_only_when_trusted(tmp_path, own_code):
    folder = tiny.save(tmp_path / "model")
    code = folder / "own.py"
    code.write_text(
        "from transformers import GPT2Config, GPT2Model\n"
        "class Config(GPT2Config):\n    model_type = 'own'\n"
        "class Model(GPT2Model):\n    config_class = Config\n"
    )
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    tiny.edit(folder / "config.json", model_type="own", auto_map=classes)
    with pytest.raises(UsageError, match="trust_remote_code=true"):
        opened(f"hf:{folder}")
    assert_close(last(folder, trust_remote_code=True), expected())
    before = key(f"hf:{folder}", trust_remote_code=True)
    code.write_text(code.read_text() + "EDITED = True\n")
    assert key(f"hf:{folder}", trust_remote_code=True) != before
