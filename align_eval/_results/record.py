"""What a score is: one validated record, with a type for each thing that a reader relies on.

The fields mirror the result files, which docs/results.md describes. Keys that are not declared here are kept.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from align_eval._results import migration
from align_eval._results.fingerprints import Fingerprints, fingerprints
from align_eval.core import UsageError

SCHEMA = 1
KEY_FIELDS = ("protocol", "task", "model", "reference", "metric", "params", "condition", "layer")
"""These make a record unique in its file."""
PANEL = "panel"
"""The `reference` of a mean over several reference models."""
ANY_PROTOCOL = "any"
"""Between two models a protocol only chooses the settings, so the settings alone are compared."""

Score: TypeAlias = tuple[str, str, str | None]
"""Which number of a run is meant, at any layer: its metric, its params as JSON, and its condition."""


class _Stored(BaseModel):
    # NaN is below no margin, so it would pass the gate.
    model_config = ConfigDict(extra="allow", strict=True, frozen=True, allow_inf_nan=False)

    def to_dict(self) -> dict[str, Any]:
        """The keys that were given, in the form of the result files."""
        return self.model_dump(exclude_unset=True, by_alias=True)


class Health(_Stored):
    """The state of one layer's vectors for a task's distinct stimuli."""

    stimuli: int
    vectors: int
    distinct: int
    constant: bool
    width: int
    norms: list[float]
    """The least, the median and the greatest."""
    effective_rank: float


class MeanOverPairs(_Stored):
    """The mean over all pairs of peers, with the paper's standard error and a jackknife over models."""

    mean: float
    sem: float | None
    jackknife_se: float | None
    models: int


class _HarnessDetails(_Stored):
    """What only the harness may say of a score."""

    coverage: float = 1.0
    covered: str | None = None
    """A digest of which items were scored, if not all were."""
    lacking: str = ""
    """A hexadecimal mask of the stimuli without a vector."""
    truncated: int = 0
    halves: list[float | None] = Field(default_factory=list)
    """The values on half of the items. Entries 2r and 2r + 1 are complementary."""
    chance_adjusted: float | None = None
    """It is set if chance moves with the model, so that the score is ranked and gated adjusted for chance."""

    flag: str = ""
    degenerate: str = ""
    failed_draw: str = ""
    below_chance: str = ""

    layer: int | str | None = None
    """Which layer a `peak` is."""
    cross_fitted: bool = False
    held_out: float | None = None
    selection_bias: float | None = None

    ceiling_share: float | None = None
    above_ceiling: bool = False
    drop: float | None = None
    drop_ci: list[float | None] = Field(default=[None, None])

    references: list[str] = Field(default_factory=list)
    """The reference models behind a mean."""
    partial_panel: bool = False
    all_pairs: MeanOverPairs | None = None


