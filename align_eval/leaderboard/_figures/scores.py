"""The charts that any task and any suite get."""

import json
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from align_eval._results import PANEL, Record
from align_eval._results.paired import estimates, weighted
from align_eval.core import Chart, Frame
from align_eval.leaderboard._figures.families import families
from align_eval.leaderboard._figures.frame import checkpoints, series_name
from align_eval.leaderboard._names import number
from align_eval.leaderboard._tables.overview import Overview
from align_eval.leaderboard._tables.table import OVERALL

_BY_SIZE = "A line joins the sizes of one family. A level line has no known size."
_LONGEST_LABEL = 44
"""A longer name goes in the legend, and not beside its point."""


def suite_chart(overview: Overview) -> Iterator[Chart]:
    if not overview.overall:
        return
    points = []
    ranked = [row for row in overview.overall.rows if row.rank]
    for title, weights in overview.means.items():
        means = estimates([weighted(overview.terms[row.model], weights) or () for row in ranked])
        for row, (value, margin) in zip(ranked, means, strict=True):
            name, margin = series_name(row.model, control=row.control), np.nan if margin is None else margin
            points.append(
                {"panel": title, "model": row.model, "control": row.control, "x": name, "series": name}
                | {
                    "y": value,
                    "low": value - margin,
                    "high": value + margin,
                    "xlabel": "Score, where 0 is chance",
                }
            )
    name = "_".join(["overall", overview.overall.score, *overview.overall.file_tags])
    yield Chart(name, overview.overall.title, "With 95% intervals.", "strips", pd.DataFrame(points))
    records = {row.model: row.records[0] for row in ranked}
    if points:
        overall = pd.DataFrame(point for point in points if point["panel"] == OVERALL)
        yield _overall_by_size(f"{name}_by_size", f"{overview.overall.title} by model size", overall, records)
    steps = [
        point | {"x": records[model].step, "series": records[model].run, "xlabel": "Step", "ylabel": "Score"}
        for model in checkpoints(records.values())
        for point in points
        if point["model"] == model
    ]
    if steps:
        title = f"{overview.overall.title} over training"
        yield _by_step(f"{name}_by_step", title, pd.DataFrame(steps).drop(columns="model"))


def _overall_by_size(name: str, title: str, overall: Frame, records: Mapping[str, Record]) -> Chart:
    """Checkpoints are left out, since they have a figure by step. Controls would flatten the scale."""
    controls = overall.y[overall.control]
    baseline = f" and the best control has {number(controls.max())}" if len(controls) else ""
    overall = overall[~overall.control & ~overall.model.isin(checkpoints(records.values()))]
    family = families(records[model] for model in overall.model)
    sizes = overall.model.map(lambda model: records[model].provenance.model.reported("parameters"))
    short = overall.series.astype(object).str.replace(r"^(\w+:)[^/]+/(?=[^/]+$)", r"\1", regex=True)
    labels = short.where(~short.duplicated(keep=False), overall.series)
    data = overall.assign(
        x=sizes.astype(float),
        size_family=[family.get(model, "") for model in overall.model],
        point_label=labels.where(sizes.notna() & (labels.str.len() <= _LONGEST_LABEL), ""),
        panel="",
        xlabel="Parameters",
        ylabel=f"Overall score, where 0 is chance{baseline}",
    )
    has_sizes = data.x.nunique() > 1
    return Chart(name, title, f"With 95% intervals. {_BY_SIZE}", "dots", data if has_sizes else data.iloc[:0])


def score_charts(rows: Frame, family: Mapping[str, str]) -> Iterator[Chart]:
    """Draw scores against data, all under one protocol, by layer, by model size and by training step."""
    rows = _of_main_scores(rows)
    for metric, scores in rows[(rows.run == "") & (rows.authorship != "model-translated")].groupby("metric"):
        panel = scores.label.where(scores.variant == "", scores.label + " " + scores.variant)
        scores = scores.assign(panel=panel + _beyond(scores), ylabel=metric)
        yield from (_by_layer(metric, scores), _by_size(metric, scores[scores.headline], family))
    steps = rows[rows.headline & (rows.run != "")].sort_values(["task", "run", "step"], kind="stable")
    data = steps.assign(panel=steps.label, ylabel=steps.score, series=steps.run, x=steps.step, xlabel="Step")
    data = data.assign(panel=data.panel + ": " + data.score).drop(columns="model")
    yield _by_step("scores_by_step", "Main scores over training", data)


def _beyond(rows: Frame) -> Frame:
    """What a panel's title adds where covariates were partialled out."""
    return (", beyond " + rows.beyond).where(rows.beyond != "", "")


def _by_step(name: str, title: str, data: Frame) -> Chart:
    """The axis is linear unless most checkpoints are early ones, as where their steps double."""
    is_even = not data.empty and 4 * np.median(data.x.unique()) >= data.x.max()
    return Chart(name, title, "Bands are 95% intervals.", "lines", data, linear_x=bool(is_even))


