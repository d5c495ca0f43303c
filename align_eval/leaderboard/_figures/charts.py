"""Draws a `Chart` with matplotlib, as a grid of panels. It knows nothing of records."""

import io
import itertools
import logging
import math
import textwrap
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from align_eval._storage import replacing
from align_eval._text import printable
from align_eval.core import Chart, Frame
from align_eval.leaderboard._figures.colours import DISTINCT, GREYS, OTHERS
from align_eval.leaderboard._figures.labels import place_labels

log = logging.getLogger("align_eval")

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
_FONT = "DejaVu Sans"
_METADATA_WITHOUT_DATES = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_OPTIONAL_COLUMNS: dict[str, Any] = {
    **{"panel": "", "series": "", "role": "", "model": "", "xlabel": "", "ylabel": ""},
    **{"size_family": "", "point_label": ""},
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
_MARKERS, _CONTROL_MARKERS = "os^vDPh", "<>dXp"
_FLAGGED: dict[str, Any] = {"linestyle": "", "marker": "x", "markersize": 8, "color": "black", "zorder": 6}
_NAME_WIDTH = 48
"""A longer name wraps, in a legend or on an axis."""


def render(chart: Chart, *formats: str, creator: str = "align-eval") -> list[bytes]:
    data = chart.data.assign(
        **{name: value for name, value in _OPTIONAL_COLUMNS.items() if name not in chart.data}
    )
    texts = ["panel", "series", "xlabel", "ylabel", "point_label", *([] if chart.kind in _NUMERIC else ["x"])]
    data = data[list(dict.fromkeys(["x", "y", *_OPTIONAL_COLUMNS]))].copy()
    data[texts] = data[texts].map(lambda text: printable(str(text)))
    title = printable(chart.title)
    families, lacking = _fonts_for(
        frozenset(c for c in "".join({title, *data[texts].stack()}) if not c.isascii())
    )
    if codes := {ord(character): ascii(character)[1:-1] for character in lacking}:
        title, data[texts] = title.translate(codes), data[texts].map(lambda text: text.translate(codes))
    # The font of another script may have no bold.
    fonts = {
        "font.family": [*families, "sans-serif"],
        "figure.titleweight": "normal" if families[1:] else "bold",
    }
    with matplotlib.style.context(["default", _RC | fonts]):
        figure, files = _draw(replace(chart, title=title, data=data), _styles(data, chart.colours)), []
        for form in formats:
            metadata = {"Creator": creator, **_METADATA_WITHOUT_DATES.get(form, {})}
            figure.savefig(file := io.BytesIO(), format=form, metadata=metadata)
            figure.set_layout_engine("none")  # laying out costs more than drawing
            files.append(file.getvalue())
    return files


def export(chart: Chart, folder: Path, creator: str = "align-eval") -> bytes:
    """Write the chart as SVG and PDF, and return the SVG."""
    files = render(chart, *_METADATA_WITHOUT_DATES, creator=creator)
    for form, content in zip(_METADATA_WITHOUT_DATES, files, strict=True):
        with replacing(folder / f"{chart.name}.{form}") as file:
            file.write_bytes(content)
    return files[0]


def _draw(chart: Chart, styles: _Styles) -> Figure:
    data, numeric = chart.data, chart.kind in _NUMERIC
    panels = list(data.groupby("panel", sort=False))
    legend = (
        {}
        if chart.kind == "heat" or _has_a_series_for_each_category(data)
        else _legend(data, styles, chart.kind)
    )
    rows, columns, width, height = _layout(chart.kind, data)
    names = [textwrap.fill(name, _NAME_WIDTH) for name in legend]
    longest = max((len(line) for name in names for line in name.split("\n")), default=0)
    legend_columns = max(1, min(6, int(width * 13 // (longest + 7))))
    in_columns = np.array_split([0.05 + 0.15 * _line_count(name) for name in names], legend_columns)
    figure = Figure((width, height + max(map(sum, in_columns))), layout="constrained")
    figure.suptitle(textwrap.fill(chart.title, int(9 * width)))
    # Of many narrow panels, the first is the summary.
    grid = figure.add_gridspec(rows, columns, width_ratios=[1.8 if columns > 4 else 1] + [1] * (columns - 1))
    for place, (title, panel) in enumerate(panels):
        one_scale = place and chart.kind in ("bars", "strips") and data.xlabel.nunique() == 1
        axes = figure.add_subplot(grid[place], sharex=figure.axes[0] if one_scale else None)
        _KINDS[chart.kind](axes, panel, chart, styles)
        axes.set(
            title=textwrap.fill(title, (110 if numeric else 84) // columns, break_long_words=columns <= 3),
            xlabel=textwrap.fill(panel.xlabel.iloc[0], 110 // columns),
        )
        axes.set_ylabel(textwrap.fill(panel.ylabel.iloc[0], int(10.5 * height / rows)))
        if columns > 3:  # Narrow panels share one label.
            axes.set_xlabel(panel.xlabel.iloc[0] if place == 0 else "")
        if not numeric:
            heights = _row_heights(chart.kind, data)
            axes.set_yticks(_row_middles(chart.kind, data), [_category(x) for x in heights.index])
            axes.set_ylim(heights.sum() - 0.5, -0.5)
            axes.tick_params(axis="y", length=0, labelleft=place % columns == 0)
        # The panel below names the columns.
        if chart.kind == "heat" and place + columns < len(panels) and data.xlabel.nunique() == 1:
            axes.set(xticks=[], xlabel="")
    if legend:
        drawn = figure.legend(
            legend.values(), names, loc="outside lower center", ncols=legend_columns, frameon=False
        )
        for entry, *parts in zip(legend.values(), drawn.get_lines(), drawn.get_texts(), strict=True):
            for part in parts:
                part.set_gid(entry.get_gid() or "")
    if data.point_label.any():
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
        for axes in figure.axes:
            place_labels(axes)
    for n, artist in enumerate(figure.findobj(lambda artist: bool(artist.get_gid()))):
        artist.set_gid(f"{artist.get_gid()}-{n}")
    return figure


def _category(name: str) -> str:
    return textwrap.fill(name, _NAME_WIDTH)


def _row_heights(kind: str, data: Frame) -> Frame:
    """Each category's height, which is 1 unless it is a strip that needs room for a wrapped name."""
    lines = {name: _line_count(_category(name)) for name in data.x.unique()}
    return pd.Series({name: 0.2 + 0.8 * n if kind == "strips" else 1.0 for name, n in lines.items()})


def _row_middles(kind: str, data: Frame) -> Frame:
    heights = _row_heights(kind, data)
    return heights.cumsum() - heights / 2 - 0.5


def _line_count(text: str) -> int:
    return 1 + text.count("\n")


def _layout(kind: str, data: Frame) -> tuple[int, int, float, float]:
    """Choose the rows and columns of panels, and their width and height in inches."""
    panels, series = data.panel.nunique(), data.series.nunique()
    broad = kind == "heat" and series > 6
    columns = 1 if broad else 2 if panels == 4 else min(panels, 3)
    if kind == "strips" and panels <= 6 and data.xlabel.nunique() == 1 and data.x.nunique() > 12:
        columns = panels  # A long list of names is given once.
    rows = math.ceil(panels / columns)
    if kind in _NUMERIC:
        if data.point_label.nunique() > 6:
            return rows, columns, 10, 0.6 + 6.2 * rows
        panel_height = 2.9
    elif kind == "strips":
        panel_height = 0.8 + 0.2 * _row_heights(kind, data).sum()
    else:
        tallest = max(_line_count(_category(name)) for name in data.x.unique())
        category = 0.11 + 0.09 * series if kind == "bars" else 0.27
        panel_height = 0.8 + max(category, 0.16 * tallest) * data.x.nunique()
    upright_labels = 0.06 * min(24, data.series.str.len().max()) if kind == "heat" else 0
    return rows, columns, 11 if columns > 1 or broad else 7.5, 0.6 + rows * panel_height + upright_labels


def _has_a_series_for_each_category(data: Frame) -> bool:
    """Whether each category is a series of its own, which the axis then names."""
    return bool((data.x.astype(object) == data.series.astype(object)).all())


def _styles(data: Frame, colours: Mapping[str, str]) -> _Styles:
    """Give each series a colour and a marker. In an SVG, the marks of the nth model get the ids model-n-*."""
    names, palette = data.series[~data.control].unique(), OTHERS if colours else DISTINCT
    pairs = zip(itertools.cycle(palette), itertools.cycle(_MARKERS))
    greys = zip(itertools.cycle(GREYS), itertools.cycle(_CONTROL_MARKERS))
    controls = data.series[data.control].unique()
    looks = [*zip(names, pairs, strict=False), *zip(controls, greys, strict=False)]
    styles = {name: {"color": colour, "marker": marker, "markersize": 4} for name, (colour, marker) in looks}
    places = {model: at for at, model in enumerate(colours)}
    of_models = data[data.model.isin(colours)]
    for name, model in zip(of_models.series, of_models.model, strict=True):
        markers = _CONTROL_MARKERS if name in controls else _MARKERS
        styles[name] |= {"color": colours[model], "marker": markers[places[model] % len(markers)]}
        styles[name]["gid"] = f"model-{places[model]}"
    # Where each point has its name beside it, colour is free to show the family, and a model alone is hollow.
    if data.point_label.any() and data.size_family.any():
        kin = data[data.size_family != ""].groupby("size_family", sort=False).series
        for colour, (_, members) in zip(itertools.cycle(DISTINCT), kin):
            for name in members:
                styles[name] |= {"color": colour}
        for name in data.series[(data.size_family == "") & (data.point_label != "")]:
            styles[name] |= {"color": "0.45", "markerfacecolor": "white", "zorder": 1.9}
        for name in data.series[data.point_label != ""]:
            styles[name] |= {"marker": "o"}
        for name in data.series[data.x.isna()]:
            styles[name] |= {"color": "0.45", "linestyle": "--"}
    return styles


def _legend(data: Frame, styles: _Styles, kind: str) -> dict[str, Line2D]:
    form: dict[str, Any] = {"marker": "s", "markersize": 9, "linestyle": ""} if kind == "bars" else {}
    unlabelled = set(data.series[data.point_label == ""])
    entries: _Styles = {
        name: style | {"markersize": 5} | form
        for name, style in styles.items()
        if name and name in unlabelled
    }
    if kind == "dots":  # Only a level line is drawn as a line.
        entries |= {
            name: entries[name] | {"linestyle": ""}
            for name in set(data.series[data.x.notna()]) & set(entries)
        }
    entries |= {role: {"color": "0.3"} | _ROLES[role] for role in data.role.unique() if role}
    entries |= {"flagged: unreliable": _FLAGGED} if data.flagged.any() else {}
    return {name: Line2D([], [], **style) for name, style in entries.items()}


def _scale(axis: Any, values: Any) -> None:
    """Make the axis logarithmic if its values are positive and span a wide range, and label it in plain digits."""
    values = values.dropna().astype(float)
    positive, set_scale = values[values > 0], getattr(axis.axes, f"set_{axis.axis_name}scale")
    # Scores near 0 span many powers of ten too, and are better left on a linear axis.
    wide = len(positive) and values.min() >= 0 and positive.max() > 10 * positive.min()
    if wide and (values.max() > 50 or (axis.axis_name == "x" and values.min() > 0)):
        set_scale(
            **{"value": "log"}
            if values.min() > 0
            else {"value": "symlog", "linthresh": 10 ** np.floor(np.log10(positive.min()))}
        )
        if values.min() > 0 and values.max() < 300 * values.min():
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_minor_formatter(NullFormatter())
    else:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=bool((values % 1 == 0).all())))
    large = values.abs().max() >= 1e4
    # Model sizes are given in billions, and not in gigas.
    short = EngFormatter(sep="")
    axis.set_major_formatter(
        FuncFormatter(lambda at, _: short.format_eng(at).replace("G", "B") if large else f"{round(at, 9):zg}")
    )


def _lines(axes: Axes, panel: Frame, chart: Chart, styles: _Styles, joined: bool = True) -> None:
    shade = min(0.16, 0.8 / len(styles))  # many bands would hide the lines
    for (series, role), rows in panel.groupby(["series", "role"], sort=False):
        line = {"linewidth": 1.3, "markevery": 1 + len(rows) // 15}
        style = (
            styles[series] | (line if joined else {"linestyle": "", "markersize": 7}) | _ROLES.get(role, {})
        )
        for level in rows.y[rows.x.isna()]:
            behind = {} if role else {"linewidth": 0.7, "zorder": 1.8}  # or level lines would hide the curves
            axes.axhline(level, **styles[series] | line | behind | _ROLES.get(role, {}))
        rows = rows.dropna(subset="x").sort_values("x", kind="stable")
        x, y, low, high = (rows[name].to_numpy(float) for name in ("x", "y", "low", "high"))
        axes.plot(x, y, **style)
        axes.plot(x[rows.flagged], y[rows.flagged], **_FLAGGED)
        if not joined:
            axes.vlines(
                x, low, high, color=style["color"], linewidth=1, alpha=0.5, zorder=1, gid=style.get("gid")
            )
        elif not np.isnan(low).all():
            axes.fill_between(
                x, low, high, color=style["color"], alpha=shade, linewidth=0, gid=style.get("gid")
            )
        for name, *point in zip(rows.point_label, x, y, strict=True):
            if name:
                _label(axes, name, point, style)
    for _, family in panel[panel.size_family != ""].sort_values("x").groupby("size_family"):
        colours = {styles[name]["color"] for name in family.series}
        colour = colours.pop() if len(colours) == 1 else "0.6"
        axes.plot(family.x, family.y, color=colour, linewidth=1.5, zorder=1.5)
    if panel.point_label.any():
        axes.margins(x=0.14, y=0.08)
    # A curve over depth that lacks its first layer would pass for one that spans powers of ten.
    _scale(axes.xaxis, pd.Series([0, 0.5, 1]) if chart.linear_x else panel.x)
    _scale(axes.yaxis, panel.y)
    axes.grid(True)


def _label(axes: Axes, name: str, point: list[float], style: dict[str, Any]) -> None:
    """`place_labels` moves it off its point. It is in the point's colour, made dark enough to read."""
    colour = tuple(0.7 * np.array(to_rgb(style["color"])))
    look: dict[str, Any] = {
        "ha": "center",
        "va": "center",
        "fontsize": 8,
        "color": colour,
        "gid": style.get("gid"),
    }
    look["bbox"] = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.3}
    axes.annotate(name, (point[0], point[1]), (0, 0), textcoords="offset points", in_layout=False, **look)


def _bars(axes: Axes, panel: Frame, chart: Chart, styles: _Styles, filled: bool = True) -> None:
    data = chart.data
    styles = {
        series: style for series, style in styles.items() if series in set(data.series[data.role == ""])
    }
    slots = 1 if _has_a_series_for_each_category(data) else len(styles)
    thickness, middles = 0.8 / slots, _row_middles(chart.kind, data)
    for i, (series, style) in enumerate(styles.items()):
        rows = panel[panel.series == series]
        at = middles[rows.x].to_numpy() + (i % slots + 0.5) * thickness - 0.4
        if filled:
            axes.barh(at, rows.y, thickness, color=style["color"], gid=style.get("gid"))
            axes.hlines(at, rows.low, rows.high, color="black", linewidth=0.9)
        else:
            axes.plot(rows.y, at, linestyle="", **style)
            axes.hlines(at, rows.low, rows.high, color=style["color"], linewidth=1.3, gid=style.get("gid"))
    ceilings = panel[panel.role == "noise ceiling"]
    at = middles[ceilings.x].to_numpy()
    axes.vlines(ceilings.y, at - 0.45, at + 0.45, color="black", linestyle=(0, (2, 1)))
    if filled:
        axes.axvline(0, color="black", linewidth=0.6)
        for between in range(1, data.x.nunique()):  # or a bar of length 0 would seem to part two categories
            axes.axhline(between - 0.5, color="0.85", linewidth=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(5 if data.panel.nunique() <= 3 else 4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda at, _: f"{round(at, 9):zg}"))
    axes.grid(True, axis="x" if filled else "both")


def _heat(axes: Axes, panel: Frame, chart: Chart, styles: _Styles) -> None:
    rows, columns = list(chart.data.x.unique()), list(chart.data.series.unique())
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
    axes.set_xticks(range(len(columns)), labels, rotation=90 if max(map(len, columns)) > 8 else 0)


_KINDS: dict[str, Callable[[Axes, Frame, Chart, _Styles], None]] = {
    "lines": _lines,
    "dots": partial(_lines, joined=False),
    "bars": _bars,
    "strips": partial(_bars, filled=False),
    "heat": _heat,
}


@cache
def _fonts_for(characters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """Find font families for characters that matplotlib's own font lacks, such as those of Chinese names.

    Also return the characters that no installed font has.
    """
    families, lacking = [_FONT], _lacking(characters, font_manager.findfont(_FONT))
    # matplotlib's list of fonts is cached, and would miss one that was installed on our advice.
    installed = font_manager.findSystemFonts() if lacking else []
    for path in sorted(
        installed, key=lambda path: ("bold" in path.lower(), "sans" not in path.lower(), path)
    ):
        with suppress(
            OSError, RuntimeError, ValueError
        ):  # not every font file is one that FreeType can scale
            if lacking and (rest := _lacking(lacking, path)) != lacking:
                font_manager.fontManager.addfont(path)
                families.append(FT2Font(path).family_name)
                lacking = rest
    if lacking:
        log.warning(
            "No installed font has %s, so figures spell them as codes. Install one, such as Noto Sans CJK.",
            "".join(sorted(lacking))[:20],
        )
    return families, lacking


def _lacking(characters: frozenset[str], path: str) -> frozenset[str]:
    font = FT2Font(path)
    return frozenset(c for c in characters if not (font.scalable and font.get_char_index(ord(c))))
