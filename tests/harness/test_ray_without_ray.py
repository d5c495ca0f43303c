"""What --executor ray decides without a cluster. The tests on real nodes are in tests/ray."""

import sys
from unittest import mock

import pytest

import align_eval
from align_eval.core import UsageError
from align_eval.harness import _ray
from align_eval.harness._encode import EncodeJob
from align_eval.harness._evaluate import make_plan
from align_eval.harness._plan.models import default_panel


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


@pytest.mark.parametrize(
    ("gpus", "has_cuda", "asked", "device"),
    [(1, True, "auto", "cuda"), (0, True, "auto", "cpu"), (1, False, "auto", "cpu"), (1, True, "cpu", "cpu")],
)
def test_the_device_auto_takes_the_clusters_gpus(monkeypatch, gpus, has_cuda, asked, device):
    """Ray is a stand-in that runs each task here."""
    ray = mock.MagicMock(get=lambda answer: answer)
    ray.remote = lambda **_: lambda function: mock.Mock(options=lambda **_: mock.Mock(remote=function))
    resources = [{"CPU": 4}, {"CPU": 4, "GPU": gpus}]
    ray.nodes = lambda: [{"Alive": True, "NodeID": "", "Resources": each} for each in resources]
    for name in ("ray", "ray.util", "ray.util.scheduling_strategies"):
        monkeypatch.setitem(sys.modules, name, ray)
    monkeypatch.setattr(_ray, "find_spec", lambda name: True)
    monkeypatch.setattr("torch.backends.cuda.is_built", lambda: has_cuda)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    plan = make_plan({"executor": "ray", "models": "hf:any", "reference": "hf:other", "device": asked})
    with _ray.cluster(plan):
        models = [*plan.all_models, *default_panel(plan.registry, plan.options)]
    assert {model.settings.device for model in models} == {device}
    assert {EncodeJob(model, []).gpus for model in models} == {int(device == "cuda")}
