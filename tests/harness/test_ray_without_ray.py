"""What --executor ray decides without a cluster. The tests on real nodes are in tests_ray."""

import sys
from types import SimpleNamespace

import pytest

import align_eval
from align_eval.core import Settings, UsageError
from align_eval.harness._encode.job import EncodeJob


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"models": "bow:"}, r"pip install 'align-eval\[ray\]'"),
        ({"models": (object(), object())}, "lives in this process"),
        ({"models": "bow:", "reference": (object(), object())}, "lives in this process"),
        ({"models": "bow:", "device": "cuda:1"}, "with no index"),
    ],
)
def test_refusals(options, why, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(UsageError, match=why):
        align_eval.evaluate(executor="ray", **options)


@pytest.mark.parametrize(
    ("settings", "gpus"),
    [
        (Settings(options={"device_map": ""}), 0),
        (Settings(device="cuda"), 1),
        (Settings(options={"device_map": "auto"}), 1),
        (Settings(options={"tensor_parallel_size": 4}), 4),
    ],
)
def test_the_gpus_that_encoding_asks_for(settings, gpus):
    assert EncodeJob(SimpleNamespace(settings=settings), []).gpus == gpus
