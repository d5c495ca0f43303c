"""The types that the harness shares with tasks, backends and metrics."""

from align_eval.core._base import AlignEvalError, Array, Layer, Options, Pooling, Undefined, UsageError
from align_eval.core._data import Ceiling, Dataset, Footprint, Judgements, Part, Readout
from align_eval.core._draws import Draw, Vectors
from align_eval.core._judged import Design, Recording, Responses, Similarities, Triplets
from align_eval.core._metrics import Crew, Invariance, Memo, Metric, Representation, Score, Traits
from align_eval.core._models import Backend, Identity, Model, Settings, Stimulus, Tokenizing, Tokens
from align_eval.core._norms import Concepts, Norms
from align_eval.core._protocol import DEFAULT_PROTOCOL, Protocol
from align_eval.core._sentences import Condition, Pair, Sentences
from align_eval.core._tasks import Main, Request, Suite, Task

__all__ = [
    "DEFAULT_PROTOCOL",
    "AlignEvalError",
    "Array",
    "Backend",
    "Ceiling",
    "Concepts",
    "Condition",
    "Crew",
    "Dataset",
    "Design",
    "Draw",
    "Footprint",
    "Identity",
    "Invariance",
    "Judgements",
    "Layer",
    "Main",
    "Memo",
    "Metric",
    "Model",
    "Norms",
    "Options",
    "Pair",
    "Part",
    "Pooling",
    "Protocol",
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
    "Triplets",
    "Undefined",
    "UsageError",
    "Vectors",
]
