"""Draws a tidy data frame as a grid of panels. It knows nothing of records."""

import io
import itertools
import math
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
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
from align_eval.leaderboard._figures.colours import DISTINCT, GREYS, OTHERS
from align_eval.leaderboard._figures.fonts import fonts_for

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
    **{"panel": "", "series": "", "role": "", "model": "", "xlabel": "", "ylabel": ""},
    **{"low": np.nan, "high": np.nan, "control": False, "flagged": False},
}
_ROLES: _Styles = {
    "global": {"linestyle": "--", "marker": ""},
    "chance": {"linestyle": ":", "marker": ""},
    "noise ceiling": {"linestyle": "--", "marker": "", "color": "black"},
    "printed value": {"linestyle": "", "marker": "D", "markersize": 7, "color": "black", "zorder": 5},
    "people": {"linestyle": "", "marker": "*", "markersize": 13, "markeredgecolor": "black", "zorder": 5},
}
_NUMERIC = ("lines", "dots")
_MARKERS, _CONTROL_MARKERS = "os^vDPh", "<>d"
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
    colours: Mapping[str, str] = field(default_factory=dict)
    """By `model`, for the series whose name starts with it. In an SVG, the nth model's marks have the id model-n-*."""


def render(chart: Chart, *formats: str) -> list[bytes]:
    data = chart.data.assign(**{name: value for name, value in _DEFAULTS.items() if name not in chart.data})
    texts = ["panel", "series", "xlabel", "ylabel", *([] if chart.kind in _NUMERIC else ["x"])]
    data = data[list(dict.fromkeys(["x", "y", *_DEFAULTS]))].copy()
    data[texts] = data[texts].map(lambda text: printable(str(text)))
    title = printable(chart.title)
    families, lacking = fonts_for(
        frozenset(c for c in "".join({title, *data[texts].stack()}) if not c.isascii())
    )
    if codes := {ord(character): ascii(character)[1:-1] for character in lacking}:
        title, data[texts] = title.translate(codes), data[texts].map(lambda text: text.translate(codes))
    owners = {
        shown: model
        for shown, model, series in zip(
            data.series, data.model, chart.data.get("series", data.series), strict=True
        )
        if model in chart.colours and str(series).startswith(model)
    }
    with matplotlib.style.context(["default", _RC | {"font.family": [*families, "sans-serif"]}]):
        figure, files = _draw(replace(chart, title=title, data=data), _styles(chart, data, owners)), []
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


