"""Lets vLLM's official wheel, which has no CPU kernels, run on a processor. Start these tests with .ci/vllm.

vLLM's engine, scheduler, weight loading and model code are the real ones. Attention is plain torch.
"""

import socket
from functools import partial

import pytest
import torch


def pytest_configure():
    # vLLM opens ports and looks for its own address.
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise pytest.UsageError("These tests run only where there is no network. Use .ci/vllm.")


def attend(self, layer, query, key, value, kv_cache, attn_metadata, output, *args, **kwargs):
    """Each text arrives whole and nothing is generated, so no cache of keys and values is needed."""
    if attn_metadata is None:  # a warm-up
        return output
    bounds = attn_metadata.query_start_loc.tolist()
    for text in map(slice, bounds, bounds[1:]):
        q = query[text].float()
        k, v = (x[text].float().repeat_interleave(q.shape[1] // x.shape[1], dim=1) for x in (key, value))
        scores = torch.einsum("qhd,khd->hqk", q, k) * self.scale
        if cap := self.logits_soft_cap:
            scores = cap * torch.tanh(scores / cap)
        behind = torch.arange(len(q))[:, None] - torch.arange(len(q))
        window = self.sliding_window if self.sliding_window > 0 else len(q)
        scores = scores.masked_fill((behind < 0) | (behind >= window), -torch.inf)
        output[text] = torch.einsum("hqk,khd->qhd", scores.softmax(-1), v)
    return output


def nothing(*args, **kwargs):
    return None


@pytest.fixture(scope="session", autouse=True)
def _vllm_on_the_processor(tmp_path_factory):
    import vllm
    from vllm.model_executor.models import registry
    from vllm.platforms.cpu import CpuPlatform
    from vllm.v1.attention.backends import cpu_attn
    from vllm.v1.worker.block_table import BlockTable

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ALIGN_EVAL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(cpu_attn.CPUAttentionBackendImpl, "forward", attend)
        patch.setattr(cpu_attn.ops, "cpu_attn_reshape_and_cache", nothing)
        patch.setattr(cpu_attn.ops, "cpu_attn_get_scheduler_metadata", nothing)
        patch.setattr(BlockTable, "compute_slot_mapping", nothing)
        # It scans every imported module, and trips over numba's. None of its kernels is called here.
        patch.setattr(CpuPlatform, "register_triton_kernel_overrides", nothing)
        # Layers look these up when they are built, even where `custom_ops` keeps them from being called.
        for kernel in ("init_cpu_memory_env", "gelu_new", "gelu_tanh_and_mul", "silu_and_mul"):
            patch.setattr(torch.ops._C, kernel, nothing, raising=False)
        # To keep CUDA uninitialised, vLLM imports itself anew for each architecture, which takes 30 s.
        patch.setattr(registry, "_run_in_subprocess", lambda function: function())
        on_processor = partial(
            vllm.LLM,
            compilation_config={"custom_ops": ["none"]},
            distributed_executor_backend="uni",
            kv_cache_memory_bytes=2**28,
        )
        patch.setattr(vllm, "LLM", on_processor)
        yield
