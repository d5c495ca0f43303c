"""Draws a tidy data frame as a grid of panels. It knows nothing of records."""

import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from align_eval._storage import replacing
from align_eval._text import printable

Frame: TypeAlias = Any
_Styles: TypeAlias = dict[str, dict[str, Any]]

_RC: Any = {
    "text.parse_math": False,  # a model's name may hold dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "align-eval",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.92",
}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_DEFAULTS: dict[str, Any] = {
    **{"panel": "", "series": "", "role": "", "xlabel": "", "ylabel": ""},
    **{"low": np.nan, "high": np.nan, "control": False, "flagged": False},
}
_ROLES: _Styles = {
    "global": {"linestyle": "--", "marker": ""},
    "chance": {"linestyle": ":", "marker": ""},
    "people": {"linestyle": "", "marker": "*", "markersize": 13, "markeredgecolor": "black", "zorder": 5},
}
_FLAGGED: dict[str, Any] = {"linestyle": "", "marker": "x", "markersize": 8, "color": "black", "zorder": 6}


@dataclass(frozen=True)
class Chart:
    """`data` has the columns `x` and `y`, and any of `_DEFAULTS`. Everything is drawn in its order.

    lines: `y` over `x`; a row without an `x` is a level line.    dots: the same, not joined.
    bars: `y` for each category `x`.    strips: the same, as dots.    heat: `y` for each `x` and `series`.
    """

    name: str
    title: str
    caption: str
    kind: Literal["lines", "dots", "bars", "strips", "heat"]
    data: Frame
    ordered: bool = False
    """Whether the series form a sequence, which their colours then follow."""


