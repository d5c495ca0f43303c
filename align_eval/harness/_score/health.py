"""The state of the vectors behind a model's records: how they vary, and which stimuli have none."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from align_eval._results.record import Health
from align_eval.core import Array, Layer, Stimulus
from align_eval.harness._cache.vectors import keys_of
from align_eval.harness._failure import log
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.tasks import PlannedTask
from align_eval.harness._run_state import Draft, Run

_SAME = 1e-5
"""Two vectors are one if they differ by this share of their length, which is more than batching changes."""
_SAMPLE = 256
_EXTREME = 100


def measure(vectors: Array) -> Health:
    """Of a matrix with a row of NaN for each stimulus without a vector. It is never copied whole."""
    rows = np.flatnonzero(~np.isnan(vectors[:, 0]))
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    distinct = _distinct(vectors, rows, norms)
    spread = rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE)).astype(int)]
    return Health(
        stimuli=len(vectors),
        vectors=len(rows),
        distinct=distinct,
        constant=distinct == 1 < len(rows),
        width=vectors.shape[1],
        norms=[float(f"{norm:.4g}") for norm in np.quantile(norms[rows] if len(rows) else 0, [0, 0.5, 1])],
        effective_rank=round(_effective_rank(vectors[spread], norms[spread]), 2) if distinct > 1 else 0.0,
    )


def _distinct(vectors: Array, rows: Array, norms: Array) -> int:
    """Vectors that are alike have alike shadows on a line, so only neighbours there need comparing."""
    line = np.random.RandomState(0).normal(size=vectors.shape[1])
    shadows = np.einsum("ij,j->i", vectors, line / np.linalg.norm(line))
    order = rows[np.argsort(shadows[rows])]
    near = np.flatnonzero(np.diff(shadows[order]) <= _SAME * norms[order[1:]])
    pairs = zip(order[near], order[near + 1], strict=True)
    return len(rows) - sum(
        bool(np.linalg.norm(vectors[i] - vectors[j]) <= _SAME * norms[j]) for i, j in pairs
    )


def _effective_rank(vectors: Array, norms: Array) -> float:
    """exp of the entropy of the singular values (Roy & Vetterli), of the centred unit vectors."""
    x = vectors / np.where(norms, norms, 1)[:, None]
    x -= x.mean(axis=0)
    singular = np.sqrt(np.linalg.eigvalsh(x @ x.T if len(x) < x.shape[1] else x.T @ x).clip(0))
    shares = singular[singular > 0] / singular.sum()
    return float(np.exp(-shares @ np.log(shares)))


class _Examined(NamedTuple):
    health: Health
    collapse: str
    lacking: Array
    """Whether each stimulus is without a vector."""
    dropped: list[str]


def examine(run: Run, planned: PlannedTask, subject: Subject, records: Sequence[Draft]) -> None:
    """Give each record its layer's health, warn of a degenerate model, and name the items that dropped out."""
    scored = {record["layer"] for record in records if record["status"] != "error"}
    layers: dict[int | str, _Examined] = {
        layer: _examined(*_load(run, planned, subject, layer)) for layer in subject.layers if layer in scored
    }
    for record in records:
        if own := layers.get(record["layer"]):
            record["health"] = own.health.to_dict()
        if record["main"] and (read := layers.get(record["details"].get("layer", record["layer"]))):
            if read.collapse and not record["provenance"]["model"].get("control"):
                record["details"]["degenerate"] = read.collapse
            if read.dropped:
                record["details"]["lacking"] = np.packbits(read.lacking).tobytes().hex()
    for fault in (lambda found: found.collapse, lambda found: _extreme(found.health)):
        if faults := {str(layer): why for layer, found in layers.items() if (why := fault(found))}:
            where, why = f"layer{'s' * (len(faults) > 1)} {', '.join(faults)}", faults.popitem()[1]
            log.warning("%s is degenerate on %s, at %s: %s.", subject.name, planned.name, where, why)
    if run.plan.options.log_samples:
        dropped = {(item, subject.name) for found in layers.values() for item in found.dropped}
        dropped |= set(_lacking_in_references(run, planned, subject, records))
        if entries := [
            {"item": item, "dropped": f"{who} has no vector for it"} for item, who in sorted(dropped)
        ]:
            first = next((record for record in records if record["main"]), records[0])
            first["samples"] = [*first.get("samples", ()), *entries]


def _examined(stimuli: Sequence[Stimulus], vectors: Array) -> _Examined:
    health, lacking = measure(vectors), np.isnan(vectors[:, 0])
    collapse = _collapse(health, list(compress(stimuli, ~lacking)))
    return _Examined(health, collapse, lacking, [each.target for each in compress(stimuli, lacking)])


def _load(
    run: Run, planned: PlannedTask, subject: Subject, layer: Layer, under_test: bool = True
) -> tuple[list[Stimulus], Array]:
    stimuli = list(dict.fromkeys(planned.stimuli(layer, under_test)))
    return stimuli, run.cache(subject).load(layer, keys_of(stimuli))


def _lacking_in_references(
    run: Run, planned: PlannedTask, subject: Subject, records: Sequence[Draft]
) -> Iterator[tuple[str, str]]:
    partial = {
        (record["reference"], record.get("reference_layer"))
        for record in records
        if record["details"].get("coverage", 1) < 1
    }
    for reference in run.plan.references_of(subject):
        for layer in [layer for layer in reference.layers if (reference.name, layer) in partial][:1]:
            found = _examined(*_load(run, planned, reference, layer, under_test=False))
            yield from ((item, reference.name) for item in found.dropped)


def _collapse(health: Health, stimuli: Sequence[Stimulus]) -> str:
    if health.constant:
        return "every vector is the same"
    # A sound model may give one vector to a word in any context, or to the same words in any order.
    suspect = 2 * health.distinct < len(stimuli)
    if suspect and 2 * health.distinct < len(
        {tuple(sorted(each.target.lower().split())) for each in stimuli}
    ):
        return f"only {health.distinct} of {health.vectors} vectors are distinct"
    return ""


def _extreme(health: Health) -> str:
    least, median, greatest = health.norms
    if greatest > _EXTREME * median or median > _EXTREME * least:
        return f"the vectors' lengths run from {least:g} to {greatest:g}, with a median of {median:g}"
    return ""
