"""What the three checks share. A property raises `AlignEvalError` if broken, `Undefined` if it cannot apply."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

from align_eval.core import AlignEvalError, Undefined, UsageError

_Probe = TypeVar("_Probe")


@dataclass(frozen=True)
class Outcome:
    status: Literal["ok", "failed", "skipped"]
    reason: str = ""


class CheckFailed(AlignEvalError, AssertionError):
    """Names each property that failed, with its cause. `outcomes` holds those of all the properties."""

    def __init__(self, kind: str, outcomes: dict[str, Outcome]) -> None:
        failed = [f"  {name}: {one.reason}" for name, one in outcomes.items() if one.status == "failed"]
        super().__init__("\n".join([f"The {kind} failed its check.", *failed]))
        self.outcomes = outcomes


def require(holds: object, problem: str) -> None:
    if not holds:
        raise AlignEvalError(problem)


def verified(
    kind: str, properties: Mapping[str, Callable[[_Probe], None]], probe: _Probe, works: Callable[[], bool]
) -> dict[str, Outcome]:
    """Each property's outcome. Unless the probe `works`, one failure stands for all the others."""
    outcomes = {}
    for name, verify in properties.items():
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
            if not works():
                break
    if any(outcome.status == "failed" for outcome in outcomes.values()):
        raise CheckFailed(kind, outcomes)
    return outcomes
