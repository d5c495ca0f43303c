"""Correlates one score with models' sizes, or with any columns that the user supplies."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from align_eval._storage import replacing
from align_eval._text import text_table
from align_eval.core import Chart, Frame, Options, UsageError
from align_eval.leaderboard._figures.charts import export
from align_eval.leaderboard._one_score import Scores

SIZES = ("parameters", "flops_per_token")


def correlate(scores: Scores, against: str, columns: Frame | None = None) -> dict[str, Any]:
    """The report that is stored as JSON. `against` is a size, or the file that the `columns` are from."""
    models = list(scores.records)
    table = _sizes(scores, against) if columns is None else _matched(columns, scores)
    values = pd.Series(scores.values)
    return {
        "schema": 1,
        "score": scores.description,
        "against": against,
        "correlations": [
            _correlation(name, pd.DataFrame({"x": table[name], "y": values}).dropna()) for name in table
        ],
        "left_out": scores.left_out,
        "without_a_value": {name: [m for m in models if pd.isna(table[name].get(m))] for name in table},
        "without_a_score": [model for model in table.index if model not in (*models, *scores.left_out)],
    }


def _sizes(scores: Scores, name: str) -> Frame:
    """Sizes span orders of magnitude, where Pearson's r on the raw values follows the largest model."""
    sizes = {model: records[0].provenance.model.reported(name) for model, records in scores.records.items()}
    known = pd.Series({model: size for model, size in sizes.items() if size}, dtype=float)
    return pd.DataFrame({name: known, f"log10 {name}": np.log10(known)})


def _matched(table: Frame, scores: Scores) -> Frame:
    """A row names a model as its records do, or without the backend's prefix."""

    def resolve(name: str) -> str:
        models = [*scores.records, *scores.left_out]
        found = [name] if name in models else [model for model in models if model.partition(":")[2] == name]
        if len(found) > 1:
            raise UsageError(f"'{name}' could be {' or '.join(found)}. Write the name in full.")
        return found[0] if found else name

    table = table.rename(index=resolve)
    if len(twice := table.index[table.index.duplicated()]):
        raise UsageError(f"The table lists {twice[0]} twice.")
    return table


def _correlation(name: str, points: Frame) -> dict[str, Any]:
    found = {"column": name, "n": len(points), "points": points.to_dict("index")}
    if len(points) < 3 or points.nunique().min() < 2:
        reason = "fewer than 3 models have both values" if len(points) < 3 else "one side is constant"
        return (
            found
            | dict.fromkeys(("pearson_r", "pearson_p", "spearman_rho", "spearman_p"))
            | {"reason": reason}
        )
    (r, p), (rho, rho_p) = (
        map(float, test(points.x, points.y)) for test in (stats.pearsonr, stats.spearmanr)
    )
    return found | {"pearson_r": r, "pearson_p": p, "spearman_rho": rho, "spearman_p": rho_p}


def summary(report: Options) -> str:
    def cells(found: Options) -> list[str]:
        forms = {"pearson_r": "z.3f", "pearson_p": ".3g", "spearman_rho": "z.3f", "spearman_p": ".3g"}
        numbers = ["-" if found[name] is None else format(found[name], form) for name, form in forms.items()]
        return [found["column"], *numbers, str(found["n"]), found.get("reason", "")]

    header = ["Against", "Pearson r", "p", "Spearman rho", "p", "n", "Notes"]
    table = text_table([header, *map(cells, report["correlations"])], header[1:-1])
    return "\n".join([report["score"], table, *_unmatched(report)])


def _unmatched(report: Options) -> Iterator[str]:
    yield from (f"Left out {model}: {reason}." for model, reason in report["left_out"].items())
    for column, models in report["without_a_value"].items():
        if models and not column.startswith("log10 "):
            yield f"No {column} for: {', '.join(models)}"
    if report["without_a_score"]:
        yield f"No score for: {', '.join(report['without_a_score'])}"


def store(report: Options, folder: Path, colours: Mapping[str, str]) -> None:
    with replacing(folder / "correlation.json") as partial:
        partial.write_text(json.dumps(report, indent=1, allow_nan=False) + "\n")
    defined = [found for found in report["correlations"] if "reason" not in found]
    data = pd.DataFrame(
        point
        | {"series": model, "model": model, "xlabel": found["column"], "ylabel": "Score"}
        | {"panel": "{column}: r = {pearson_r:.3f}, p = {pearson_p:.3g}, n = {n}".format_map(found)}
        for found in defined
        for model, point in found["points"].items()
    )
    export(Chart("correlation", report["score"], "", "dots", data, colours=colours), folder)