def _draw(chart: Chart, styles: _Styles) -> Figure:
    data, numeric = chart.data, chart.kind in _NUMERIC
    panels = list(data.groupby("panel", sort=False))
    legend = {} if chart.kind == "heat" or _is_one_a_line(data) else _legend(data, styles, chart.kind)
    rows, columns, width, height = _layout(chart.kind, data)
    legend_columns = max(1, min(6, int(width * 13 // (max(map(len, legend), default=0) + 7))))
    figure = Figure((width, height + 0.2 * math.ceil(len(legend) / legend_columns)), layout="constrained")
    figure.suptitle(textwrap.fill(chart.title, int(9 * width)), fontweight="bold")
    for place, (title, panel) in enumerate(panels):
        one_scale = place and chart.kind in ("bars", "strips") and data.xlabel.nunique() == 1
        axes = figure.add_subplot(rows, columns, place + 1, sharex=figure.axes[0] if one_scale else None)
        _KINDS[chart.kind](axes, panel, data, styles)
        axes.set(title=textwrap.fill(title, (110 if numeric else 84) // columns), xlabel=panel.xlabel.iloc[0])
        axes.set_ylabel(panel.ylabel.iloc[0])
        if not numeric:
            axes.set_yticks(range(data.x.nunique()), [textwrap.fill(x, 56) for x in data.x.unique()])
            axes.set_ylim(data.x.nunique() - 0.5, -0.5)
            axes.tick_params(axis="y", length=0, labelleft=place % columns == 0)
        # The panel below names the columns.
        if chart.kind == "heat" and place + columns < len(panels) and data.xlabel.nunique() == 1:
            axes.set(xticks=[], xlabel="")
    if legend:
        drawn = figure.legend(
            legend.values(), legend, loc="outside lower center", ncols=legend_columns, frameon=False
        )
        for entry, *parts in zip(legend.values(), drawn.get_lines(), drawn.get_texts(), strict=True):
            for part in parts:
                part.set_gid(entry.get_gid() or "")
    for n, artist in enumerate(figure.findobj(lambda artist: bool(artist.get_gid()))):
        artist.set_gid(f"{artist.get_gid()}-{n}")
    return figure


def _layout(kind: str, data: Frame) -> tuple[int, int, float, float]:
    """The rows and columns of panels, and their width and height in inches."""
    panels, series = data.panel.nunique(), data.series.nunique()
    broad = kind == "heat" and series > 6
    columns = 1 if broad else 2 if panels == 4 else min(panels, 3)
    rows = math.ceil(panels / columns)
    category = {"bars": 0.11 + 0.09 * series, "strips": 0.2, "heat": 0.27}.get(kind)
    panel_height = 0.8 + category * data.x.nunique() if category else 2.9
    upright_labels = 0.06 * min(24, data.series.str.len().max()) * (kind == "heat")
    return rows, columns, 11 if columns > 1 or broad else 7.5, 0.6 + rows * panel_height + upright_labels


def _is_one_a_line(data: Frame) -> bool:
    """Whether each category is a series of its own, which the axis then names."""
    return bool((data.x.astype(object) == data.series.astype(object)).all())


def _styles(chart: Chart, data: Frame, owners: Mapping[str, str]) -> _Styles:
    """Colour and marker both tell series apart. `owners` gives the model of each series that has one."""
    names, palette = data.series[~data.control].unique(), OTHERS if chart.colours else DISTINCT
    shades = matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(names))) if chart.ordered else palette
    pairs = zip(itertools.cycle(shades), itertools.cycle("o" if chart.ordered else _MARKERS))
    greys = zip(itertools.cycle(GREYS), itertools.cycle(_CONTROL_MARKERS))
    controls = data.series[data.control].unique()
    looks = [*zip(names, pairs, strict=False), *zip(controls, greys, strict=False)]
    styles = {name: {"color": colour, "marker": marker, "markersize": 4} for name, (colour, marker) in looks}
    places = {model: at for at, model in enumerate(chart.colours)}
    for name, model in owners.items():
        markers = _CONTROL_MARKERS if name in controls else _MARKERS
        styles[name] |= {"color": chart.colours[model], "marker": markers[places[model] % len(markers)]}
        styles[name]["gid"] = f"model-{places[model]}"
    return styles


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
    shade = min(0.16, 0.8 / len(styles))  # many bands would hide the lines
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
            axes.vlines(x, low, high, color=style["color"], linewidth=1, gid=style.get("gid"))
        elif not np.isnan(low).all():
            axes.fill_between(
                x, low, high, color=style["color"], alpha=shade, linewidth=0, gid=style.get("gid")
            )
    # A curve over depth that lacks its first layer would pass for one that spans powers of ten.
    _scale(axes.xaxis, pd.Series([0, 0.5, 1]) if panel.xlabel.iloc[0] == "Relative depth" else panel.x)
    _scale(axes.yaxis, panel.y)
    axes.grid(True)


def _bars(axes: Axes, panel: Frame, data: Frame, styles: _Styles, filled: bool = True) -> None:
    slots = 1 if _is_one_a_line(data) else len(styles)
    thickness = 0.8 / slots
    for i, (series, style) in enumerate(styles.items()):
        rows = panel[panel.series == series]
        at = pd.Index(data.x.unique()).get_indexer(rows.x) + (i % slots + 0.5) * thickness - 0.4
        if filled:
            axes.barh(at, rows.y, thickness, color=style["color"], gid=style.get("gid"))
            axes.hlines(at, rows.low, rows.high, color="black", linewidth=0.9)
        else:
            axes.plot(rows.y, at, linestyle="", **style)
            axes.hlines(at, rows.low, rows.high, color=style["color"], linewidth=1.3, gid=style.get("gid"))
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
