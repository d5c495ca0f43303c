"""What vllm: does before the engine runs. tests/vllm/ has the tests against vLLM itself."""

import os
import sys
from importlib.machinery import ModuleSpec
from unittest.mock import Mock

import pytest
import tiny
from opening import opened, slot
from safetensors.torch import load_file, save_file

from align_eval.core import AlignEvalError, Stimulus, UsageError


def install(version, site, monkeypatch):
    (site / "vllm-0.dist-info").mkdir()
    (site / "vllm-0.dist-info/METADATA").write_text(f"Name: vllm\nVersion: {version}\n")
    monkeypatch.syspath_prepend(site)


@pytest.fixture
def vllm(monkeypatch, tmp_path_factory):
    install("0.32.0+cpu", tmp_path_factory.mktemp("site"), monkeypatch)
    module = Mock(__spec__=ModuleSpec("vllm", None))
    monkeypatch.setitem(sys.modules, "vllm", module)
    monkeypatch.setitem(sys.modules, "vllm.config", module.config)
    monkeypatch.setattr(os, "environ", {**os.environ, "VLLM_NO_USAGE_STATS": "0"})
    return module


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    tiny.save(folder, "llama")
    return folder


def test_without_vllm_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", None)
    with pytest.raises(UsageError, match=r"pip install '\.\[vllm\]'"):
        opened("vllm:gpt2")


def test_a_release_with_other_internals_is_refused(vllm, llama, tmp_path, monkeypatch):
    install("0.33.1", tmp_path, monkeypatch)
    with pytest.raises(UsageError, match=r"vLLM 0\.32 only, and 0\.33\.1 is installed"):
        opened(f"vllm:{llama}")


def test_planning_sees_the_model_of_hf_and_starts_no_engine(vllm, llama):
    served, plain = opened(f"vllm:{llama}"), opened(f"hf:{llama}")
    stimuli = [Stimulus("It is raining."), slot("ice cream")]
    assert served.layers == plain.layers
    assert served.tokenize(stimuli) == plain.tokenize(stimuli)
    assert served.identify() == plain.identify()
    served.close()
    vllm.LLM.assert_not_called()


def test_the_engine_gets_the_options_and_reports_no_usage(vllm, llama):
    def start(*args, **kwargs):
        raise RuntimeError(f"no GPUs; VLLM_NO_USAGE_STATS={os.environ['VLLM_NO_USAGE_STATS']}")

    vllm.LLM.side_effect = start
    model = opened(f"vllm:{llama}", dtype="bfloat16", tensor_parallel_size=4, gpu_memory_utilization=0.5)
    with pytest.raises(AlignEvalError, match=r"vLLM failed on .*: no GPUs; VLLM_NO_USAGE_STATS=1"):
        model.encode([Stimulus("Rain.")], [1])
    expected = {"dtype": "bfloat16", "tensor_parallel_size": 4, "gpu_memory_utilization": 0.5}
    assert expected.items() <= vllm.LLM.call_args.kwargs.items()


def test_a_missing_weight_is_named_before_the_engine_starts(vllm, tmp_path):
    tiny.save(tmp_path, "llama")
    weights = load_file(path := tmp_path / "model.safetensors")
    weights["renamed"] = weights.pop("layers.1.self_attn.k_proj.weight")
    save_file(weights, path, {"format": "pt"})
    with pytest.raises(AlignEvalError, match=r"lacks these weights: layers\.1\.self_attn\.k_proj\.weight\.$"):
        opened(f"vllm:{tmp_path}").encode([Stimulus("Rain.")], [1])
    vllm.LLM.assert_not_called()


def test_an_untested_architecture_is_sent_to_hf(vllm, tmp_path):
    tiny.save(tmp_path, "bert")
    with pytest.raises(UsageError, match=r"'bert' model.* Use hf:"):
        opened(f"vllm:{tmp_path}")


@pytest.mark.parametrize("option", ["tensor_parallel_size", "gpu_memory_utilization"])
def test_an_option_out_of_range_is_refused(vllm, llama, option):
    with pytest.raises(UsageError, match=option):
        opened(f"vllm:{llama}", **{option: 0})
