"""The state of the vectors behind a model's records: how they vary, and which stimuli have none."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from align_eval._results import grouped
from align_eval._results.record import Health
from align_eval.core import Array, Layer, Options, Stimulus
from align_eval.harness._cache import keys_of
from align_eval.harness._jobs import log
from align_eval.harness._plan.models import PlannedModel
from align_eval.harness._plan.tasks import PlannedTask
from align_eval.harness._run_state import RunState
from align_eval.harness._score.recorder import PendingRecord

_SAME = 1e-5
"""Two vectors are one if they differ by this share of their length, which is more than batching changes."""
_SAMPLE = 256
_EXTREME = 100


def _health(vectors: Array) -> Health:
    """The matrix has a row of NaN for each stimulus without a vector. It is never copied whole."""
    rows = np.flatnonzero(~np.isnan(vectors[:, 0]))
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    distinct = _distinct(vectors, rows, norms)
    sampled = rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE)).astype(int)]
    return Health(
        stimuli=len(vectors),
        vectors=len(rows),
        distinct=distinct,
        constant=distinct == 1 < len(rows),
        width=vectors.shape[1],
        norms=[float(f"{norm:.4g}") for norm in np.quantile(norms[rows] if len(rows) else 0, [0, 0.5, 1])],
        effective_rank=round(_effective_rank(vectors[sampled], norms[sampled]), 2) if distinct > 1 else 0.0,
    )


def _distinct(vectors: Array, rows: Array, norms: Array) -> int:
    """Vectors that are alike have alike projections on a line, so only neighbours there need comparing."""
    line = np.random.RandomState(0).normal(size=vectors.shape[1])
    projections = np.einsum("ij,j->i", vectors, line / np.linalg.norm(line))
    order = rows[np.argsort(projections[rows])]
    near = np.flatnonzero(np.diff(projections[order]) <= _SAME * norms[order[1:]])
    pairs = zip(order[near], order[near + 1], strict=True)
    return len(rows) - sum(
        bool(np.linalg.norm(vectors[i] - vectors[j]) <= _SAME * norms[j]) for i, j in pairs
    )


def _effective_rank(vectors: Array, norms: Array) -> float:
    """The exponential of the entropy of the centred unit vectors' singular values (Roy & Vetterli)."""
    x = vectors / np.where(norms, norms, 1)[:, None]
    x -= x.mean(axis=0)
    singular = np.sqrt(np.linalg.eigvalsh(x @ x.T if len(x) < x.shape[1] else x.T @ x).clip(0))
    shares = singular[singular > 0] / singular.sum()
    return float(np.exp(-shares @ np.log(shares)))


class _LayerState(NamedTuple):
    health: Health
    collapse: str
    """How the vectors have collapsed, if they have."""
    lacking: Array
    """Whether each stimulus is without a vector."""
    dropped: list[str]
    """The texts of those that are."""


def with_health(
    run: RunState, planned: PlannedTask, model: PlannedModel, records: Sequence[PendingRecord]
) -> list[PendingRecord]:
    """The records with their layers' health and the items that dropped out. A degenerate model is warned of."""
    scored = {record.layer for record in records if not record.estimate.failed}
    layers = _examine(run, planned, model, [layer for layer in model.layers if layer in scored])
    _warn(planned, model, {layer: state.collapse for layer, state in layers.items()})
    _warn(planned, model, {layer: _extreme_norms(state.health) for layer, state in layers.items()})
    is_control = bool(model.identity and model.identity.about.get("control"))
    examined = [_described(record, layers, is_control, model.example_key) for record in records]
    if run.plan.options.log_samples:
        dropped = {(item, model.name) for state in layers.values() for item in state.dropped}
        dropped |= set(_lacking_in_references(run, planned, model, records))
        if dropped:
            entries: list[Options] = [
                {"item": item, "dropped": f"{owner} has no vector for it"} for item, owner in sorted(dropped)
            ]
            first = next((i for i, record in enumerate(records) if record.is_main), 0)
            examined[first] = replace(examined[first], dropped=entries)
    return examined


def _described(
    record: PendingRecord, layers: Mapping[int | str, _LayerState], is_control: bool, example_key: str
) -> PendingRecord:
    if own := layers.get(record.layer):
        record = replace(record, health=own.health)
        if example_key and record.estimate.value is None and 2 * own.health.vectors < own.health.stimuli:
            reason = f"{record.estimate.reason}; the file's keys look like {example_key!r}"
            record = replace(record, estimate=replace(record.estimate, reason=reason))
    peak = record.estimate.peak
    if record.is_main and (chosen := layers.get(peak.layer if peak else record.layer)):
        lacking = np.packbits(chosen.lacking).tobytes().hex() if chosen.dropped else ""
        record = replace(record, degenerate="" if is_control else chosen.collapse, lacking=lacking)
    return record


def _warn(planned: PlannedTask, model: PlannedModel, faults: Mapping[int | str, str]) -> None:
    """One warning names all the layers that have a fault, and describes the last."""
    if faulty := [layer for layer, fault in faults.items() if fault]:
        where = f"{'layers' if len(faulty) > 1 else 'layer'} {', '.join(map(str, faulty))}"
        log.warning("%s is degenerate on %s, at %s: %s.", model.name, planned.name, where, faults[faulty[-1]])


def _examine(
    run: RunState, planned: PlannedTask, model: PlannedModel, layers: Sequence[Layer], under_test: bool = True
) -> dict[int | str, _LayerState]:
    states: dict[int | str, _LayerState] = {}
    for alike in grouped(
        layers, lambda layer: layer == "static"
    ).values():  # Hidden layers share their stimuli.
        stimuli = list(dict.fromkeys(planned.stimuli(alike[0], model, under_test)))
        keys = keys_of(stimuli)
        states |= {layer: _state(run.cache(model).load(layer, keys), stimuli) for layer in alike}
    return states


def _state(vectors: Array, stimuli: Sequence[Stimulus]) -> _LayerState:
    health, lacking = _health(vectors), np.isnan(vectors[:, 0])
    collapse = _collapse(health, list(compress(stimuli, ~lacking)))
    return _LayerState(health, collapse, lacking, [shown.target for shown in compress(stimuli, lacking)])


def _lacking_in_references(
    run: RunState, planned: PlannedTask, model: PlannedModel, records: Sequence[PendingRecord]
) -> Iterator[tuple[str, str]]:
    """Each item that a reference has no vector for, with that reference's name."""
    incomplete = {
        (record.references[0], record.reference_layer)
        for record in records
        if len(record.references) == 1 and record.estimate.coverage < 1
    }
    for reference in run.plan.references_of(model):
        if layers := [layer for layer in reference.layers if (reference, layer) in incomplete]:
            (state,) = _examine(run, planned, reference, layers[:1], under_test=False).values()
            yield from ((item, reference.name) for item in state.dropped)


def _collapse(health: Health, stimuli: Sequence[Stimulus]) -> str:
    if health.constant:
        return "every vector is the same"
    if 2 * health.distinct < len(stimuli):
        # A sound model may give one vector to a word in any context, or to the same words in any order.
        bags_of_words = {tuple(sorted(shown.target.lower().split())) for shown in stimuli}
        if 2 * health.distinct < len(bags_of_words):
            return f"only {health.distinct} of {health.vectors} vectors are distinct"
    return ""


def _extreme_norms(health: Health) -> str:
    least, median, greatest = health.norms
    if greatest > _EXTREME * median or median > _EXTREME * least:
        return f"the vectors' lengths run from {least:g} to {greatest:g}, with a median of {median:g}"
    return ""
