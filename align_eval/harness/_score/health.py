"""The state of the vectors behind a model's records: how they vary, and which stimuli have none."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from align_eval._records import Record
from align_eval._records.record import Health
from align_eval.core import Array, Layer, Stimulus
from align_eval.harness._cache.vectors import keys_of
from align_eval.harness._failure import log
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.tasks import PlannedTask
from align_eval.harness._run_state import Run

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


def examine(run: Run, planned: PlannedTask, subject: Subject, records: Sequence[Record]) -> None:
    """Give each record its layer's health, warn of a degenerate model, and name the items that dropped out."""
    if run.failure(planned, subject):
        return
    health, collapsed, extreme = {}, {}, {}
    dropped: dict[tuple[str, str], None] = {}
    for layer in {record["layer"] for record in records if record["status"] != "error"} & set(subject.layers):
        stimuli, vectors = _load(run, planned, subject, cast(Layer, layer))
        health[layer] = measure(vectors)
        present = ~np.isnan(vectors[:, 0])
        collapsed[layer] = _collapse(health[layer], [stimuli[row] for row in np.flatnonzero(present)])
        extreme[layer] = _extreme(health[layer])
        dropped |= {(stimuli[row].target, subject.name): None for row in np.flatnonzero(~present)}
    for record in records:
        if record["layer"] in health:
            record["health"] = health[record["layer"]]
        why = collapsed.get(record["details"].get("layer", record["layer"]))
        if why and record["main"] and not record["provenance"]["model"].get("control"):
            record["details"]["degenerate"] = why
    for faults in (collapsed, extreme):
        if layers := [layer for layer in subject.layers if faults.get(layer)]:
            where = f"layer{'s' * (len(layers) > 1)} {', '.join(map(str, layers))}"
            log.warning(
                "%s is degenerate on %s, at %s: %s.", subject.name, planned.name, where, faults[layers[-1]]
            )
    if run.plan.options.log_samples and records:
        dropped |= dict.fromkeys(_lacking_in_references(run, planned, subject, records))
        first = next((record for record in records if record["main"]), records[0])
        entries = [
            {"item": item, "dropped": f"{owner} has no vector for it"} for item, owner in sorted(dropped)
        ]
        if entries:
            first["samples"] = [*first.get("samples", ()), *entries]


def _load(
    run: Run, planned: PlannedTask, subject: Subject, layer: Layer, under_test: bool = True
) -> tuple[list[Stimulus], Array]:
    stimuli = list(dict.fromkeys(planned.stimuli(layer, under_test)))
    return stimuli, run.cache(subject).load(layer, keys_of(stimuli))


def _lacking_in_references(
    run: Run, planned: PlannedTask, subject: Subject, records: Sequence[Record]
) -> Iterator[tuple[str, str]]:
    partial = {
        (record["reference"], record.get("reference_layer"))
        for record in records
        if record["details"].get("coverage", 1) < 1
    }
    for reference in run.plan.references_of(subject):
        for layer in [layer for layer in reference.layers if (reference.name, layer) in partial][:1]:
            stimuli, vectors = _load(run, planned, reference, layer, under_test=False)
            yield from (
                (stimuli[row].target, reference.name) for row in np.flatnonzero(np.isnan(vectors[:, 0]))
            )


def _collapse(health: Health, stimuli: Sequence[Stimulus]) -> str:
    if health["constant"]:
        return "every vector is the same"
    # A sound model may give one vector to a word in any context, or to the same words in any order.
    suspect = 2 * health["distinct"] < len(stimuli)
    if suspect and 2 * health["distinct"] < len(
        {tuple(sorted(each.target.lower().split())) for each in stimuli}
    ):
        return f"only {health['distinct']} of {health['vectors']} vectors are distinct"
    return ""


def _extreme(health: Health) -> str:
    least, median, greatest = health["norms"]
    if greatest > _EXTREME * median or median > _EXTREME * least:
        return f"the vectors' lengths run from {least:g} to {greatest:g}, with a median of {median:g}"
    return ""
