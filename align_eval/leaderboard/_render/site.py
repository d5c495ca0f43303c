"""The board as one HTML page that asks the network for nothing."""

import base64
import json
from collections.abc import Mapping, Sequence

import jinja2

from align_eval.leaderboard._figures.charts import Chart
from align_eval.leaderboard._render.provenance import command_of
from align_eval.leaderboard._select.merge import ANY_PROTOCOL, grouped
from align_eval.leaderboard._tables.table import RULES, TEXT_COLUMNS, Table


def page(tables: Sequence[Table], figures: Sequence[tuple[Chart, bytes]], with_files: bool) -> str:
    """`figures` holds each chart's SVG. `with_files` adds links to the files in figures/."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda content: base64.b64encode(content).decode(),
        "command": command_of,
        "indented": _indented,
    }
    return environment.get_template("page.html").render(
        tasks=grouped(tables, lambda table: table.task),
        protocols=sorted({table.protocol for table in tables} - {ANY_PROTOCOL}),
        figures=figures,
        with_files=with_files,
        rules=RULES,
        text_columns=TEXT_COLUMNS,
        any_protocol=ANY_PROTOCOL,
    )


def _indented(provenance: Mapping[str, object]) -> str:
    shown = {name: value for name, value in provenance.items() if name != "command"}
    return json.dumps(shown, indent=1, ensure_ascii=False)
