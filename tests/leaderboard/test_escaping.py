"""A model's name comes from a user's file, and must stay text in every format."""

import csv
import io
import re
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
    assert [row[1].text for row in rows] == NAMES * 2


def test_csv(cli, folder):
    rows = csv.DictReader(io.StringIO(cli("leaderboard", folder, "--format", "csv").stdout))
    assert [row["model"] for row in rows] == [name.replace("=1", "'=1") for name in NAMES] * 2


def test_latex(cli, folder, tmp_path):
    cli("leaderboard", folder, "--format", "latex", "--output-path", tmp_path)
    lines = (tmp_path / "leaderboard.tex").read_text().splitlines()
    assert [re.split(r"(?<!\\)&", line)[1].strip() for line in lines if re.match(r" +\d &", line)][:4] == [
        r"\textless{}script\textgreater{}alert(1)\textless{}/script\textgreater{}",
        "=1+1",
        r"a\_b\textbar{}c \& d",
        r"\$\textbackslash{}frac\{x\$ 5\% \#1",
    ]


def test_figures(cli, folder, tmp_path):
    cli("leaderboard", folder, "--format", "figures", "--output-path", tmp_path)
    texts = {element.text for element in ElementTree.parse(tmp_path / "ami_by_size_fair.svg").iter()}
    assert texts >= set(NAMES)


def test_html(cli, folder, visit, tmp_path):
    cli("leaderboard", folder, "--format", "html", "--output-path", tmp_path / "board.html")
    page = visit(tmp_path / "board.html")
    assert page.locator("tbody th").all_text_contents() == NAMES * 2
    assert page.locator("script").count() == 1
