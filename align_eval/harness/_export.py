"""A model's vectors for a task, as a file that `npz:` reads back."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from align_eval._results.writing import file_stem, require_writable
from align_eval._storage import cache_dir, replacing
from align_eval.core import AlignEvalError, Array, Layer, Stimulus
from align_eval.harness._cache.vectors import VectorCache, keys_of
from align_eval.harness._encode.encoding import encoding
from align_eval.harness._execute.executor import run_here
from align_eval.harness._failure import Failure
from align_eval.harness._plan.layers import chosen
from align_eval.harness._plan.models import Subject
from align_eval.harness._plan.plan import Plan
from align_eval.harness._plan.tasks import PlannedTask
from align_eval.harness._progress import progress
from align_eval.harness._run_state import Run

_Needs = Sequence[tuple[list[Stimulus], list[Layer]]]


class _Plan(Plan):
    def layers_for(self, planned: PlannedTask, subject: Subject) -> list[Layer]:
        """Those that were asked for, whatever the task compares them with."""
        return chosen(subject, self.options.layers)


def export(asked: Plan, folder: Path) -> Iterator[tuple[str, Path | Failure]]:
    """For each model and task: what they are called, and the file or why there is none."""
    require_writable(cache_dir())
    require_writable(folder)
    plan = _Plan(asked.options, asked.registry).prepare(with_references=False)
    with tempfile.TemporaryDirectory() as scratch:
        with progress() as bars:
            run_here(encoding(run := Run(plan, Path(scratch), bars)))
        for subject in plan.models:
            for planned in plan.tasks:
                path = folder / f"{file_stem(subject.name, planned.name, planned.protocol)}.npz"
                failure = run.failure(planned, subject) or _write(
                    path, plan.needs(planned, subject), run.cache(subject)
                )
                yield f"{subject.name} on {planned.name}", failure or path


def _write(path: Path, needs: _Needs, cache: VectorCache) -> Failure | None:
    try:
        arrays = _arrays(needs, cache)
    except AlignEvalError as error:
        return Failure.of(error)
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)
    return None


def _arrays(needs: _Needs, cache: VectorCache) -> dict[str, Any]:
    """A row is a bare word or sentence where that says enough, and otherwise a text with its span."""
    bare = all(_bare_texts_suffice(stimuli) for stimuli, _ in needs)

    def label(shown: Stimulus) -> Stimulus:
        return Stimulus(shown.target) if bare else shown

    labels = list(dict.fromkeys(label(shown) for stimuli, _ in reversed(needs) for shown in stimuli))
    row_of = {each: row for row, each in enumerate(labels)}
    tables: dict[Layer, Array] = {}
    for stimuli, layers in needs:
        keys, rows = keys_of(stimuli), [row_of[label(shown)] for shown in stimuli]
        for layer in layers:
            vectors = cache.load(layer, keys)
            tables[layer] = np.zeros((len(labels), vectors.shape[1]), np.float32)
            tables[layer][rows] = np.nan_to_num(vectors, copy=False)  # a row of zeros is no vector

    arrays = {"texts": np.array([each.text for each in labels], str)}
    if not bare:
        arrays["spans"] = np.array([each.span or (-1, -1) for each in labels])
        if any(each.pooling != "mean" for each in labels):
            arrays["pooling"] = np.array([each.pooling for each in labels])
    static = {"static": tables.pop("static")} if "static" in tables else {}
    if not tables:
        return arrays | {"vectors": static["static"]}
    if len({table.shape[1] for table in tables.values()}) > 1:
        widths = ", ".join(f"{layer}: {table.shape[1]}" for layer, table in tables.items())
        raise AlignEvalError(
            f"Its layers differ in width ({widths}). Choose some of one width with --layers."
        )
    return arrays | static | {"vectors": np.stack(list(tables.values())), "layers": np.array(list(tables))}


def _bare_texts_suffice(stimuli: Sequence[Stimulus]) -> bool:
    """Whether all words stand in one template, and no two stimuli would get the same bare text."""
    frames = {(s.text[: s.span[0]], s.text[s.span[1] :], s.pooling) for s in stimuli if s.span}
    return len(frames) <= 1 and len({shown.target.strip() for shown in stimuli}) == len(set(stimuli))
