"""The board as LaTeX tables."""

from collections.abc import Iterable, Iterator, Sequence

from align_eval._text import aligned, printable
from align_eval.leaderboard._names import number
from align_eval.leaderboard._tables.board import Board
from align_eval.leaderboard._tables.overview import Overview
from align_eval.leaderboard._tables.table import OVERALL, Row, Table

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        character: f"{{{character}}}" for character in "[*"
    }  # they would join the \\ that ends the line before
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
_MARKS = (
    "Each task's main score, unadjusted unless its chance level differs between models. Bold is the best, and "
    "underlined is not beaten by any model in a paired test at 95%. A score in parentheses is not ranked."
)


def latex(board: Board) -> str:
    """The first table, then models by tasks, then the other tables."""
    first, *rest = map(ranked_table, board.tables)
    return document([first, *map(models_by_tasks, board.overviews), *rest])


def document(tables: Iterable[str]) -> str:
    return "\n\n".join([r"% Needs \usepackage{booktabs,graphicx}.", *tables]) + "\n"


def ranked_table(table: Table) -> str:
    cells, numbers = table.as_text()
    header, *rows = aligned(cells, numbers, _text)
    alignment = "".join("r" if title in numbers else "l" for title in cells[0])
    return _environment(f"{table.title}. {table.about}", alignment, header, rows)


def models_by_tasks(overview: Overview) -> str:
    tables = [overview.overall, *overview.columns] if overview.overall else list(overview.columns)
    titles = [OVERALL, *overview.labels] if overview.overall else overview.labels
    header = ["Model", *(rf"\rotatebox{{90}}{{{_text(title)}}}" for title in titles)]
    by_model = [table.by_model for table in tables]
    rows = [
        [
            _text(model),
            *(_marked(rows.get(model), table) for rows, table in zip(by_model, tables, strict=True)),
        ]
        for model in overview.terms
    ]
    ceilings = [
        None if table is overview.overall else table.ceiling(adjust=table.adjusted) for table in tables
    ]
    foot = [["Ceiling", *map(number, ceilings)]] if any(ceiling is not None for ceiling in ceilings) else []
    return _environment(
        f"Models by tasks: {overview.title}. {_MARKS}", "l" + "r" * len(tables), header, rows, foot
    )


def _marked(row: Row | None, table: Table) -> str:
    if row is None or row.value is None:
        return "n/a" if row and row.records[0].status == "not_applicable" else "-"
    text = number(row.records[0].adjusted(row.value) if table.adjusted else row.value)
    if not row.rank:
        return f"({text})"
    if row.rank.place == 1:
        return rf"\textbf{{{text}}}"
    return rf"\underline{{{text}}}" if row.rank.best == 1 else text


def _text(text: str) -> str:
    return printable(text).translate(_ESCAPES).replace("--", "-{}-")


def _environment(
    caption: str, alignment: str, header: Sequence[str], *bodies: Sequence[Sequence[str]]
) -> str:
    def lines() -> Iterator[str]:
        yield from (r"\begin{table}[htbp]", r"\centering", rf"\caption{{{_text(caption.strip())}}}")
        yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        yield from (rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", " & ".join(header) + r" \\")
        for body in filter(None, bodies):
            yield from (r"\midrule", *(" & ".join(row) + r" \\" for row in body))
        yield from (r"\bottomrule", r"\end{tabular}}", r"\end{table}")

    return "\n".join(lines())
