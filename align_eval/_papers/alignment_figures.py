"""The figures of Wu and Khosla: models against each other."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from align_eval._results import PANEL
from align_eval.core import Chart, Frame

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
_AVERAGING = "Each model's score is its mean over its references, leaving out controls."

_FIGURE_3_PANELS = {"knn": ("Binary weights", "k_prop"), "geomean": ("Graded weights", "tau")}
# Section 5.1 prints these values of Figure 3, for 16 models on DCLM and FineWeb. The paper only draws the rest.
PAPER_BY_K_PROP, PAPER_GLOBAL = {0.005: 0.10, 0.2: 0.31}, 0.53
_PRINTED = pd.DataFrame(
    [("knn", "printed value", k_prop, value) for k_prop, value in PAPER_BY_K_PROP.items()]
    + [(weights, "global", np.nan, PAPER_GLOBAL) for weights in _FIGURE_3_PANELS],
    columns=["weights", "role", "x", "y"],
).assign(series="Wu & Khosla, 16 models", control=True, flagged=False)


def alignment_charts(frame: Frame) -> Iterator[Chart]:
    """Draw the scores between models, which all have the same settings."""
    pairs = _with_nw_rsa_params(frame[frame.reference != PANEL])
    pairs = pairs[~pairs.reference.isin(frame.model[frame.control])]
    if not (
        scales := pairs[pairs.at_main_layer & pairs.task.isin(pairs.task[pairs.metric == "nw_rsa"])]
    ).empty:
        yield _scales(scales)
    for name, (title, conditions) in _FAMILIES.items():
        rows = pairs[pairs.task.isin(pairs.task[pairs.condition == conditions[0]])]
        rows = rows[~rows.params.astype(bool) & rows.metric.isin(_METRICS) & rows.condition.isin(conditions)]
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


def _with_nw_rsa_params(rows: Frame) -> Frame:
    """Add the kind of `weights`, and their `scale`, as columns."""
    return rows.assign(
        weights=rows.params.map(lambda params: params.get("weights")),
        scale=rows.params.map(lambda params: params.get("k_prop") or params.get("tau")).astype(float),
    )


def _in_order(rows: Frame, conditions: list[str]) -> Frame:
    baseline = [name for name in ("intact", "sentence") if name in conditions]
    order = {name: i for i, name in enumerate(dict.fromkeys([*baseline, *conditions, *_METRICS]))}
    places = rows.assign(first=rows.metric.map(order), last=rows.condition.map(order))
    return places.sort_values(["first", "task", "last"], kind="stable")


def _over_models(rows: Frame, by: list[str]) -> Frame:
    """Take the mean and the range over models. Each control stays a series of its own."""
    rows = rows.assign(series=rows.series.where(rows.control, "mean of the models"))
    by_model = rows.groupby([*by, "series", "control", "model"], sort=False, dropna=False, as_index=False)
    pooled = by_model.agg({"y": "mean", "flagged": "any"}).groupby(
        [*by, "series", "control"], sort=False, dropna=False, as_index=False
    )
    means = pooled.agg(
        y=("y", "mean"),
        low=("y", "min"),
        high=("y", "max"),
        flagged=("flagged", "any"),
        model=("model", "first"),
    )
    return means.assign(model=means.model.where(means.control, ""))


def _scales(rows: Frame) -> Chart:
    local, overall = rows[rows.metric == "nw_rsa"], rows[rows.metric == "rsa"]
    views = []
    for weights, xlabel in _WEIGHTS.items():
        curve = local[local.weights == weights].assign(role="")
        chance = curve[~curve.control | curve.control.all()].assign(
            y=curve.chance, role="chance", flagged=False
        )
        lines = pd.concat([curve, overall.assign(role="global"), chance], ignore_index=True).dropna(
            subset="y"
        )
        if not curve.empty:
            views.append(lines.assign(panel=lines.label + f": {weights}", x=lines.scale, xlabel=xlabel))
    data = _over_models(
        pd.concat(views, ignore_index=True).sort_values("task", kind="stable"),
        ["panel", "xlabel", "role", "x"],
    )
    data = data.assign(low=data.low.where(data.role == ""), ylabel="NW-RSA")
    caption = (
        f"{_AVERAGING} The band spans the models. Chance is far below 0, because a pair is kept if it is near "
        "in either model. A flagged point rests on few effective pairs for some pair of models."
    )
    return Chart("nw_rsa", "NW-RSA against scale", caption, "lines", data)


def _family(name: str, title: str, rows: Frame) -> Iterator[Chart]:
    bars = rows[rows.at_main_layer]
    data = _over_models(bars.assign(panel=bars.measure, x=bars.label + ": " + bars.condition), ["panel", "x"])
    yield Chart(
        name,
        title,
        f"At the penultimate layer. {_AVERAGING} Whiskers span the models.",
        "bars",
        data,
    )

    by = ["label", "measure", "condition"]
    swept = rows[rows.depth.notna() & ~rows.control].sort_values("label", kind="stable")
    curves = [
        pd.DataFrame(
            {name: np.interp(_DEPTHS, curve.index, curve[name], np.nan, np.nan) for name in curve}
        ).assign(x=_DEPTHS, panel=f"{label}: {measure}", series=condition)
        for (label, measure, condition, _), of_model in swept.groupby([*by, "model"], sort=False)
        if len(curve := of_model.groupby("depth")[["y", "low", "high"]].mean()) > 1
    ]
    if curves:
        # A depth that one model's sweep does not reach is left out, or the mean would jump there.
        data = (
            pd.concat(curves, ignore_index=True)
            .groupby(["panel", "series", "x"], sort=False)
            .agg(lambda y: y.mean(skipna=False))
        )
        models = ", ".join(sorted(swept.model.unique()))
        caption = (
            f"The mean curve of {models}, interpolated to common depths. {_AVERAGING} A band is the mean of the "
            "pairs' 95% intervals."
        )
        data = data.dropna(subset="y").reset_index().assign(xlabel="Relative depth")
        yield Chart(f"{name}_by_depth", f"{title}, by depth", caption, "lines", data, linear_x=True)


def figure_3(scores: Frame) -> Iterator[Chart]:
    """Draw Figure 3 from the built-in corpora, with a curve for each centring and the paper's printed values."""
    pairs = scores[scores.against == "model"]
    rows = pairs[pairs.at_main_layer & pairs.task.str.startswith("nwrsa_") & (pairs.reference != PANEL)]
    rows = rows[~rows.control & ~rows.reference.isin(pairs.model[pairs.control])]
    if not (rows.metric == "nw_rsa").any():
        return
    means = _over_pairs(_with_nw_rsa_params(rows[rows.metric.isin(["rsa", "nw_rsa"])]))
    overall = means[means.weights.isna()]
    data = pd.concat(
        [
            means[means.weights.isin(_FIGURE_3_PANELS)].assign(role=""),
            *(overall.assign(weights=weights, role="global") for weights in _FIGURE_3_PANELS),
            _PRINTED,
        ],
        ignore_index=True,
    ).sort_values("weights", ascending=False, kind="stable")
    titles, xlabels = zip(*data.weights.map(_FIGURE_3_PANELS), strict=True)
    caption = "The mean over pairs of models, without controls. As in the paper, a band is 1 SEM over pairs."
    data = data.assign(panel=titles, xlabel=xlabels, ylabel="NW-RSA")
    yield Chart("figure_3", "NW-RSA across geometric scales", caption, "lines", data)


def _over_pairs(rows: Frame) -> Frame:
    """Average over pairs of models. The scores are symmetric, so a pair that was run in both directions counts once."""
    rows = rows.assign(
        series=rows.label + ", " + rows.settings_label,
        pair=list(map(frozenset, zip(rows.model, rows.reference, strict=True))),
        x=rows.scale,
    )
    by = ["series", "weights", "x"]
    means = (
        rows.drop_duplicates([*by, "pair"])
        .groupby(by, dropna=False, as_index=False)
        .agg(y=("y", "mean"), sem=("y", "sem"), pairs=("y", "size"), flagged=("flagged", "any"))
    )
    counts = means.groupby("series").pairs.transform("max").astype(str)
    return means.assign(
        series=means.series + ", pairs: " + counts,
        low=means.y - means["sem"],
        high=means.y + means["sem"],
        control=False,
    )
