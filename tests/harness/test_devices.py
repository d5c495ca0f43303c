"""What a run does with a GPU. There is none: torch is told what to find."""

import pytest
import torch
from running import corpus, sentences

import align_eval
from align_eval.core import UsageError
from align_eval.harness._evaluate import make_plan


@pytest.mark.parametrize(
    ("driver", "cause"),
    [
        (
            12040,
            r"supports CUDA 12\.4, and torch \S+ needs 13\.0\. Update the driver, or install .* for CUDA 12",
        ),
        (11080, r"supports CUDA 11\.8, .* Update the driver\.$"),
        (None, "was built without CUDA"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_explained(monkeypatch, caplog, driver, cause):
    def refuse():
        raise RuntimeError(
            f"The NVIDIA driver on your system is too old (found version {driver}). Please update"
        )

    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: bool(driver))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "init", refuse)
    assert make_plan({"models": "bow:"}).options.device == "cpu"
    with pytest.raises(UsageError, match=cause) as refusal:
        align_eval.evaluate("bow:", device="cuda")
    assert str(refusal.value).removeprefix("There is no device cuda. ") in caplog.text


def test_scoring_uploads_nothing_to_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "from_numpy", None)
    task, options = corpus(tmp_path / "texts.csv", sentences(30)), {"metrics": "rsa", "resamples": 0}
    on_cuda, on_cpu = (
        [
            record["value"]
            for record in align_eval.evaluate("bow:1", task, reference="bow:2", device=device, **options)
        ]
        for device in ("cuda", "cpu")
    )
    assert on_cuda == on_cpu and None not in on_cpu
