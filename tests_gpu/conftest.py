"""Run with `pytest tests_gpu`. ALIGN_EVAL_TEST_DEVICE=cpu rehearses them with no GPU, and shows nothing of one."""

import os

import pytest
import torch


@pytest.fixture
def device():
    found = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
    return os.environ.get("ALIGN_EVAL_TEST_DEVICE") or found or pytest.skip("there is no GPU")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", str(tmp_path / "cache"))
