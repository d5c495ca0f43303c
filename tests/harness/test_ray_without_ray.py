"""What --executor ray decides without a cluster. The tests on real nodes are in tests/ray."""

import sys

import pytest

import align_eval
from align_eval.core import UsageError
from align_eval.harness._encode import EncodeJob
from align_eval.harness._evaluate import make_plan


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
    ("options", "gpus"),
    [
        ({"models": "hf:any"}, 0),
        ({"models": "hf:any", "device": "cuda"}, 1),
        ({"models": "bow:"}, 0),
        ({"models": "bow:", "device": "cuda"}, 1),
        ({"models": "hf:any", "model_args": {"device_map": "auto"}}, 1),
        ({"models": "vllm:any", "model_args": {"tensor_parallel_size": 4}}, 4),
    ],
)
def test_the_gpus_that_encoding_asks_for(options, gpus):
    (model,) = make_plan({"executor": "ray", **options}).models
    assert EncodeJob(model, []).gpus == gpus
