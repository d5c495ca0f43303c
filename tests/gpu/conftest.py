"""Run with `pytest tests/gpu`. ALIGN_EVAL_TEST_DEVICE=cpu rehearses them with no GPU, and shows nothing of one."""

import os

import pytest
import torch


@pytest.fixture
def device():
    gpu = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
    return os.environ.get("ALIGN_EVAL_TEST_DEVICE") or gpu or pytest.skip("there is no GPU")
