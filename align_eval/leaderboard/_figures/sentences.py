"""The figures of Wu and Khosla: models against each other."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from align_eval.leaderboard._figures.charts import Chart, Frame
from align_eval.leaderboard._figures.frame import stacked

_METRICS = {
    "rsa": "RSA",
    "cf_rsa": "CF-RSA",
    "procrustes": "Procrustes",
    "linear_predictivity": "Linear predictivity",
}
_WEIGHTS = {"knn": "Share of neighbours, k_prop", "geomean": "tau", "max": "tau"}
_FAMILIES = {
    "equivalence": ("Equivalence classes", ["neighbours", "anchors"]),
    "counterfactual": ("Counterfactual pairs", ["perturbed", "intact"]),
    "perturbation": ("Paraphrase and word order", ["paraphrase", "intact", "scrambled", "word_list"]),
    "off_manifold": (
        "Off the manifold",
        ["jabberwocky", "sentence", "word_list", "nonword_list", "noun", "verb", "adjective"],
    ),
}
"""Each family's title and conditions. The first condition is the one that marks a task as of the family."""
_DEPTHS = np.linspace(0, 1, 13)
_POOLED = "Each model's score is its mean over its references, leaving out controls."


def sentence_charts(frame: Frame) -> Iterator[Chart]:
    """`frame` holds scores between models, under one setting."""
    pairs = frame[frame.reference != "panel"]
    matrix = _matrix(pairs, frame[frame.main])
    pairs = pairs[~pairs.reference.isin(frame.model[frame.control])]
    if not (scales := pairs[pairs.headline & pairs.task.isin(pairs.task[pairs.metric == "nw_rsa"])]).empty:
        yield _scales(scales)
    for name, (title, conditions) in _FAMILIES.items():
        rows = pairs[pairs.task.isin(pairs.task[pairs.condition == conditions[0]])]
        rows = rows[rows.plain & rows.metric.isin(_METRICS) & rows.condition.isin(conditions)]
        if name == "counterfactual":  # there, CF-RSA is the perturbed form of RSA
            rows = rows[(rows.metric != "cf_rsa") | (rows.condition != "intact")].replace(
                {"metric": {"cf_rsa": "rsa"}}
            )
        if not rows.empty:
            names = (
                _METRICS | {"rsa": "RSA, and CF-RSA if perturbed"} if name == "counterfactual" else _METRICS
            )
            yield from _family(
                name, title, _in_order(rows, conditions).assign(measure=rows.metric.map(names))
            )
    yield matrix


def _in_order(rows: Frame, conditions: list[str]) -> Frame:
    baseline = [name for name in ("intact", "sentence") if name in conditions]
    order = {name: i for i, name in enumerate(dict.fromkeys([*baseline, *conditions, *_METRICS]))}
    places = rows.assign(first=rows.metric.map(order), last=rows.condition.map(order))
    return places.sort_values(["first", "task", "last"], kind="stable")


def _pooled(rows: Frame, by: list[str]) -> Frame:
    """The mean and range over models. Each control stays a series of its own."""
    rows = rows.assign(series=rows.series.where(rows.control, "mean of the models"))
    each = rows.groupby([*by, "series", "control", "model"], sort=False, dropna=False, as_index=False)
    pooled = each.agg({"y": "mean", "flagged": "any"}).groupby(
        [*by, "series", "control"], sort=False, dropna=False, as_index=False
    )
    return pooled.agg(
        y=("y", "mean"),
        low=("y", "min"),
        high=("y", "max"),
        flagged=("flagged", "any"),
        model=("model", "first"),
    )


def _scales(rows: Frame) -> Chart:
    local, overall = rows[rows.metric == "nw_rsa"], rows[rows.metric == "rsa"]
    views = []
    for weights, xlabel in _WEIGHTS.items():
        curve = local[local.variant == weights].assign(role="")
        chance = curve[~curve.control | curve.control.all()].assign(
            y=curve.chance, role="chance", flagged=False
        )
        lines = stacked([curve, overall.assign(role="global"), chance]).dropna(subset="y")
        views += [lines.assign(panel=lines.label + f": {weights}", x=lines.scale, xlabel=xlabel)] * bool(
            len(curve)
        )
    data = _pooled(stacked(views).sort_values("task", kind="stable"), ["panel", "xlabel", "role", "x"])
    data = data.assign(low=data.low.where(data.role == ""), ylabel="NW-RSA")
    caption = (
        f"{_POOLED} The band spans the models. Chance is far below 0, because a pair is kept if it is near "
        "in either model. A flagged point rests on few effective pairs for some pair of models."
    )
    return Chart("nw_rsa", "NW-RSA against scale", caption, "lines", data)


def _family(name: str, title: str, rows: Frame) -> Iterator[Chart]:
    bars = rows[rows.headline]
    data = _pooled(bars.assign(panel=bars.measure, x=bars.label + ": " + bars.condition), ["panel", "x"])
    yield Chart(name, title, f"At the penultimate layer. {_POOLED} Whiskers span the models.", "bars", data)

    by = ["label", "measure", "condition"]
    swept = rows[rows.depth.notna() & ~rows.control].sort_values("label", kind="stable")
    curves = [
        pd.DataFrame(
            {name: np.interp(_DEPTHS, curve.index, curve[name], np.nan, np.nan) for name in curve}
        ).assign(x=_DEPTHS, panel=f"{label}: {measure}", series=condition)
        for (label, measure, condition, _), own in swept.groupby([*by, "model"], sort=False)
        if len(curve := own.groupby("depth")[["y", "low", "high"]].mean()) > 1
    ]
    if curves:
        # A depth that one model's sweep does not reach is left out, or the mean would jump there.
        data = (
            stacked(curves).groupby(["panel", "series", "x"], sort=False).agg(lambda y: y.mean(skipna=False))
        )
        models = ", ".join(sorted(swept.model.unique()))
        caption = (
            f"The mean curve of {models}, interpolated to common depths. {_POOLED} A band is the mean of the "
            "pairs' 95% intervals."
        )
        data = data.dropna(subset="y").reset_index().assign(xlabel="Relative depth")
        yield Chart(f"{name}_by_depth", f"{title}, by depth", caption, "lines", data)


def _matrix(pairs: Frame, mains: Frame) -> Chart:
    score = ["task", "metric", "condition", "variant", "scale"]
    rows = pairs[pairs.headline & ~pairs.flagged].merge(mains[score].drop_duplicates(), on=score)
    rows = rows.sort_values(["control", "model", "reference"])
    data = rows.assign(
        panel=rows.label + ": " + rows.metric, x=rows.series, series=rows.reference, control=False
    )
    caption = "Each task's main score for the model in the row against the reference in the column."
    data = data.sort_values("task", kind="stable")
    return Chart("matrix", "Model by model", f"{caption} Each panel has its own colour scale.", "heat", data)
