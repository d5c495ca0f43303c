"""The figures of Shani et al.: models against people's concepts, and what could confound those scores."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from align_eval.core import Chart, Frame, Readout
from align_eval.tasks._wording import ENGLISH_TEMPLATES, POOLINGS, TEMPLATES

_MAIN = {"ami": ("AMI", "peak"), "typicality_rho": ("Typicality rho", "static")}
_BY_LAYER = {"ami": "AMI", "effective_rank": "Effective rank", "gini": "Gini", "hoyer": "Hoyer"}
_LANGUAGES = {"": "English", "es": "Spanish", "de": "German", "it": "Italian", "ru": "Russian"}


def concept_charts(rows: Frame) -> Iterator[Chart]:
    """Draw the scores against data, which are all under one protocol."""
    rows = rows.assign(
        partition=_entry(rows.params, "partition"),
        beta=_entry(rows.params, "beta").astype(float),
        k=_entry(rows.own_details, "k").astype(float),
    )
    in_a_run = rows.run != ""
    plain = rows[~in_a_run & (rows.condition == "")]
    native = plain[plain.authorship != "model-translated"]
    yield from _compression(native[native.metric == "l_objective"])
    yield from (_readouts(rows), _seeds(native), _languages(plain))
    yield from _dynamics(rows[in_a_run & (rows.condition == "")])


def _entry(mappings: Frame, key: str) -> Frame:
    """From a column of mappings, take the value of one key."""
    return mappings.map(lambda mapping: mapping.get(key))


def _main(rows: Frame, metric: str) -> Frame:
    return rows[(rows.metric == metric) & ~rows.params.astype(bool) & (rows.layer == _MAIN[metric][1])]


def _at_human_k(rows: Frame) -> Frame:
    return rows[
        rows.k == rows.k.where(rows.partition == "human").groupby(_task_model_layer(rows)).transform("max")
    ]


def _task_model_layer(rows: Frame) -> list[Frame]:
    return [rows.task, rows.model, rows.layer.astype(str)]


def _swept(rows: Frame, column: str) -> Frame:
    """Keep the sweeps over the column's values, at one layer of each model: `peak`, `static` or else the first."""
    rows = rows[rows[column].groupby(_task_model_layer(rows)).transform("nunique") > 1]
    order = rows.layer.map(lambda layer: {"peak": -2, "static": -1, "mean": np.inf}.get(layer, layer)).astype(
        float
    )
    rows = rows[order == order.groupby([rows.task, rows.model]).transform("min")]
    return rows.assign(
        series=rows.series + rows.layer.map(" at layer {}".format).replace(" at layer peak", "").astype(str),
        low=np.nan,
    )


def _compression(rows: Frame) -> Iterator[Chart]:
    if (rows := rows.dropna(subset="k")).empty:
        return
    swept = _swept(rows, "k")
    swept = swept[
        (swept.beta - 1).abs() == (swept.beta - 1).abs().groupby(_task_model_layer(swept)).transform("min")
    ]
    swept = swept.assign(role=np.where(swept.partition == "human", "people", ""))
    complexity, distortion, entropy = (
        _entry(swept.own_details, name) for name in ("complexity", "distortion", "entropy")
    )
    views = {
        "frontier": (complexity, distortion, "Complexity (bits)", "Distortion"),
        "L": (swept.k, complexity + distortion, "Clusters K", "L at beta 1"),
        "entropy": (swept.k, entropy, "Clusters K", "Mean cluster entropy (bits)"),
    }
    data = pd.concat(
        [
            swept.assign(panel=swept.label + f": {name}", x=x, y=y, xlabel=xlabel, ylabel=ylabel)
            for name, (x, y, xlabel, ylabel) in views.items()
        ],
        ignore_index=True,
    ).sort_values("task", kind="stable")
    caption = (
        "At the layer where AMI peaks, unless another is named. Lines are k-means over K, and stars are "
        "people's categories. k-means minimises the distortion, so it wins on random vectors too. L grows "
        "with the vectors' length, and does not rank models."
    )
    yield Chart("frontier", "Complexity and distortion", caption, "lines", data)

    swept = _swept(_at_human_k(rows), "beta")
    signed = swept.assign(y=swept.y.where(swept.partition == "human", -swept.y))
    gaps = signed.groupby(["label", "series", "model", "control", "beta"], as_index=False).y.sum(min_count=2)
    data = gaps.assign(panel=gaps.label, x=gaps.beta, xlabel="beta", ylabel="L people - L k-means")
    caption = "At the human K, and where AMI peaks unless a layer is named. Above 0, k-means has the lower L."
    yield Chart("beta", "Sensitivity to beta", caption, "lines", data.dropna(subset="y"))


def _readouts(rows: Frame) -> Chart:
    panels = [rows.iloc[:0].assign(x="")]
    for _, scores in _main(rows, "ami").groupby(["task", "model"]):
        known = _readouts_by_condition(scores)
        if not (further := [known[condition] for condition in scores.condition if condition in known]):
            continue
        # The task's first readout has no condition. It fills the one cell that the others leave free.
        poolings = {readout.pooling for readout in further}
        pooling = poolings.pop() if len(poolings) == 1 else "mean"
        taken = {readout.template for readout in further if readout.pooling == pooling}
        free = [f'"{readout.template}"' for readout in further if readout.template not in taken]
        cells = {
            condition: (readout.pooling, f'"{readout.template}"') for condition, readout in known.items()
        }
        first_cell = (pooling, free[0] if free else "default template")
        scores = scores.sort_values("condition", key=lambda condition: condition != "", kind="stable")
        series, x = zip(*(cells.get(condition, first_cell) for condition in scores.condition), strict=True)
        panel = scores.series + " on " + scores.label
        panels.append(scores.assign(panel=panel, series=series, x=x, xlabel="Pooling"))
    caption = "Peak AMI for each readout. Each panel has its own colour scale."
    return Chart(
        "readouts",
        "Robustness to template and pooling",
        caption,
        "heat",
        pd.concat(panels, ignore_index=True),
    )