class Details(_HarnessDetails):
    """All that is known of a score besides its value. A metric or a task may give these further fields too."""

    seed_values: list[float] = Field(default_factory=list)
    """The values under each seed of a randomised score, whose spread the gate counts as noise."""
    noise_ceiling: float | None = None
    noise_ceiling_kind: str = ""
    word_overlap: float | None = None
    beyond: str = ""
    """The name of the covariates that were partialled out."""

    @model_validator(mode="wrap")
    @classmethod
    def _keep_other_types_as_own(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        """A plugin may mean something else by one of these names. Its value is then kept as `own_NAME`."""
        try:
            return validate(given)
        except ValidationError as error:
            names = {problem["loc"][0] for problem in error.errors() if problem["loc"]}
            if not (others := names - _HarnessDetails.model_fields.keys()):
                raise
            return validate({f"own_{name}" if name in others else name: given[name] for name in given})

    @property
    def own(self) -> Mapping[str, Any]:
        """The keys that mean something only to the metric or the task that gave them."""
        return self.model_extra or {}


def own_details(details: Mapping[str, Any]) -> dict[str, Any]:
    """A metric's details or a task's notes. A key that the harness uses too gets the prefix `own_`."""
    taken = _HarnessDetails.model_fields
    return {f"own_{name}" if name in taken else name: value for name, value in details.items()}


class ModelInfo(_Stored):
    """The model under test. Its backend may report more than is declared here."""

    spec: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    fingerprint: str | None = None
    contents: str | None = None
    """A second fingerprint, which stays the same when the model is saved again."""
    control: Any = False
    dtype: Any = "float32"

    def reported(self, name: str) -> Any:
        """A fact that the backend gave, such as `parameters`, or None."""
        return (self.model_extra or {}).get(name)


class SuiteEntry(_Stored):
    """A whole suite, so that the board can tell from any one record what a model lacks."""

    name: str
    version: int
    description: str
    protocol: str | None
    domains: dict[str, dict[str, int]]
    """Each domain's tasks, with their versions."""
    weights: dict[str, float]
    one_layer: bool = False
    """Whether all its scores against data are taken at one layer. Otherwise each task's main score counts."""

    @property
    def tasks(self) -> dict[str, int]:
        return {task: version for tasks in self.domains.values() for task, version in tasks.items()}

    @property
    def definition(self) -> tuple[str, int, bool, str]:
        """It is equal for two entries whose scores can be compared."""
        return self.name, self.version, self.one_layer, repr(sorted(self.tasks.items()))

    def counts(self, record: "Record") -> bool:
        """Whether a main score belongs to the suite. It may have been made for an earlier version of it."""
        named = any(suite.name == self.name for suite in record.provenance.suites)
        return named and self.tasks.get(record.task) == record.provenance.task_version

    def only(self, tasks: Collection[str]) -> "SuiteEntry":
        """The suite without its other tasks, and without the domains that this leaves empty."""
        domains = {
            domain: kept
            for domain, members in self.domains.items()
            if (kept := {task: version for task, version in members.items() if task in tasks})
        }
        return self.model_copy(update={"domains": domains})

    def shares(self, tasks: Sequence[str], domain: str | None = None) -> list[float]:
        """The weight of each main score, given by its task, in the overall score or in that of a domain.

        Tasks weigh the same in a domain, and main scores in a task.
        """
        weights = {domain: 1.0} if domain else {name: self.weights.get(name, 1.0) for name in self.domains}
        return [
            sum(
                weight / len(self.domains[name])
                for name, weight in weights.items()
                if task in self.domains[name]
            )
            / sum(weights.values())
            / tasks.count(task)
            for task in tasks
        ]


class Provenance(_Stored):
    data_hash: str | None = None
    task_spec: str
    task_version: int
    task_group: str | None = None
    task_options: dict[str, Any] = Field(default_factory=dict)
    settings: dict[str, Any] = Field(default_factory=dict)
    """The options in force, set or not, under whose other values the scores mean something else."""
    superseded: str = ""
    """How the score was computed, if its metric has been redefined since. The migration sets it."""
    main_scores: int
    """How many main scores the task has."""
    suites: list[SuiteEntry] = Field(default_factory=list)
    """On a main score, the suites that hold its task."""
    task_description: str = ""
    metric_description: str = ""
    citation: str = ""
    licence: str = ""
    authorship: str = ""
    model: ModelInfo
    reference: str | None = None
    """The fingerprint of the reference model, or one digest of a panel's fingerprints."""
    reference_contents: str | None = None
    panel: str | None = None
    seed: int | None = None
    resamples: int | None = None
    limit: int | None = None
    versions: dict[str, str] = Field(default_factory=dict)
    command: str | None = None

    @property
    def has_own_references(self) -> bool:
        """Whether the user chose the reference models."""
        return self.panel in ("custom", "peers")


class ComparisonKey(NamedTuple):
    """What a score was measured on, and how. Scores against one reference are comparable if this is equal."""

    protocol: str
    version: int
    settings: str
    data_hash: str
    limit: int
    superseded: str

    def of_any_metric(self) -> "ComparisonKey":
        """The part that all the scores of one run share."""
        return self._replace(superseded="")

    def differences(self, other: "ComparisonKey") -> Iterator["Difference"]:
        """Why scores with these two keys cannot be compared."""
        if self.protocol != other.protocol:
            yield Difference("the protocol", self.protocol, other.protocol)
        if self.version != other.version:
            yield Difference("the task's version", str(self.version), str(other.version))
        mine, theirs = json.loads(self.settings), json.loads(other.settings)
        for name in sorted(mine | theirs):
            if mine.get(name) != theirs.get(name):
                yield Difference(name, str(mine.get(name, "unset")), str(theirs.get(name, "unset")))
        if (self.data_hash, self.limit) != (other.data_hash, other.limit):
            yield Difference("the data's hash", self._data(), other._data(), of_data=True)
        if self.superseded != other.superseded:
            yield Difference("the metric's definition", self._definition(), other._definition())

    def _data(self) -> str:
        return f"{self.data_hash[:8]} (--limit {self.limit})" if self.limit else self.data_hash[:8]

    def _definition(self) -> str:
        return f"an earlier one ({self.superseded})" if self.superseded else "the current one"


class Difference(NamedTuple):
    what: str
    mine: str
    theirs: str
    of_data: bool = False


class Record(_Stored):
    """One score of one model on one task. Two records are equal only if they are the same object."""

    schema_version: int = Field(alias="schema")
    protocol: str
    task: str
    model: str
    run: str = ""
    step: int | None = None
    """If the model is a checkpoint, its training run and its step."""
    reference: str
    against: Literal["data", "model"]
    """Whether the reference is the task's own data, such as people's ratings, or another model."""
    metric: str
    params: dict[str, Any]
    condition: str | None
    layer: int | str
    """An index or `static`, or the summary `peak` or `mean`."""
    reference_layer: int | str | None = None
    depth: float | None = None
    """In a sweep, the layer's index over that of the last."""
    value: float | None
    ci_low: float | None
    ci_high: float | None
    chance: float | None
    better: Literal["higher", "lower"] | None
    perfect: float
    n: int
    main: bool
    """Whether the score is ranked and gated."""
    stands_for: Literal["static", "peak", "penultimate"] | None = None
    """On a main score, flagged or not: the layer that the task asks for, whichever layer served."""
    beside: str = ""
    """The title under which tables show this score beside the main one."""
    status: Literal["ok", "not_applicable", "error"]
    reason: str = ""
    details: Details
    health: Health | None = None
    provenance: Provenance
    samples: list[dict[str, Any]] = Field(default_factory=list)
    """The per-item results. In a folder they have a file of their own."""
    disputed_in: str = Field(default="", exclude=True)
    """If merged folders disagree on this score, the folder that this value is from. It is never stored."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @classmethod
    def read(cls, line: Mapping[str, Any]) -> "Record":
        """A record that any version wrote, in today's form. Raises `UsageError` for anything else."""
        return cls.read_all([line])[0]

    @classmethod
    def read_all(cls, lines: Iterable[Mapping[str, Any]]) -> "list[Record]":
        """Provenance is most of a record, so neighbours that have the same one share it."""
        records: list[Record] = []
        last_provenance = None
        for line in lines:
            if line.get("schema") != SCHEMA:
                raise UsageError(f"its schema is {line.get('schema')!r}, and this version reads {SCHEMA}")
            if lacking := [field for field in migration.ALWAYS_WRITTEN if field not in line]:
                raise UsageError(f"a line has no {', '.join(lacking)}")
            try:
                fields = migration.upgraded(line)
                shared = (
                    {"provenance": records[-1].provenance} if fields["provenance"] == last_provenance else {}
                )
                records.append(cls.model_validate(fields | shared))
            except (ValidationError, TypeError, AttributeError) as error:
                malformed = f"a record of {line['model']} on {line['task']} is malformed"
                raise UsageError(f"{malformed}: {_fault(error)}") from None
            last_provenance = fields["provenance"]
        return records

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.status == "ok" and self.value is None:
            raise ValueError("it has no value")
        if (
            self.main
            and not {"data_hash", "task_options", "seed", "limit"} <= self.provenance.model_fields_set
        ):
            raise ValueError("its provenance is incomplete")
        return self

    def changed(self, **fields: Any) -> "Record":
        """A copy with these fields, which are not validated."""
        copy = self.model_copy(update=fields)
        for cached in ("key", "score", "comparison"):
            copy.__dict__.pop(cached, None)
        return copy

    # What the record is of.

    @cached_property
    def key(self) -> str:
        return key_of({field: getattr(self, field) for field in KEY_FIELDS})

    @cached_property
    def score(self) -> Score:
        return self.metric, json.dumps(self.params, sort_keys=True), self.condition

    @cached_property
    def comparison(self) -> ComparisonKey:
        provenance = self.provenance
        return ComparisonKey(
            ANY_PROTOCOL if self.between_models else self.protocol,
            provenance.task_version,
            json.dumps(provenance.settings, sort_keys=True),
            provenance.data_hash or "",
            provenance.limit or 0,
            provenance.superseded,
        )

    @property
    def job(self) -> tuple[str, str, str]:
        return self.protocol, self.task, self.model

    @property
    def between_models(self) -> bool:
        return self.against == "model"

    @property
    def model_fingerprints(self) -> Fingerprints:
        return fingerprints(self.provenance.model.fingerprint, self.provenance.model.contents)

    @property
    def reference_fingerprints(self) -> Fingerprints:
        return fingerprints(self.provenance.reference, self.provenance.reference_contents)

    @property
    def is_control(self) -> bool:
        return bool(self.provenance.model.control)

    # Its role.

    @property
    def is_headline(self) -> bool:
        """Whether it is a main score, or would be one but for a flag."""
        return self.main or self.stands_for is not None

    @property
    def in_grid(self) -> bool:
        """Whether it is one of the scores of `--layers grid`, which only the heat map shows."""
        return self.between_models and self.params.get("match", "depth") != "depth"

    @property
    def layer_role(self) -> int | str:
        """The layer, in terms that hold between models of different depth."""
        if self.depth == 1:
            return "last"
        return "penultimate" if self.between_models and self.depth is None else self.layer

    @property
    def is_best_of_layers(self) -> bool:
        """Whether the layer was chosen on the items that it is scored on, which biases the score upward."""
        return self.layer == "peak" and isinstance(self.details.layer, int) and not self.details.cross_fitted

    @property
    def flag(self) -> str:
        """Why the value cannot be relied on, so that it is neither ranked nor gated."""
        if self.disputed_in:
            return f"the folders disagree, and this value is from {self.disputed_in}"
        return self.details.flag

    @property
    def doubt(self) -> str:
        """The flag, or else how the vectors behind a main score collapsed."""
        return self.flag or self.details.degenerate

    # Its scale.

    @property
    def direction(self) -> int:
        return -1 if self.better == "lower" else 1

    @property
    def needs_adjusting(self) -> bool:
        """Whether chance moves with the model, so that raw values cannot be compared."""
        return self.details.chance_adjusted is not None

    @property
    def headroom(self) -> float | None:
        """The way from chance to the perfect score. Without one, the score cannot be adjusted for chance."""
        if self.chance is None or self.direction * (self.perfect - self.chance) <= 0:
            return None
        return self.perfect - self.chance

    def adjusted(self, value: float | None) -> float | None:
        """A value of the record's metric, on the scale where 0 is chance and 1 is perfect."""
        if value is None or self.chance is None or self.headroom is None:
            return None
        return adjusted_for_chance(value, self.chance, self.perfect)

    @property
    def adjusted_interval(self) -> tuple[float | None, float | None]:
        low, high = self.adjusted(self.ci_low), self.adjusted(self.ci_high)
        return (low, high) if self.direction > 0 else (high, low)


def adjusted_for_chance(value: Any, chance: float, perfect: float) -> Any:
    """A number, or an array of them, on the scale where 0 is chance and 1 is perfect."""
    return (value - chance) / (perfect - chance)


def checkpoint_name(run: str, step: int) -> str:
    """The `model` of a training run's records at a step."""
    return f"{run} step {step}"


def key_of(fields: Mapping[str, Any]) -> str:
    """The key of a record, or of a per-item result, as its file holds it."""
    return json.dumps([fields.get(field) for field in KEY_FIELDS], sort_keys=True)


def _fault(error: Exception) -> str:
    if not isinstance(error, ValidationError):  # The migration met a value of another type.
        return "its details or its provenance have another form"
    problem = error.errors()[0]
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    field, *inside = map(str, problem["loc"])
    if field == "provenance" and (problem["type"] == "missing" or inside == ["model"]):
        return "its provenance is incomplete"
    if field == "value":
        return f"it has no value, but {problem['input']!r}"
    name = ".".join([field, *inside[:1]]) if field in ("details", "health", "provenance") else field
    return f"it has no {name}" if problem["type"] == "missing" else f"its {name} is {problem['input']!r}"
