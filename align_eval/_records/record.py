"""The one type of a result record, and the one check that a value is of it."""

import json
import math
from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict, cast

from align_eval._records.migration import upgraded
from align_eval.core import UsageError

SCHEMA = 1
KEY_FIELDS = ("protocol", "task", "model", "reference", "metric", "params", "condition", "layer")


class SuiteEntry(TypedDict):
    """A whole suite, so that the board can tell from any one record what a model lacks."""

    name: str
    version: int
    description: str
    protocol: str | None
    domains: dict[str, dict[str, int]]
    """Each domain's tasks, with their versions."""
    weights: dict[str, float]


class Provenance(TypedDict, total=False):
    data_hash: str | None
    task_spec: str
    task_version: int
    task_group: str | None
    task_options: dict[str, Any]
    settings: dict[str, Any]
    """The options in force, set or not, under whose other values the scores mean something else."""
    superseded: str
    """Set as an old record is read, if its metric has since been redefined: how it was computed then."""
    main_scores: int
    """How many the task has."""
    suites: list[SuiteEntry]
    """On main scores: the suites that hold the task."""
    task_description: str
    metric_description: str
    """For legends: both on main scores, and the metric's on those beside them too."""
    citation: str
    licence: str
    authorship: str
    model: dict[str, Any]
    reference: str
    reference_contents: str
    panel: str
    seed: int
    resamples: int
    limit: int | None
    versions: dict[str, str]
    command: str | None


class Health(TypedDict):
    """The state of one layer's vectors for a task's distinct stimuli."""

    stimuli: int
    vectors: int
    distinct: int
    constant: bool
    width: int
    norms: list[float]
    """The least, the median and the greatest."""
    effective_rank: float


class Record(TypedDict):
    schema: int
    protocol: str
    task: str
    model: str
    reference: str
    against: Literal["data", "model"]
    """Whether the reference is the task's own data, such as people's ratings, or another model."""
    metric: str
    params: dict[str, Any]
    condition: str | None
    layer: int | str
    reference_layer: NotRequired[int | str | None]
    depth: NotRequired[float | None]
    value: float | None
    ci_low: float | None
    ci_high: float | None
    chance: float | None
    better: Literal["higher", "lower"] | None
    perfect: float
    """The best value there is. (value - chance) / (perfect - chance) is the score adjusted for chance."""
    n: int
    main: bool
    stands_for: NotRequired[Literal["static", "peak", "penultimate"]]
    """On a main score, flagged or not: the layer that the task asks for, whichever layer served."""
    beside: NotRequired[str]
    """The title under which tables show this score beside the main one."""
    status: Literal["ok", "not_applicable", "error"]
    reason: NotRequired[str]
    details: dict[str, Any]
    health: NotRequired[Health]
    provenance: Provenance
    samples: NotRequired[list[dict[str, Any]]]
    """Per-item results. In files they stand apart."""


_NUMBER = int | float | None
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("protocol", "task", "model", "reference", "metric", "status"), str),
    **dict.fromkeys(("value", "ci_low", "ci_high", "chance"), _NUMBER),
    **dict.fromkeys(("params", "details", "provenance"), dict),
    **{"condition": str | None, "layer": int | str, "n": int, "main": bool},
}
_HARNESS_DETAILS = frozenset(
    (
        *("coverage", "covered", "lacking", "truncated", "degenerate"),
        *("halves", "flag", "failed_draw", "chance_adjusted", "below_chance"),
        *("layer", "cross_fitted", "held_out", "selection_bias", "ceiling_share", "above_ceiling"),
        *("drop", "drop_ci", "references", "partial_panel", "all_pairs"),
    )
)
_OF_A_MAIN_SCORE = ("data_hash", "task_version", "task_options", "seed", "limit")


def checked(line: Mapping[str, Any]) -> Record:
    """A record of any release, in today's form. Raises `UsageError` for anything else."""
    if line.get("schema") != SCHEMA:
        raise UsageError(f"its schema is {line.get('schema')!r}, and this version reads {SCHEMA}")
    if lacking := [field for field in _TYPES if field not in line]:
        raise UsageError(f"a line has no {', '.join(lacking)}")
    if fault := _fault(line):
        raise UsageError(f"a record of {line['model']} on {line['task']} is malformed: {fault}")
    return cast(Record, upgraded(line))


def _fault(line: Mapping[str, Any]) -> str:
    for field, kind in _TYPES.items():
        value = line[field]
        # NaN is below no margin, so it would pass the gate.
        if not isinstance(value, kind) or (isinstance(value, float) and not math.isfinite(value)):
            return f"it has no value, but {value!r}" if field == "value" else f"its {field} is {value!r}"
    if line["status"] == "ok" and line["value"] is None:
        return "it has no value"
    if line.get("better") not in ("higher", "lower", None):
        return f"its better is {line['better']!r}"
    provenance = line["provenance"]
    needed = _OF_A_MAIN_SCORE if line["main"] else ()
    if not isinstance(provenance.get("model"), dict) or any(field not in provenance for field in needed):
        return "its provenance is incomplete"
    return ""


def key(record: Mapping[str, Any], fields: tuple[str, ...] = KEY_FIELDS) -> str:
    """What makes a record unique, or the part of it that `fields` names."""
    return json.dumps([record.get(field) for field in fields], sort_keys=True)


def own_details(details: Mapping[str, Any]) -> dict[str, Any]:
    """A metric's details or a task's notes. A key that the harness uses too gets the prefix `own_`."""
    return {f"own_{name}" if name in _HARNESS_DETAILS else name: value for name, value in details.items()}


def between_models(record: Record) -> bool:
    return record["against"] == "model"
