"""The types that the harness shares with tasks, backends and metrics, and the kinds of data that tasks load."""

from importlib import import_module
from typing import TYPE_CHECKING

from align_eval.core._base import AlignEvalError, Array, Layer, Options, Pooling, Undefined, UsageError
from align_eval.core._data import Ceiling, Dataset, Judgements, Part, Readout
from align_eval.core._draws import Draw, Vectors
from align_eval.core._figures import Chart, Figure, Frame
from align_eval.core._metrics import (
    Crew,
    Footprint,
    Invariance,
    Memo,
    Metric,
    Representation,
    Score,
    Traits,
    Workload,
)
from align_eval.core._models import Backend, Identity, Model, Settings, Stimulus, Tokenizing, Tokens
from align_eval.core._protocol import DEFAULT_PROTOCOL, Protocol
from align_eval.core._samples import (
    Concepts,
    Covariates,
    Design,
    Pair,
    Recording,
    Responses,
    Similarities,
    Triplets,
)
from align_eval.core._tasks import Main, Request, Suite, Task

# The kinds of data are built on the types above, so they are imported on first use.
_KINDS = {
    "Condition": "sentences",
    "Measurements": "responses",
    "Norms": "norms",
    "Ratings": "ratings",
    "Sentences": "sentences",
    "Trials": "triplets",
}

if TYPE_CHECKING:
    from align_eval.tasks._kinds.norms import Norms
    from align_eval.tasks._kinds.ratings import Ratings
    from align_eval.tasks._kinds.responses import Measurements
    from align_eval.tasks._kinds.sentences import Condition, Sentences
    from align_eval.tasks._kinds.triplets import Trials
else:

    def __getattr__(name: str) -> type:
        if name not in _KINDS:
            raise AttributeError(f"module 'align_eval.core' has no attribute '{name}'")
        return getattr(import_module(f"align_eval.tasks._kinds.{_KINDS[name]}"), name)


__all__ = [
    "DEFAULT_PROTOCOL",
    "AlignEvalError",
    "Array",
    "Backend",
    "Ceiling",
    "Chart",
    "Concepts",
    "Condition",
    "Covariates",
    "Crew",
    "Dataset",
    "Design",
    "Draw",
    "Figure",
    "Footprint",
    "Frame",
    "Identity",
    "Invariance",
    "Judgements",
    "Layer",
    "Main",
    "Measurements",
    "Memo",
    "Metric",
    "Model",
    "Norms",
    "Options",
    "Pair",
    "Part",
    "Pooling",
    "Protocol",
    "Ratings",
    "Readout",
    "Recording",
    "Representation",
    "Request",
    "Responses",
    "Score",
    "Sentences",
    "Settings",
    "Similarities",
    "Stimulus",
    "Suite",
    "Task",
    "Tokenizing",
    "Tokens",
    "Traits",
    "Trials",
    "Triplets",
    "Undefined",
    "UsageError",
    "Vectors",
    "Workload",
]
