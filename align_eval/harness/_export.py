"""A model's vectors for a task, as a file that `npz:` reads back."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from align_eval._results.writing import file_stem, require_writable
from align_eval._storage import DiskFull, cache_dir, replacing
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
                    path, planned, plan.needs(planned, model), run.cache(model)
                )
                yield f"{model.name} on {planned.name}", failure or path


def _write(path: Path, planned: PlannedTask, needs: Sequence[Need], cache: VectorCache) -> Failure | None:
    try:
        with replacing(path) as partial, ZipFile(partial, "w") as archive:
            _fill(archive, planned, needs, cache)
    except DiskFull:
        raise
    except AlignEvalError as error:
        return Failure.of(error)
    return None


def _fill(archive: ZipFile, planned: PlannedTask, needs: Sequence[Need], cache: VectorCache) -> None:
    """A row is a bare word or sentence where that says enough, and otherwise a text with its span.

    It is labelled as the task asks for it, also where the model was shown less of its context.
    """
    asked = [planned.stimuli(layers[0]) for _, layers in needs]
    bare = all(map(_bare_texts_suffice, asked))

    def label(shown: Stimulus) -> Stimulus:
        return Stimulus(shown.target) if bare else shown

    labels = list(dict.fromkeys(label(shown) for stimuli in reversed(asked) for shown in stimuli))
    row_of = {shown: row for row, shown in enumerate(labels)}
    stimuli_at = {layer: stimuli for stimuli, layers in needs for layer in layers}

    def table(layer: Layer) -> Array:
        vectors = cache.load(layer, keys_of(stimuli_at[layer]))
        filled = np.zeros((len(labels), vectors.shape[1]), np.float32)  # a row of zeros is no vector
        filled[[row_of[label(shown)] for shown in planned.stimuli(layer)]] = np.nan_to_num(
            vectors, copy=False
        )
        return filled

    arrays = {"texts": np.array([shown.text for shown in labels], str)}
    if not bare:
        arrays["spans"] = np.array([shown.span or (-1, -1) for shown in labels])
        if any(shown.pooling != "mean" for shown in labels):
            arrays["pooling"] = np.array([shown.pooling for shown in labels])
    if hidden := [layer for layer in stimuli_at if layer != "static"]:
        _write_stacked(archive, hidden, table)
        arrays["layers"] = np.array(hidden)
    if "static" in stimuli_at:
        arrays["static" if hidden else "vectors"] = table("static")
    for name, array in arrays.items():
        with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
            np.save(file, array)


def _write_stacked(archive: ZipFile, layers: Sequence[int], table: Callable[[Layer], Array]) -> None:
    """Write `vectors`, of layers x rows x width, with one layer in memory at a time."""
    widths: dict[int, int] = {}
    with archive.open("vectors.npy", "w", force_zip64=True) as file:
        for layer in layers:
            vectors = table(layer)
            if not widths:
                header = np.lib.format.header_data_from_array_1_0(vectors)
                np.lib.format.write_array_header_1_0(file, header | {"shape": (len(layers), *vectors.shape)})
            file.write(vectors.tobytes())
            widths[layer] = vectors.shape[1]
    if len(set(widths.values())) > 1:
        listed = ", ".join(f"{layer}: {width}" for layer, width in widths.items())
        raise AlignEvalError(
            f"Its layers differ in width ({listed}). Choose some of one width with --layers."
        )


def _bare_texts_suffice(stimuli: Sequence[Stimulus]) -> bool:
    """Whether all words stand in one template, and no two stimuli would get the same bare text."""
    frames = {(s.text[: s.span[0]], s.text[s.span[1] :], s.pooling) for s in stimuli if s.span}
    return len(frames) <= 1 and len({shown.target.strip() for shown in stimuli}) == len(set(stimuli))
