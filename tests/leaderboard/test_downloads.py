"""What a reader takes away from the page is what the screen shows."""

import csv
import re
import unicodedata
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

pytestmark = pytest.mark.slow

GREEK, CHINESE = "hf:net β=Λ", "通义千问 語言"
LONG = "hf:laboratory/" + "continued_pretraining-" * 4 + "ofaverylargemodel1"
NAMES = [GREEK, CHINESE, LONG, *(f"hf:model-{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"), "random:"]
DOMAINS = ["Categories", "Word similarity", "Objects and features", "Meaning in context", "Brain"]
NUMBER = r"(?<![\w.])(?:-?\d\.\d{3}|n/a)"


@pytest.fixture(scope="module")
def site(cli, record, suite, folder_of, tmp_path_factory):
    """It has the published board's shape. Chance is not 0, so a raw score differs from the one on the screen."""
    domains = {name: " ".join(f"task_{name[0].lower()}{n}" for n in "xyz") for name in DOMAINS}
    entry, random = suite(**domains) | {"one_layer": True}, np.random.default_rng(0)
    records = []
    for at, model in enumerate(NAMES):
        for task in " ".join(domains.values()).split():
            value = 0.7 - at / 70 + random.normal(0, 0.04)
            common = {"task": task, "chance": 0.33, "about": {"control": model == "random:"}}
            common |= {
                "gaps": random.normal(0, 0.1, 8),
                "details": {"noise_ceiling": 0.9} if "z" in task else {},
            }
            if (model, task) == (CHINESE, "task_by"):
                value, common = None, common | {"status": "not_applicable", "chance": None, "gaps": ()}
            records += [record(model, value, suites=[entry], **common)]
            records += [record(model, value, layer=at % 12, main=False, **common)]
    path = tmp_path_factory.mktemp("www") / "board.html"
    cli("leaderboard", folder_of(*records), "--format", "html", "--output-path", path)
    return path


def on_screen(page, section):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.eval_on_selector_all(f"#{section} tr", cells)


def saved(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path().read_text(encoding="utf-8")


def as_on_screen(text):
    """The rows of a CSV file, with its numbers rounded and its ranges joined."""
    for row in csv.DictReader(text.splitlines()):
        cells = []
        for name, value in row.items():
            if re.fullmatch(r"-?\d\.\d+(e-\d+)?", value):
                value = f"{float(value):.1%}" if name == "Coverage" else f"{float(value):z.3f}"
                value = f"{float(row[name]):z.0%}" if name == "Share of ceiling" else value
            if name.endswith(("_worst", "ci_high")) and value not in ("", cells[-1]):
                cells[-1] += f"-{value}" if name == "rank_worst" else f" to {value}"
            elif not name.endswith(("_worst", "ci_high")):
                cells.append(value)
        yield cells


@pytest.mark.parametrize(
    ("section", "query"),
    [("board", ""), ("task", ""), ("board", "?nocontrols=1&find=model-&board.sort=-Brain")],
)
def test_csv_and_markdown_hold_the_screens_cells(visit, site, section, query):
    page = visit(site, query)
    titles, *rows = on_screen(page, section)
    assert len(rows) >= 26
    blanks_alike = [["" if cell == "-" else cell for cell in row] for row in rows]
    assert list(as_on_screen(saved(page, f"#{section}-csv"))) == blanks_alike
    html = MarkdownIt("commonmark").enable("table").render(saved(page, f"#{section}-md"))
    table = ElementTree.fromstring(f"<body>{html}</body>").find("table")
    assert [["".join(cell.itertext()) for cell in row] for row in table.iter("tr")] == [titles, *rows]
    assert [each.text for each in table.iter("strong")] == page.locator(
        f"#{section} .best"
    ).all_text_contents()


@pytest.mark.parametrize(("section", "options"), [("board", ""), ("board", "twocolumn"), ("task", "")])
def test_latex_compiles_to_the_screens_numbers_in_legible_type(visit, site, typeset, section, options):
    page = visit(site)
    titles, *rows = on_screen(page, section)
    source = saved(page, f"#{section}-tex")
    paper = typeset(source, options)
    text = unicodedata.normalize("NFKC", paper.text)
    assert paper.least_size >= 7
    assert all(name.replace(" ", "") in text.replace(" ", "") for name in (GREEK, CHINESE))
    for row in rows:
        name = row[titles.index("Model")].replace(" ", "")[:13]
        lines = [line for line in text.splitlines() if name in line.replace(" ", "") and "Table" not in line]
        assert re.findall(NUMBER, " ".join(lines)) == re.findall(NUMBER, " ".join(row))
        assert lines[0].split()[0] == (row[0] or "Noise")
    bold = page.locator(f"#{section} .best").all_text_contents()
    assert sorted(re.findall(r"\\textbf\{(.*?)\}", source)) == sorted(bold)


def test_a_long_table_is_cut_into_pages_in_the_screens_order(
    visit, cli, record, folder_of, typeset, tmp_path
):
    folder = folder_of(*(record(f"run {n}x", n / 200) for n in range(110)))
    cli("leaderboard", folder, "--format", "html", "--output-path", tmp_path / "long.html")
    page = visit(tmp_path / "long.html", "?board.sort=Model")
    text = typeset(saved(page, "#board-tex")).text
    assert re.findall(r"run (\d+)x +(\S+)", text) == [(str(n), f"{n / 200:.3f}") for n in range(110)]


def test_the_screen_has_adjusted_scores_with_the_best_in_bold(visit, site):
    page = visit(site)
    titles, *rows, ceilings = on_screen(page, "board")
    assert titles[:10] == ["Rank", "Model", "Layer", "Overall", "95% interval", *DOMAINS]
    assert ceilings[titles.index("task_bz")] == f"{(0.9 - 0.33) / (1 - 0.33):.3f}"
    assert {row[1]: row[titles.index("task_by")] for row in rows}[CHINESE] == "n/a"
    scores = [at for at, title in enumerate(titles) if title in ("Overall", *DOMAINS) or "task" in title]
    best = [max((row[at] for row in rows if row[at] != "n/a"), key=float) for at in scores]
    assert set(page.locator("#board .best").all_text_contents()) == set(best)


def test_a_whole_board_of_many_rows_and_scripts_compiles(cli, record, folder_of, typeset):
    names = ["Μοντέλο Ωμέγα", "Zoë Łukasz", "Модель", "モデル", "모델 🙂", *(f"step {n}" for n in range(120))]
    folder = folder_of(
        *(record(name, 0.9 - at / 200) for at, name in enumerate(names)),
        *(record("a", 0.5, task=f"任务{n}") for n in range(60)),
    )
    text = typeset(cli("leaderboard", folder, "--format", "latex").stdout).text
    for expected in ("step 119", "0.280", "モデル", "任务59", r"\ubaa8\ub378"):
        assert expected.replace(" ", "") in text.replace(" ", "")
