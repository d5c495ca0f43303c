"""A model's vectors for a task, as a file that `npz:` reads back."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from align_eval._results.writing import file_stem, require_writable
from align_eval._storage import cache_dir, replacing
from align_eval.core import AlignEvalError, Array, Layer, Stimulus
from align_eval.harness._cache import VectorCache, keys_of
from align_eval.harness._encode import encoding
from align_eval.harness._jobs import Failure, run_here
from align_eval.harness._plan.layers import scored_layers
from align_eval.harness._plan.models import PlannedModel
from align_eval.harness._plan.plan import Need, Plan
from align_eval.harness._plan.tasks import PlannedTask
from align_eval.harness._progress import progress_bars
from align_eval.harness._run_state import RunState


class _ExportPlan(Plan):
    def layers_for(self, planned: PlannedTask, model: PlannedModel) -> list[Layer]:
        """The layers that were asked for, whatever the task compares them with."""
        return scored_layers(model, self.options.layers)


def export(asked: Plan, folder: Path) -> Iterator[tuple[str, Path | Failure]]:
    """For each model and task: what they are called, and the file or why there is none."""
    require_writable(cache_dir())
    require_writable(folder)
    plan = _ExportPlan(asked.options, asked.registry).prepare(with_references=False)
    with tempfile.TemporaryDirectory() as scratch:
        with progress_bars() as bars:
            run_here(encoding(run := RunState(plan, Path(scratch), bars)))
        for model in plan.models:
            for planned in plan.tasks:
                path = folder / f"{file_stem(model.name, planned.name, planned.protocol)}.npz"
                failure = run.failure(planned, model) or _write(
                    path, plan.needs(planned, model), run.cache(model)
                )
                yield f"{model.name} on {planned.name}", failure or path


def _write(path: Path, needs: Sequence[Need], cache: VectorCache) -> Failure | None:
    try:
        arrays = _arrays(needs, cache)
    except AlignEvalError as error:
        return Failure.of(error)
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)
    return None


def _arrays(needs: Sequence[Need], cache: VectorCache) -> dict[str, Any]:
    """A row is a bare word or sentence where that says enough, and otherwise a text with its span."""
    bare = all(_bare_texts_suffice(stimuli) for stimuli, _ in needs)

    def label(shown: Stimulus) -> Stimulus:
        return Stimulus(shown.target) if bare else shown

    labels = list(dict.fromkeys(label(shown) for stimuli, _ in reversed(needs) for shown in stimuli))
    row_of = {shown: row for row, shown in enumerate(labels)}
    tables: dict[Layer, Array] = {}
    for stimuli, layers in needs:
        keys, rows = keys_of(stimuli), [row_of[label(shown)] for shown in stimuli]
        for layer in layers:
            vectors = cache.load(layer, keys)
            tables[layer] = np.zeros((len(labels), vectors.shape[1]), np.float32)
            tables[layer][rows] = np.nan_to_num(vectors, copy=False)  # a row of zeros is no vector

    arrays = {"texts": np.array([shown.text for shown in labels], str)}
    if not bare:
        arrays["spans"] = np.array([shown.span or (-1, -1) for shown in labels])
        if any(shown.pooling != "mean" for shown in labels):
            arrays["pooling"] = np.array([shown.pooling for shown in labels])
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
