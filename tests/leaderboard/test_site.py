import shlex

import pytest

from align_eval._records import read_folder
from align_eval.leaderboard._render.provenance import command_of


@pytest.fixture(scope="module")
def site(cli, record, folder_of, tmp_path_factory):
    about = {"citation": "Rosch (1975)", "licence": "CC BY 4.0"}
    scores = [
        record("hf:zeta", 0.5, about={"parameters": 10**8}, command="align-eval --model hf:zeta", **about),
        record("hf:alpha", -0.25, about={"parameters": 10**9, "revision": "f00d"}, **about),
        record("random:", -0.1, about={"control": True}, **about),
        record("hf:broken", None, status="error", reason="no memory", **about),
        record("hf:zeta", 0.4, protocol="paper", **about),
        record("hf:zeta", 0.4, task="starter_concepts", task_group="starter", authorship="model-labelled"),
    ]
    folder = tmp_path_factory.mktemp("site")
    cli("leaderboard", folder_of(*scores), "--format", "html", "--output-path", folder)
    return folder / "index.html"


def test_sorting(visit, site):
    table = visit(site).locator("[data-task=rosch75] [data-protocol=fair]")

    def sorted_by(title):
        table.get_by_role("button", name=title).click()
        return table.locator("tbody th").all_text_contents()

    assert sorted_by("Score") == ["hf:alpha", "random:", "hf:zeta", "hf:broken"]
    assert sorted_by("Score") == ["hf:zeta", "random:", "hf:alpha", "hf:broken"]
    assert sorted_by("Model") == ["hf:alpha", "hf:broken", "hf:zeta", "random:"]


def test_filtering(visit, site):
    page = visit(site)
    shown = page.locator("tbody th:visible").all_text_contents
    page.select_option("[name=task]", "rosch75")
    assert shown() == ["hf:zeta", "random:", "hf:alpha", "hf:broken", "hf:zeta"]
    page.select_option("[name=protocol]", "fair")
    page.uncheck("[name=controls]")
    assert shown() == ["hf:zeta", "hf:alpha", "hf:broken"]
    page.fill("[name=model]", "ALP")
    assert shown() == ["hf:alpha"]
    page.fill("[name=model]", "nobody")
    assert page.get_by_text("No row matches").is_visible()


def test_a_row_leads_to_its_provenance_on_a_phone(visit, site):
    page = visit(site)
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    task = page.locator("[data-task=rosch75]")
    assert task.get_by_text("Citation: Rosch (1975). Licence: CC BY 4.0.").is_visible()
    assert "model-labelled" in page.locator("[data-task=starter_concepts] h3").inner_text()
    task.get_by_role("link", name="hf:alpha").click()
    assert '"revision": "f00d"' in page.locator("aside:visible").inner_text()
    page.keyboard.press("Escape")
    task.get_by_role("link", name="hf:zeta").first.click()
    assert page.locator("aside:visible .command").inner_text() == "align-eval --model hf:zeta"


def test_figures_are_embedded_and_linked(visit, site):
    page = visit(site)
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
    links = page.eval_on_selector_all("figcaption a", "links => links.map(link => link.getAttribute('href'))")
    assert sorted(site.parent / link for link in links) == sorted((site.parent / "figures").iterdir())


def test_a_command_that_is_built_from_provenance_reproduces_the_score(cli, results, tmp_path):
    words = next(results.parent.glob("words.csv"))
    options = [
        "--task-arg",
        "betas=0.5,2",
        "--task-arg",
        "kmeans_seeds=1",
        "--protocol",
        "fair",
        "--seed",
        "3",
    ]
    options += ["--limit", "18", "--resamples", "1", "--tasks", f"concepts:{words}", "--model", "random:4"]
    cli("run", *options, "--output-path", tmp_path / "first")

    def untyped(folder):
        return [row | {"provenance": row["provenance"] | {"command": None}} for row in read_folder(folder)]

    first = untyped(tmp_path / "first")
    cli(*shlex.split(command_of(first[0]))[1:], "--output-path", tmp_path / "again")
    assert untyped(tmp_path / "again") == first
