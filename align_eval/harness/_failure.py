"""A job's failure as a value, so that one failure does not stop the rest."""

import logging
from dataclasses import dataclass

from align_eval.core import AlignEvalError

log = logging.getLogger("align_eval")


@dataclass(frozen=True)
class Failure:
    reason: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        reason = str(error) if isinstance(error, AlignEvalError) else f"{type(error).__name__}: {error}"
        log.debug("A job failed:", exc_info=error)
        return cls(reason)