def channel_chart(rows: Frame) -> Chart:
    """Draw the scores that single channels have, such as regions of the brain, beside their noise ceilings."""
    place = ["task", "model", "layer"]
    rows = rows.merge(rows[rows.headline][place].drop_duplicates(), on=place)
    rows = rows.assign(x=rows.params.map(lambda params: params.get("channel"))).dropna(subset="x")
    rows = rows.assign(panel=rows.label + _beyond(rows), xlabel=rows.metric, role="")
    ceilings = rows[["panel", "x", "xlabel", "ceiling"]].dropna().drop_duplicates(["panel", "x"])
    ceilings = ceilings.assign(
        y=ceilings.ceiling, role="noise ceiling", series="", model="", control=False, flagged=False
    )
    caption = "Each channel at its own best layer, which is chosen on other rows. With 95% intervals."
    data = pd.concat([rows, ceilings], ignore_index=True)
    return Chart("scores_by_channel", "Scores by channel", caption, "bars", data)


def model_matrix(rows: Frame) -> Chart:
    """Draw each task's main score between models, with each model against each of its references."""
    rows = rows[~rows.in_grid]
    rows = rows.assign(params=rows.params.map(lambda params: json.dumps(params, sort_keys=True)))
    score = ["task", "metric", "condition", "params"]
    pairs = rows[rows.at_main_layer & ~rows.flagged & (rows.reference != PANEL)]
    pairs = pairs.merge(rows[rows.main][score].drop_duplicates(), on=score)
    pairs = pairs.sort_values(["control", "model", "reference"])
    data = pairs.assign(
        panel=pairs.label + ": " + pairs.metric, x=pairs.series, series=pairs.reference, control=False
    ).sort_values("task", kind="stable")
    caption = "Each task's main score for the model in the row against the reference in the column."
    return Chart("matrix", "Model by model", f"{caption} Each panel has its own colour scale.", "heat", data)


def layer_grid(rows: Frame) -> Chart:
    """Draw the scores between two models, with each layer against each."""
    rows = _of_main_scores(rows)
    rows = rows[rows.in_grid & (rows.reference != PANEL) & ~rows.flagged]
    rows = rows.assign(at=pd.to_numeric(rows.reference_layer, errors="coerce")).sort_values(["depth", "at"])
    data = rows.assign(
        panel=rows.label + ": " + rows.score + " of " + rows.model + " against " + rows.reference,
        x=rows.layer.astype(str),
        series=rows.reference_layer,
        xlabel="Layer of " + rows.reference,
        ylabel="Layer of " + rows.model,
        control=False,
    ).drop(columns="model")
    caption = "Each panel has its own colour scale."
    return Chart(
        "layer_by_layer", "Layer by layer", caption, "heat", data.sort_values("panel", kind="stable")
    )


def _of_main_scores(rows: Frame) -> Frame:
    """Keep the main scores, at every layer. A task that has none keeps its scores without params."""
    is_main = rows.headline.groupby([rows.task, rows.score]).transform("any").astype(bool)
    has_main = rows.headline.groupby(rows.task).transform("any").astype(bool)
    return rows[is_main | (~has_main & ~rows.params.astype(bool))]


def _by_layer(metric: str, scores: Frame) -> Chart:
    depths = scores.groupby(["panel", "model"]).depth.transform("count")
    # Beside whole curves, one layer is no curve. The published scores that the package carries have only one.
    is_curve = scores.depth.notna() & (depths >= min(2, depths.max()))
    curves = _where_any(scores[is_curve | ((depths == 0) & (scores.layer == "static"))], "depth")
    ceilings = (
        scores[scores.panel.isin(curves.panel)]
        .dropna(subset="ceiling")
        .groupby("panel", as_index=False)
        .ceiling.max()
    )
    ceilings = ceilings.assign(
        y=ceilings.ceiling, role="noise ceiling", series="", control=False, flagged=False
    )
    data = pd.concat([curves.assign(x=curves.depth, role=""), ceilings], ignore_index=True).assign(
        xlabel="Relative depth", ylabel=metric
    )
    caption = (
        "From the first hidden state to the last. Bands are 95% intervals, and a level line with a marker is a "
        "model that has one layer."
    )
    return Chart(f"{metric}_by_layer", f"{metric} by layer", caption, "lines", data, linear_x=True)


def _by_size(metric: str, headlines: Frame, family: Mapping[str, str]) -> Chart:
    sized = _where_any(headlines, "parameters")
    data = sized.assign(
        x=sized.parameters, xlabel="Parameters", size_family=[family.get(model, "") for model in sized.model]
    )
    caption = f"The main score, with 95% intervals. {_BY_SIZE}"
    return Chart(f"{metric}_by_size", f"{metric} by model size", caption, "dots", data)


def _where_any(rows: Frame, column: str) -> Frame:
    """Keep the panels in which some model has a value in the column."""
    return rows[rows.panel.isin(rows.panel[rows[column].notna()])]
