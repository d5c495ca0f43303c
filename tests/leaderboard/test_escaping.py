"""A model's name comes from a user's file, and must stay text in every format."""

import csv
import io
import os
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

NAMES = [
    "<script>alert(1)</script>",
    "=1+1",
    "a_b|c & d",
    r"$\frac{x$ 5% #1",
    "_x_ *y* [z](u) `v` ~~w~~ &lt;",
]


@pytest.fixture(scope="module")
def folder(record, folder_of):
    return folder_of(
        *(record(name, 0.9 - i / 10, about={"parameters": 10**i}) for i, name in enumerate(NAMES))
    )


def test_markdown(cli, folder):
    html = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(cli("leaderboard", folder).stdout)
    )
    rows = ElementTree.fromstring(f"<body>{html}</body>").findall("table/tbody/tr")
    assert ["".join(row[1].itertext()) for row in rows] == NAMES


def test_csv(cli, folder):
    rows = csv.DictReader(io.StringIO(cli("leaderboard", folder, "--format", "csv").stdout))
    assert [row["model"] for row in rows] == [name.replace("=1", "'=1") for name in NAMES]


@pytest.mark.slow
def test_latex(cli, folder, tmp_path, typeset):
    cli("leaderboard", folder, "--format", "latex", "--output-path", tmp_path)
    text = typeset((tmp_path / "leaderboard.tex").read_text()).text
    # TeX's own fonts draw an underscore as a rule, and have other quotation marks and tildes.
    for name in (*NAMES[:2], "b|c & d", r"$\frac{x$ 5% #1", "*y* [z](u)", "&lt;"):
        assert name in text


def test_figures(cli, folder, tmp_path):
    cli("leaderboard", folder, "--format", "figures", "--output-path", tmp_path)
    texts = {element.text for element in ElementTree.parse(tmp_path / "ami_by_size_fair.svg").iter()}
    assert texts >= set(NAMES)


@pytest.mark.slow
def test_html(cli, folder, visit, tmp_path):
    cli("leaderboard", folder, "--format", "html", "--output-path", tmp_path / "board.html")
    page = visit(tmp_path / "board.html")
    assert page.locator("#board tbody th").all_text_contents() == NAMES
    for name in NAMES:
        page.locator("#board").get_by_label(f"Pick {name}").check()
    page.reload()
    assert page.locator("#differences thead th").all_text_contents() == ["", *NAMES]
    page.locator("#board").get_by_role("link", name=NAMES[0]).click()
    assert page.locator("dialog[open] h2").inner_text() == NAMES[0]
    assert page.locator("script").count() == 2


def test_the_page_suits_standard_output_in_any_encoding(cli, record, folder_of):
    text = cli("leaderboard", folder_of(record("β=0.1", 0.5)), "--format", "html").stdout
    assert text.isascii()
    assert "&#946;=0.1 leads" in text


@pytest.mark.slow
def test_chinese_and_japanese_names_are_drawn_in_a_pdf(cli, record, folder_of, tmp_path, recwarn):
    names = ["通义千问", "日本語モデルです"]
    folder = folder_of(*(record(name, 0.5, about={"parameters": 10**8}) for name in names))
    result = cli("leaderboard", folder, "--format", "figures", "--output-path", tmp_path)
    if "No installed font" in result.stderr and os.environ.get("CI") != "true":
        pytest.skip("no font with these characters is installed")
    text = subprocess.check_output(["pdftotext", tmp_path / "ami_by_size_fair.pdf", "-"], encoding="utf-8")
    assert all(name in text for name in names)
    assert not [warning for warning in recwarn if "missing from" in str(warning.message)]


def test_a_character_that_no_font_has_is_spelled_out(cli, record, folder_of, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    folder = folder_of(record("m-猫", 0.5, about={"parameters": 10**8}))
    result = cli("leaderboard", folder, "--format", "figures", "--output-path", tmp_path)
    assert "No installed font has 猫" in result.stderr
    assert r"m-\u732b" in (tmp_path / "ami_by_size_fair.svg").read_text()
