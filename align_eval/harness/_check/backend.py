"""Whether a backend keeps the contract in `align_eval.core`, judged from its vectors alone."""

from collections.abc import Sequence
from typing import Any

from align_eval._options import require_known
from align_eval.core import Model, UsageError
from align_eval.harness._check.conformance import PROPERTIES, Probe
from align_eval.harness._check.outcomes import Outcome, verified
from align_eval.harness._plan import hardware
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.options import RunOptions
from align_eval.registry import Registry


def check(
    model: str | Model, *, texts: Sequence[str] = (), plugins: Sequence[object] = (), **options: Any
) -> dict[str, Outcome]:
    """Verify a backend on one of its models, given as a spec or already opened.

    Returns each property's outcome, or raises an `AssertionError` that names each failure and its cause.
    `texts` adds to the built-in ones, for a model that has vectors for some texts only. `plugins` and the
    options (`model_args`, `device`, `dtype`, `batch_size`) are those of `evaluate`, and apply to a spec.
    """
    if not isinstance(model, str):
        if options or plugins:
            raise UsageError("A model that is already opened takes no options.")
        return _verify(model, texts)
    run = hardware.on_device(RunOptions.parse({"models": [model], **options}))
    subject = Subject.named(Registry(plugins), run.models[0], run, run.model_args)
    require_known("model option", run.model_args, subject.backend.options)
    try:
        hardware.require_device(run.device)
        hardware.fit(subject, run.dtype)
        if subject.unfit:
            raise UsageError(subject.unfit)
        return _verify(subject.model, texts)
    finally:
        subject.release()


def _verify(model: Model, texts: Sequence[str]) -> dict[str, Outcome]:
    probe = Probe(model, texts)
    return verified("backend", PROPERTIES, probe, lambda: probe.answers)
