"""Figure 3 of Wu and Khosla, drawn from a run on the built-in corpora, with the values that they print."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from align_eval._results import PANEL
from align_eval.leaderboard._figures.charts import Chart, Frame
from align_eval.leaderboard._figures.frame import stacked

_PANELS = {"knn": ("Binary weights", "k_prop"), "geomean": ("Graded weights", "tau")}
# Section 5.1, for 16 models on DCLM and FineWeb. The rest of the figure is only drawn there.
PAPER_BY_K_PROP, PAPER_GLOBAL = {0.005: 0.10, 0.2: 0.31}, 0.53
_PRINTED = pd.DataFrame(
    [("knn", "printed value", k_prop, value) for k_prop, value in PAPER_BY_K_PROP.items()]
    + [(weights, "global", np.nan, PAPER_GLOBAL) for weights in _PANELS],
    columns=["weights", "role", "x", "y"],
).assign(series="Wu & Khosla, 16 models", control=True, flagged=False)


def figure_3(pairs: Frame) -> Iterator[Chart]:
    """`pairs` holds scores between two models, under any centrings."""
    rows = pairs[pairs.headline & pairs.task.str.startswith("nwrsa_") & (pairs.reference != PANEL)]
    rows = rows[~rows.control & ~rows.reference.isin(pairs.model[pairs.control])]
    if not (rows.metric == "nw_rsa").any():
        return
    means = _over_pairs(rows[rows.metric.isin(["rsa", "nw_rsa"])])
    overall = means[means.weights.isna()]
    data = stacked(
        [
            means[means.weights.isin(_PANELS)].assign(role=""),
            *(overall.assign(weights=weights, role="global") for weights in _PANELS),
            _PRINTED,
        ]
    ).sort_values("weights", ascending=False, kind="stable")
    titles, xlabels = zip(*data.weights.map(_PANELS), strict=True)
    caption = "The mean over pairs of models, without controls. As in the paper, a band is 1 SEM over pairs."
    data = data.assign(panel=titles, xlabel=xlabels, ylabel="NW-RSA")
    yield Chart("figure_3", "NW-RSA across geometric scales", caption, "lines", data)


def _over_pairs(rows: Frame) -> Frame:
    """The scores are symmetric, so a pair that was run in both directions counts once."""
    rows = rows.assign(
        series=rows.label + ", " + rows.setting,
        pair=list(map(frozenset, zip(rows.model, rows.reference, strict=True))),
        weights=rows.variant,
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
