"""A table in the forms in which people and spreadsheets save it."""

import csv
import io
import json
import unicodedata

import openpyxl


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def as_jsonl(rows, **style):
    return "".join(json.dumps(dict(zip(rows[0], row, strict=True)), **style) + "\n" for row in rows[1:])


def as_xlsx(*sheets, formats=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for number, rows in enumerate(sheets, 1):
        sheet = book.create_sheet(f"S{number}")
        for row in rows:
            sheet.append(row)
    for cell, number_format in (formats or {}).items():
        sheet[cell].number_format = number_format
    book.save(data := io.BytesIO())
    return data.getvalue()


def each(rows, kind, change):
    return [[change(cell) if type(cell) is kind else cell for cell in row] for row in rows]


def decimal_commas(rows):
    return each(rows, float, lambda number: str(number).replace(".", ","))


WRITERS = {
    "csv": as_csv,
    "tsv": lambda rows: as_csv(rows, delimiter="\t"),
    "xlsx": as_xlsx,
    "jsonl": lambda rows: as_jsonl(rows, ensure_ascii=False),
}
CELL_FORMS = {
    "clean": lambda rows: rows,
    "header case": lambda rows: [[name.upper() for name in rows[0]], *rows[1:]],
    "column order": lambda rows: [row[::-1] for row in rows],
    "stray spaces": lambda rows: each(rows, str, lambda cell: f" {cell.replace(' ', '  ')} \u200b"),
    "no-break spaces": lambda rows: each(rows, str, lambda cell: cell.replace(" ", "\u00a0")),
    "decomposed accents": lambda rows: each(rows, str, lambda cell: unicodedata.normalize("NFD", cell)),
    "decimal commas": decimal_commas,
    "exponents": lambda rows: each(rows, float, "{:.3E}".format),
    "extra column": lambda rows: [[f"id{number}", *row] for number, row in enumerate(rows)],
    "pandas index": lambda rows: [[number or "", *row] for number, row in enumerate(rows)],
    "repeated row": lambda rows: [*rows, rows[1]],
}
LAYOUT_FORMS = {
    "title": lambda rows: [["Study 2: text, items; pilot"], [], *rows],
    "export details": lambda rows: [["Exported", "2024-01-02"], ["Rows", 3], *rows],
    "blank rows": lambda rows: [[], rows[0], [], rows[1], ["  "], *rows[2:], [""] * len(rows[0])],
    "empty columns": lambda rows: [["", *row, "", ""] for row in rows],
}
FILE_FORMS = {
    "bom.csv": lambda rows: "\ufeff" + as_csv(rows, quoting=csv.QUOTE_ALL),
    "bom.jsonl": lambda rows: "\ufeff" + as_jsonl(rows),
    "crlf.csv": lambda rows: as_csv(rows, lineterminator="\r\n"),
    "cr.csv": lambda rows: as_csv(rows, lineterminator="\r"),
    "crlf and blank lines.jsonl": lambda rows: as_jsonl(rows).replace("\n", "\r\n \r\n"),
    "no final newline.csv": lambda rows: as_csv(rows).rstrip(),
    "semicolons.csv": lambda rows: as_csv(decimal_commas(rows), delimiter=";"),
    "sep line.csv": lambda rows: "sep=;\n" + as_csv(rows, delimiter=";"),
    "space after comma.csv": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "tabs.csv": WRITERS["tsv"],
    "tabs.txt": WRITERS["tsv"],
    "commas.txt": lambda rows: as_csv(CELL_FORMS["extra column"](rows)),
    "notes sheets.xlsx": lambda rows: as_xlsx([["Read me"]], rows, []),
    "[a-z]*, $HOME=é.CSV": as_csv,
}
FORMS = FILE_FORMS | {
    f"{name}.{suffix}": lambda rows, write=write, change=change: write(change(rows))
    for suffix, write in WRITERS.items()
    for name, change in (CELL_FORMS if suffix == "jsonl" else CELL_FORMS | LAYOUT_FORMS).items()
}