def render(chart: Chart, *formats: str) -> list[bytes]:
    with matplotlib.style.context(["default", _RC]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, files = _draw(chart), []
        for form in formats:
            figure.savefig(file := io.BytesIO(), format=form, metadata=_UNDATED.get(form))
            figure.set_layout_engine("none")  # laying out costs more than drawing
            files.append(file.getvalue())
    return files


def export(chart: Chart, folder: Path) -> bytes:
    """Writes the chart as SVG and PDF, and returns the SVG."""
    files = render(chart, *_UNDATED)
    for form, content in zip(_UNDATED, files, strict=True):
        with replacing(folder / f"{chart.name}.{form}") as file:
            file.write_bytes(content)
    return files[0]


def _draw(chart: Chart) -> Figure:
    data = chart.data.assign(**{name: value for name, value in _DEFAULTS.items() if name not in chart.data})
    numeric = chart.kind in ("lines", "dots")
    texts = ["panel", "series", "xlabel", "ylabel", *([] if numeric else ["x"])]
    data[texts] = data[texts].map(lambda text: printable(str(text)))
    panels, styles = list(data.groupby("panel", sort=False)), _styles(data, chart.ordered)
    legend = {} if chart.kind == "heat" else _legend(data, styles, chart.kind)
    rows, columns, width, height = _layout(chart.kind, data)
    legend_columns = max(1, min(6, int(width * 13 // (max(map(len, legend), default=0) + 7))))
    figure = Figure((width, height + 0.2 * math.ceil(len(legend) / legend_columns)), layout="constrained")
    figure.suptitle(textwrap.fill(printable(chart.title), int(9 * width)), fontweight="bold")
    for place, (title, panel) in enumerate(panels):
        one_scale = place and chart.kind == "bars" and data.xlabel.nunique() == 1
        axes = figure.add_subplot(rows, columns, place + 1, sharex=figure.axes[0] if one_scale else None)
        _KINDS[chart.kind](axes, panel, data, styles)
        axes.set(title=textwrap.fill(title, (110 if numeric else 84) // columns), xlabel=panel.xlabel.iloc[0])
        axes.set_ylabel(panel.ylabel.iloc[0])
        if not numeric:
            axes.set_yticks(range(data.x.nunique()), [textwrap.fill(x, 42) for x in data.x.unique()])
            axes.set_ylim(data.x.nunique() - 0.5, -0.5)
            axes.tick_params(axis="y", length=0, labelleft=place % columns == 0)
        if chart.kind == "heat" and place + columns < len(panels):  # the panel below names the columns
            axes.set(xticks=[], xlabel="")
    if legend:
        figure.legend(
            legend.values(), legend, loc="outside lower center", ncols=legend_columns, frameon=False
        )
    return figure


def _layout(kind: str, data: Frame) -> tuple[int, int, float, float]:
    """The rows and columns of panels, and their width and height in inches."""
    panels, series = data.panel.nunique(), data.series.nunique()
    broad = kind == "heat" and series > 6
    columns = 1 if broad else 2 if panels == 4 else min(panels, 3)
    rows = math.ceil(panels / columns)
    category = {"bars": 0.11 + 0.09 * series, "strips": 0.27, "heat": 0.27}.get(kind)
    panel_height = 0.8 + category * data.x.nunique() if category else 2.9
    upright_labels = 0.06 * min(24, data.series.str.len().max()) * (kind == "heat")
    return rows, columns, 11 if columns > 1 or broad else 7.5, 0.6 + rows * panel_height + upright_labels


def _styles(data: Frame, ordered: bool) -> _Styles:
    """Colour and marker both tell series apart. Controls are grey."""
    names = data.series[~data.control].unique()
    distinct = [
        matplotlib.colormaps["tab20"](i) for start in (0, 1) for i in range(start, 20, 2) if i // 2 != 7
    ]
    colours = matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(names))) if ordered else distinct
    pairs = zip(itertools.cycle(colours), itertools.cycle("o" if ordered else "os^vDPh"))
    greys = zip(itertools.cycle(("0.62", "0.2", "0.8")), itertools.cycle("<>d"))
    looks = [*zip(names, pairs, strict=False), *zip(data.series[data.control].unique(), greys, strict=False)]
    return {name: {"color": colour, "marker": marker, "markersize": 4} for name, (colour, marker) in looks}


def _legend(data: Frame, styles: _Styles, kind: str) -> dict[str, Line2D]:
    form: dict[str, Any] = {"marker": "s", "markersize": 9, "linestyle": ""} if kind == "bars" else {}
    entries = {name: style | form for name, style in styles.items() if name}
    entries |= {role: {"color": "0.3"} | _ROLES[role] for role in data.role.unique() if role}
    entries |= {"flagged: unreliable": _FLAGGED} if data.flagged.any() else {}
    return {name: Line2D([], [], **style) for name, style in entries.items()}


def _scale(axis: Any, values: Any) -> None:
    """Logarithmic for positive values that span a wide range, and with ticks in plain digits."""
    values = values.dropna().astype(float)
    positive, set_scale = values[values > 0], getattr(axis.axes, f"set_{axis.axis_name}scale")
    # Scores near 0 span many powers of ten too, and are better left on a linear axis.
    wide = len(positive) and values.min() >= 0 and positive.max() > 10 * positive.min()
    if wide and (values.max() > 50 or (axis.axis_name == "x" and values.min() > 0)):
        set_scale(
            **{"value": "log"} if values.min() > 0 else {"value": "symlog", "linthresh": positive.min()}
        )
        if values.min() > 0 and values.max() < 300 * values.min():
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_minor_formatter(NullFormatter())
    else:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=bool((values % 1 == 0).all())))
    large = values.abs().max() >= 1e4
    axis.set_major_formatter(
        EngFormatter(sep="") if large else FuncFormatter(lambda at, _: f"{round(at, 9):zg}")
    )


def _lines(axes: Axes, panel: Frame, data: Frame, styles: _Styles, joined: bool = True) -> None:
    for (series, role), rows in panel.groupby(["series", "role"], sort=False):
        line = {"linewidth": 1.3, "markevery": 1 + len(rows) // 15}
        style = (
            styles[series] | (line if joined else {"linestyle": "", "markersize": 7}) | _ROLES.get(role, {})
        )
        for level in rows.y[rows.x.isna()]:
            axes.axhline(level, **styles[series] | line | _ROLES.get(role, {}))
        rows = rows.dropna(subset="x").sort_values("x", kind="stable")
        x, y, low, high = (rows[name].to_numpy(float) for name in ("x", "y", "low", "high"))
        axes.plot(x, y, **style)
        axes.plot(x[rows.flagged], y[rows.flagged], **_FLAGGED)
        if not joined:
            axes.vlines(x, low, high, color=style["color"], linewidth=1)
        elif not np.isnan(low).all():
            axes.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)
    _scale(axes.xaxis, panel.x)
    _scale(axes.yaxis, panel.y)
    axes.grid(True)


def _bars(axes: Axes, panel: Frame, data: Frame, styles: _Styles, filled: bool = True) -> None:
    thickness = 0.8 / len(styles)
    for i, (series, style) in enumerate(styles.items()):
        rows = panel[panel.series == series]
        at = pd.Index(data.x.unique()).get_indexer(rows.x) + (i + 0.5) * thickness - 0.4
        if filled:
            axes.barh(at, rows.y, thickness, color=style["color"])
            axes.hlines(at, rows.low, rows.high, color="black", linewidth=0.9)
        else:
            axes.plot(rows.y, at, linestyle="", alpha=0.7, **style)
    if filled:
        axes.axvline(0, color="black", linewidth=0.6)
        for between in range(1, data.x.nunique()):  # or a bar of length 0 would seem to part two categories
            axes.axhline(between - 0.5, color="0.85", linewidth=0.6)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(True, axis="x" if filled else "both")


def _heat(axes: Axes, panel: Frame, data: Frame, styles: _Styles) -> None:
    rows, columns = list(data.x.unique()), list(data.series.unique())
    columns.sort(key=lambda name: rows.index(name) if name in rows else len(rows))  # gives a diagonal
    table = panel.pivot_table("y", "x", "series").reindex(index=rows, columns=columns)
    values = table.to_numpy(float)
    axes.pcolormesh(*(np.arange(n) for n in values.shape[::-1]), values, cmap="Blues")
    dark = 0.4 * np.nanmin(values) + 0.6 * np.nanmax(values)
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            colour = "white" if value > dark else "black"
            size = min(8, 170 / values.shape[1])
            axes.text(column, row, f"{value:z.2f}", ha="center", va="center", color=colour, fontsize=size)
    labels = [textwrap.fill(name, 24) for name in columns]
    axes.set_xticks(range(len(columns)), labels, rotation=90 * (max(map(len, columns)) > 8))


_KINDS: dict[str, Callable[[Axes, Frame, Frame, _Styles], None]] = {
    "lines": _lines,
    "dots": partial(_lines, joined=False),
    "bars": _bars,
    "strips": partial(_bars, filled=False),
    "heat": _heat,
}