def _readouts_by_condition(scores: Frame) -> dict[str, Readout]:
    """Every readout that `template=all` or `pooling=all` can have added to these scores' task."""
    templates = {*ENGLISH_TEMPLATES, *TEMPLATES.values(), *_entry(scores.task_options, "template").dropna()}
    readouts = (Readout(template, pooling) for template in templates for pooling in POOLINGS)
    return {readout.condition: readout for readout in readouts}


def _seeds(rows: Frame) -> Chart:
    rows = _main(rows, "ami")
    data = rows.assign(panel=rows.label, x=rows.series, y=rows.seed_values, low=np.nan)
    data = data.explode("y").dropna(subset="y").assign(xlabel="Peak AMI")
    caption = "A dot for each k-means seed, at the layer where the mean over seeds peaks."
    return Chart("seeds", "Spread over clustering seeds", caption, "strips", data)


def _languages(rows: Frame) -> Chart:
    rows = pd.concat(
        [_main(rows, metric).assign(xlabel=f"{name} at {at}") for metric, (name, at) in _MAIN.items()],
        ignore_index=True,
    )
    is_translated = rows.authorship == "model-translated"
    parts = rows.task.where(is_translated, rows.task + "_").str.extract("(?P<base>.*)_(?P<code>.*)")
    rows = rows.join(parts)
    rows = rows[is_translated.groupby([rows.base, rows.model]).transform("any").astype(bool)]
    language = [
        _LANGUAGES.get(code, code) + (f" ({notes})" if notes else "")
        for code, notes in zip(rows.code, rows.task_notes, strict=True)
    ]
    data = rows.assign(panel=rows.base + ": " + rows.metric, x=language)
    caption = "The words are model-translated, and the ratings are English speakers'. With 95% intervals."
    return Chart("languages", "Languages", caption, "bars", data.sort_values(["metric", "base", "code"]))


def _dynamics(rows: Frame) -> Iterator[Chart]:
    if _main(rows, "ami").empty:
        return
    rows = rows.sort_values(["task", "run", "step"], kind="stable").assign(low=np.nan)
    peak = _main(rows, "ami")
    objective = _at_human_k(rows[(rows.metric == "l_objective") & (rows.layer == "peak") & (rows.beta == 1)])
    views = [
        peak.assign(ylabel="Peak AMI", series=peak.run),
        peak.assign(ylabel="Peak layer", series=peak.run, y=peak.peak_layer),
        objective.assign(ylabel="L at the peak layer", series=objective.run),
    ]
    data = (
        pd.concat(views, ignore_index=True)
        .sort_values("task", kind="stable")
        .query("y != 'static'")
        .drop(columns="model")
    )
    data = data.assign(panel=data.label + ": " + data.ylabel, x=data.step, xlabel="Step")
    data["role"] = np.where(data.partition == "human", "people", "")
    caption = "L's line is k-means at the human K."
    is_even = bool(4 * peak.step.median() >= peak.step.max())  # and not, say, doubling
    yield Chart("dynamics", "Training dynamics", caption, "lines", data, linear_x=is_even)

    layers = rows[rows.metric.isin(_BY_LAYER) & rows.depth.notna()].sort_values(["step"], kind="stable")
    name = layers.metric.map(_BY_LAYER).astype(str)
    data = layers.assign(panel=layers.run + " on " + layers.label + ": " + name, series=layers.model)
    data = data.assign(x=data.layer, xlabel="Layer", ylabel=name).sort_values("panel", kind="stable")
    yield Chart("dynamics_by_layer", "Layers over training", "Each line is a checkpoint.", "lines", data)


def confound_charts(frame: Frame) -> Iterator[Chart]:
    """Draw what `align-eval confounds` measures."""
    for metric, title, unit in (
        ("tokens_per_item", "Tokens per item", "Tokens"),
        ("polysemy", "Polysemy of the items", "WordNet senses"),
    ):
        if (rows := frame[frame.metric == metric]).empty:
            continue
        # The record over several tasks stands for them all.
        tasks_covered = _entry(rows.own_details, "tasks").map(len)
        rows = rows[tasks_covered == tasks_covered.max()]
        data = pd.DataFrame(
            {
                "panel": f"{row.label} ({row.protocol} protocol)",
                "series": f"{row.model}, mean {row.y:.2f}",
                "model": row.model,
                "x": int(count),
                "y": items / sum(histogram.values()),
                "xlabel": unit,
                "ylabel": "Share of items",
            }
            for row, histogram in zip(rows.itertuples(), _entry(rows.own_details, "histogram"), strict=True)
            for count, items in histogram.items()
        )
        yield Chart(metric, title, "The distribution over the task's items.", "lines", data)
    rows = frame[frame.metric == "vocabulary_overlap"].sort_values(["model", "reference"])
    data = rows.assign(x=rows.model, series=rows.reference, control=False)
    yield Chart(
        "vocabulary_overlap", "Vocabulary overlap", "The Jaccard index of two tokenizers.", "heat", data
    )
