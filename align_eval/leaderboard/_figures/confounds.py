"""Figures of what `align-eval confounds` measures."""

from collections.abc import Iterator

import pandas as pd

from align_eval.leaderboard._figures.charts import Chart, Frame
from align_eval.leaderboard._figures.frame import detail

CONFOUNDS = ("tokens_per_item", "polysemy", "vocabulary_overlap")
"""They describe words and tokenizers, so they are selected apart from a task's scores."""


def confound_charts(frame: Frame) -> Iterator[Chart]:
    if frame.empty:
        return
    for metric, title, unit in (
        ("tokens_per_item", "Tokens per item", "Tokens"),
        ("polysemy", "Polysemy of the items", "WordNet senses"),
    ):
        if (rows := frame[frame.metric == metric]).empty:
            continue
        # The record over several tasks stands for them.
        breadth = detail(rows, "tasks").map(len)
        data = pd.DataFrame(
            {"panel": f"{row.label} ({row.protocol} protocol)", "series": f"{row.model}, mean {row.y:.2f}"}
            | {
                "model": row.model,
                "x": int(count),
                "y": items / sum(histogram.values()),
                "xlabel": unit,
                "ylabel": "Share of items",
            }
            for row in rows[breadth == breadth.max()].itertuples()
            for histogram in [row.details.own["histogram"]]
            for count, items in histogram.items()
        )
        yield Chart(metric, title, "The distribution over the task's items.", "lines", data)
    rows = frame[frame.metric == "vocabulary_overlap"].sort_values(["model", "reference"])
    data = rows.assign(x=rows.model, series=rows.reference, control=False)
    yield Chart(
        "vocabulary_overlap", "Vocabulary overlap", "The Jaccard index of two tokenizers.", "heat", data
    )
