"""The figures of Shani et al.: models against people's concepts."""

from collections.abc import Iterator

import numpy as np

from align_eval.leaderboard._figures.charts import Chart, Frame
from align_eval.leaderboard._figures.frame import detail, stacked

_MAIN = {"ami": ("AMI", "peak"), "typicality_rho": ("Typicality rho", "static")}
_BY_LAYER = {"ami": "AMI", "effective_rank": "Effective rank", "gini": "Gini", "hoyer": "Hoyer"}
_LANGUAGES = {"": "English", "es": "Spanish", "de": "German", "it": "Italian", "ru": "Russian"}


def concept_charts(rows: Frame) -> Iterator[Chart]:
    """`rows` are scores against data, under one protocol."""
    in_a_run = rows.run != ""
    plain = rows[~in_a_run & (rows.condition == "")]
    native = plain[plain.authorship != "model-translated"]
    yield from _compression(native[native.metric == "l_objective"])
    yield from (_readouts(rows), _seeds(native), _languages(plain))
    yield from _dynamics(rows[in_a_run & (rows.condition == "")])


def _main(rows: Frame, metric: str) -> Frame:
    return rows[(rows.metric == metric) & rows.plain & (rows.layer == _MAIN[metric][1])]


def _at_human_k(rows: Frame) -> Frame:
    return rows[rows.k == rows.k.where(rows.variant == "human").groupby(_place(rows)).transform("max")]


def _place(rows: Frame) -> list[Frame]:
    return [rows.task, rows.model, rows.layer.astype(str)]


def _swept(rows: Frame, column: str) -> Frame:
    """Where the column has several values, at one layer a model: `peak`, else `static`, else the first."""
    rows = rows[rows[column].groupby(_place(rows)).transform("nunique") > 1]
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
    swept = swept[(swept.beta - 1).abs() == (swept.beta - 1).abs().groupby(_place(swept)).transform("min")]
    swept = swept.assign(role=np.where(swept.variant == "human", "people", ""))
    complexity, distortion, entropy = (
        detail(swept, name) for name in ("complexity", "distortion", "entropy")
    )
    views = {
        "frontier": (complexity, distortion, "Complexity (bits)", "Distortion"),
        "L": (swept.k, complexity + distortion, "Clusters K", "L at beta 1"),
        "entropy": (swept.k, entropy, "Clusters K", "Mean cluster entropy (bits)"),
    }
    data = stacked(
        [
            swept.assign(panel=swept.label + f": {name}", x=x, y=y, xlabel=xlabel, ylabel=ylabel)
            for name, (x, y, xlabel, ylabel) in views.items()
        ]
    ).sort_values("task", kind="stable")
    caption = (
        "At the layer where AMI peaks, unless another is named. Lines are k-means over K, and stars are "
        "people's categories. k-means minimises the distortion, so it wins on random vectors too. L grows "
        "with the vectors' length, and does not rank models."
    )
    yield Chart("frontier", "Complexity and distortion", caption, "lines", data)

    swept = _swept(_at_human_k(rows), "beta")
    signed = swept.assign(y=swept.y.where(swept.variant == "human", -swept.y))
    gaps = signed.groupby(["label", "series", "model", "control", "beta"], as_index=False).y.sum(min_count=2)
    data = gaps.assign(panel=gaps.label, x=gaps.beta, xlabel="beta", ylabel="L people - L k-means")
    caption = "At the human K, and where AMI peaks unless a layer is named. Above 0, k-means has the lower L."
    yield Chart("beta", "Sensitivity to beta", caption, "lines", data.dropna(subset="y"))


def _readouts(rows: Frame) -> Chart:
    cells = [rows.iloc[:0].assign(x="")]
    for _, own in _main(rows, "ami").groupby(["task", "model"]):
        named = own.condition[own.condition != ""].str.extract("(?s)(.*?): (.*)").dropna()
        if len(named):
            # The default readout has no condition. It is the one cell that the others leave free.
            pooling = named[0].iloc[0] if named[0].nunique() == 1 else "mean"
            free = set(named[1]) - set(named[1][named[0] == pooling])
            template = named[1].map('"{}"'.format).reindex(own.index)
            cells += [
                own.assign(
                    panel=own.series + " on " + own.label,
                    series=named[0].reindex(own.index).fillna(pooling),
                    x=template.fillna(f'"{free.pop()}"' if free else "default template"),
                    xlabel="Pooling",
                ).sort_values("condition", key=lambda condition: condition != "", kind="stable")
            ]
    caption = "Peak AMI for each readout. Each panel has its own colour scale."
    return Chart("readouts", "Robustness to template and pooling", caption, "heat", stacked(cells))


def _seeds(rows: Frame) -> Chart:
    rows = _main(rows, "ami")
    data = rows.assign(panel=rows.label, x=rows.series, y=detail(rows, "seed_values"), low=np.nan)
    data = data.explode("y").dropna(subset="y").assign(xlabel="Peak AMI")
    caption = "A dot for each k-means seed, at the layer where the mean over seeds peaks."
    return Chart("seeds", "Spread over clustering seeds", caption, "strips", data)


def _languages(rows: Frame) -> Chart:
    rows = stacked(
        [_main(rows, metric).assign(xlabel=f"{name} at {at}") for metric, (name, at) in _MAIN.items()]
    )
    is_translated = rows.authorship == "model-translated"
    parts = rows.task.where(is_translated, rows.task + "_").str.extract("(?P<base>.*)_(?P<code>.*)")
    rows = rows.join(parts)
    rows = rows[is_translated.groupby([rows.base, rows.model]).transform("any").astype(bool)]
    marks = [label.removeprefix(task) for label, task in zip(rows.label, rows.task, strict=True)]
    language = [_LANGUAGES.get(code, code) + mark for code, mark in zip(rows.code, marks, strict=True)]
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
        peak.assign(ylabel="Peak layer", series=peak.run, y=detail(peak, "layer")),
        objective.assign(ylabel="L at the peak layer", series=objective.run),
    ]
    data = stacked(views).sort_values("task", kind="stable").query("y != 'static'").drop(columns="model")
    data = data.assign(panel=data.label + ": " + data.ylabel, x=data.step, xlabel="Step")
    data["role"] = np.where(data.variant == "human", "people", "")
    caption = "Checkpoints in the order of the numbers in their names. L's line is k-means at the human K."
    yield Chart("dynamics", "Training dynamics", caption, "lines", data)

    layers = rows[rows.metric.isin(_BY_LAYER) & rows.depth.notna()].sort_values(["step"], kind="stable")
    name = layers.metric.map(_BY_LAYER).astype(str)
    data = layers.assign(panel=layers.run + " on " + layers.label + ": " + name, series=layers.model)
    data = data.assign(x=data.layer, xlabel="Layer", ylabel=name).sort_values("panel", kind="stable")
    yield Chart("dynamics_by_layer", "Layers over training", "A line for each checkpoint.", "lines", data)
