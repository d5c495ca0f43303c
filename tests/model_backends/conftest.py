import sys

import pytest
import torch
from serving import serving

from align_eval import _service


@pytest.fixture(autouse=True)
def _one_thread():
    """On a busy machine, threads that wait for each other make a short pass ten times slower."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    """A new folder for checkpoints' code. The package that transformers imports from it remembers the last one."""
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    sys.modules.pop("transformers_modules", None)


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv(_service.KEY_VARIABLE, raising=False)
    monkeypatch.setattr(_service, "RETRY", _service.RETRY.new(backoff_factor=0))
    with serving() as server:
        yield server
