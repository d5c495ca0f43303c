"""Whether a backend keeps the contract in `align_eval.core`, judged from its vectors alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from align_eval.core import AlignEvalError, Model, Undefined, UsageError
from align_eval.harness._check.conformance import PROPERTIES, Probe
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.options import RunOptions, require_known
from align_eval.registry import Registry


@dataclass(frozen=True)
class Outcome:
    status: Literal["ok", "failed", "skipped"]
    reason: str = ""


class CheckFailed(AlignEvalError, AssertionError):
    """Names each property that failed, with its cause. `outcomes` holds those of all the properties."""

    def __init__(self, outcomes: dict[str, Outcome]) -> None:
        failed = [f"  {name}: {one.reason}" for name, one in outcomes.items() if one.status == "failed"]
        super().__init__("\n".join(["The backend failed its check.", *failed]))
        self.outcomes = outcomes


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
    run = RunOptions.parse({"models": [model], **options})
    subject = Subject.named(Registry(plugins), run.models[0], run, run.model_args)
    require_known("model option", run.model_args, [subject.backend.options])
    try:
        return _verify(subject.model, texts)
    finally:
        subject.release()


def _verify(model: Model, texts: Sequence[str]) -> dict[str, Outcome]:
    probe, outcomes = Probe(model, texts), {}
    for name, verify in PROPERTIES.items():
        try:
            verify(probe)
            outcomes[name] = Outcome("ok")
        except Undefined as why:
            outcomes[name] = Outcome("skipped", str(why))
        except UsageError:
            raise
        except Exception as error:
            expected = isinstance(error, AlignEvalError)
            outcomes[name] = Outcome("failed", str(error) if expected else f"It raised {error!r}.")
            if not probe.answers:  # every other property would fail for the same reason
                break
    if any(outcome.status == "failed" for outcome in outcomes.values()):
        raise CheckFailed(outcomes)
    return outcomes
