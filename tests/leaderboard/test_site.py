"""The page, in a real browser, at a desktop's width and a phone's."""

import functools
import http.server
import math
import threading

import numpy as np
import pytest
from scipy import stats

pytestmark = pytest.mark.slow

LONG = "hf:a-laboratory/with-a-very-long-name-for-a-model-that-goes-on-and-on-instruct-v2"
VALUES = {"hf:zeta": 0.5, LONG: 0.48, "hf:alpha": 0.3, "random:": -0.01}
GAPS = dict(zip(VALUES, np.random.default_rng(0).normal(0, 0.05, (4, 3, 8)), strict=True))


@pytest.fixture(scope="module")
def scores(record, suite):
    def of(model, value, gaps, layers=3, domains=(("Words", "x y"), ("Brain", "z"))):
        entry = suite(**dict(domains))
        about = {"control": model == "random:", "revision": "f00d"}
        tasks = [task for members in entry["domains"].values() for task in members]
        for task, own in zip(tasks, gaps, strict=True):
            details = {"noise_ceiling": 0.75} if task == "z" else {}
            common = {
                "task": task,
                "gaps": own,
                "about": about,
                "details": details,
                "citation": "Rosch (1975)",
            }
            yield record(
                model, value, suites=[entry], command="align-eval --model all --model others", **common
            )
            for at in range(layers):
                yield record(
                    model, value * (at + 1) / layers, layer=at, depth=at / (layers - 1), main=False, **common
                )

    return of


@pytest.fixture(scope="module")
def records(scores, record, against_panel):
    return [
        *(each for model, value in VALUES.items() for each in scores(model, value, GAPS[model])),
        record("hf:bert-large", 0.4, task="zz"),
        record("hf:broken", None, task="x", status="error", reason="no memory"),
        *(*against_panel("hf:zeta", [0.0, 0.6, 0.6]), *against_panel("p1", [0.5, 0.5])),
    ]


@pytest.fixture(scope="module")
def site(cli, records, folder_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("www") / "align-eval" / "board"
    cli("leaderboard", folder_of(*records), "--format", "html", "--output-path", folder)
    return folder / "index.html"


def names(page, section="board"):
    return page.locator(f"#{section} tbody th").all_text_contents()


def pick(page, *models):
    for model in models:
        page.locator("#board").get_by_label(f"Pick {model}").check()


def test_it_opens_with_what_is_measured_and_who_leads_then_one_table(visit, site):
    page = visit(site)
    assert page.locator("header dt").all_text_contents() == [
        "What is measured",
        "How to read a score",
        "Who leads",
    ]
    assert "2 domains: words, brain" in page.inner_text("#measured")
    assert page.inner_text("#leaders").startswith("hf:zeta leads on mine")
    table = page.locator("table:visible").first
    titles = [
        "Rank",
        "Model",
        "Overall",
        "95% interval",
        "Words",
        "Brain",
        "x",
        "y",
        "z",
        "Below ceiling",
        "Notes",
    ]
    assert table.locator("thead th").all_text_contents() == titles
    assert names(page) == list(VALUES)
    assert table.locator("tbody tr").first.locator("td").all_text_contents()[:2] == ["1-2", "0.500"]
    assert table.locator("tr.control th").inner_text() == "random:"
    assert table.locator("tfoot td").all_text_contents()[3:8] == ["-", "0.750", "-", "-", "0.750"]


def test_it_is_short_and_a_long_name_leaves_its_score_in_sight(visit, site):
    page = visit(site)
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate("document.querySelector('main').scrollHeight") < 4000
    score = page.locator("#board tbody tr", has_text=LONG).get_by_text("0.480").first.bounding_box()
    assert score["x"] + score["width"] <= width


def test_picked_models_stand_side_by_side_with_paired_differences(visit, site):
    page = visit(site)
    pick(page, "hf:alpha", "hf:zeta")
    assert page.locator("#differences thead th").all_text_contents() == ["", "hf:alpha", "hf:zeta"]
    variances = (
        np.mean((GAPS["hf:zeta"] - GAPS["hf:alpha"]) ** 2, axis=1) / 4 * np.array([0.25, 0.25, 0.5]) ** 2
    )
    margin = stats.t.ppf(0.975, variances.sum() ** 2 / (variances**2 / 8).sum()) * math.sqrt(variances.sum())
    assert page.locator("#differences small").first.inner_text() == f"+0.200 ± {margin:.3f}"
    page.click("#clear")
    for model in ("hf:zeta", "p1"):
        page.locator("#agreement").get_by_label(f"Pick {model}").check()
    page.select_option("#pair-menu", label="Tasks between models")
    # The board has 0.400 and 0.500, but the two are compared on p2 and p3 alone.
    ours, theirs = page.locator("#differences td").all_text_contents()
    assert (ours, theirs[:11]) == ("0.600", "0.500-0.100")


def test_curves_and_figures_follow_the_selection_in_one_colour_for_each_model(visit, site):
    page = visit(site)

    def colours(selector, style):
        return page.eval_on_selector_all(selector, f"all => all.map(each => getComputedStyle(each).{style})")

    own = colours("#board tbody .swatch", "backgroundColor")
    assert len(set(own)) == len(VALUES)
    pick(page, "hf:alpha")
    assert colours("#curves polyline", "stroke") == [own[2]] * 3
    assert (page.locator("#curves .band").count(), page.locator("#curves .ceiling").count()) == (3, 1)
    page.select_option("#figure-menu", "ami_by_layer_fair")
    page.wait_for_selector("#figure .faded", state="attached")
    assert set(colours("#figure [id^=model-]:not(.faded) > path", "stroke")) - {"none"} == {own[2]}


def test_sorting_filters_and_selection_survive_a_reload_and_back(visit, site):
    page = visit(site)

    def view():
        picked = page.locator("#board tbody tr:has(:checked) th").all_text_contents()
        return names(page), picked, page.input_value("[name=find]"), page.is_checked("[name=controls]")

    views = [view()]
    for step in (
        lambda: page.locator("#board").get_by_role("button", name="Model").click(),
        lambda: pick(page, "hf:alpha"),
        lambda: page.uncheck("[name=controls]"),
        lambda: page.locator("[name=find]").press_sequentially("ALP"),
    ):
        step()
        views.append(view())
    assert views[1][0] == [LONG, "hf:alpha", "hf:zeta", "random:"]
    assert views[3][0] == views[1][0][:3]
    assert views[4] == (["hf:alpha"], ["hf:alpha"], "ALP", False)
    page.reload()
    while views[1:]:
        assert view() == views.pop()
        page.go_back()
    assert view() == views[0]


def test_numbers_sort_as_numbers_and_a_row_without_one_is_last(visit, site):
    page = visit(site)
    for order in (list(VALUES), list(VALUES)[::-1]):
        page.locator("#task").get_by_role("button", name="Score").click()
        assert names(page, "task") == [*order, "hf:broken"]


def test_a_rows_link_outlasts_other_rows_and_tables(
    visit, site, cli, records, scores, record, folder_of, tmp_path
):
    link = visit(site).locator("#board").get_by_role("link", name="hf:alpha").get_attribute("href")
    more = folder_of(
        *records, *scores("hf:best", 0.9, GAPS["random:"]), record("hf:alpha", 0.1, task="a_first")
    )
    cli("leaderboard", more, "--format", "html", "--output-path", tmp_path / "later.html")
    assert (
        visit(tmp_path / "later.html", link)
        .inner_text("dialog .standing")
        .startswith("It ranks 4 of 5 on mine")
    )


def test_a_models_view_has_its_scores_beside_controls_and_ceilings_and_its_layers_curves_and_command(
    visit, site
):
    page = visit(site)
    page.locator("#board").get_by_role("link", name="hf:alpha").click()
    assert page.inner_text("dialog[open] h2") == "hf:alpha"
    name, score, _, *others = page.locator("#scores tbody tr").last.locator("th, td").all_text_contents()
    margin = stats.t.ppf(0.975, 8) * math.sqrt(np.mean(GAPS["hf:alpha"][2] ** 2) / 4)
    assert [name, score, *others] == ["z", f"0.300 ± {margin:.3f}", "-0.010 random:", "0.750", "2", "0.300"]
    assert page.locator("dialog figcaption").all_text_contents() == ["x", "y", "z"]
    assert page.locator("dialog polyline title").all_text_contents() == ["hf:alpha", "random:"] * 3
    assert page.inner_text("#command") == "align-eval --model hf:alpha --tasks x,y,z --protocol fair --seed 0"
    assert '"revision": "f00d"' in page.text_content("#provenance")


def test_a_model_without_a_score_has_a_view_that_says_why(visit, site):
    page = visit(site)
    page.select_option("#task-menu", label="x: ami at peak (protocol fair)")
    page.locator("#task").get_by_role("link", name="hf:broken").click()
    assert "no memory" in page.inner_text("dialog[open]")
    assert page.inner_text("#command") == "align-eval --model hf:broken --tasks x --protocol fair --seed 0"


def test_a_models_view_keeps_the_focus_and_back_does_not_open_it_again(visit, site):
    page = visit(site)
    pick(page, "hf:zeta")
    before, link = page.url, page.locator("#board").get_by_role("link", name="hf:alpha")
    link.press("Enter")
    page.wait_for_selector("dialog[open]")
    shared = page.url
    for _ in range(4):
        assert page.evaluate("document.activeElement.closest('main')") is None
        page.keyboard.press("Tab")
    page.keyboard.press("Escape")
    page.wait_for_url(before)
    assert link.evaluate("link => link === document.activeElement")
    page.go_back()
    assert page.url == site.as_uri()
    page.goto(shared)
    page.get_by_role("button", name="Close").click()
    page.wait_for_url(before)
    page.go_back()
    assert page.url == site.as_uri()


def test_a_search_points_to_the_table_that_has_the_model(visit, site):
    page = visit(site)
    page.fill("[name=find]", "bert-large")
    assert "No model matches" not in page.inner_text("main")
    page.locator("#board .elsewhere").get_by_role("link", name="Other tasks").click()
    assert names(page) == ["hf:bert-large"]
    page.fill("[name=find]", "nobody")
    assert "No model matches" in page.inner_text("#board")


def test_it_says_what_names_and_protocols_mean_and_links_to_a_manual_beside_it(
    visit, site, cli, record, folder_of, tmp_path
):
    page = visit(site)
    assert page.locator("#guide dt").all_text_contents() == ["hf:", "random:", "fair", "paper"]
    assert "Hugging Face" in page.inner_text("[data-backend=hf]")
    assert page.get_by_role("link", name="Manual").count() == 0
    (manual := tmp_path / "manual" / "index.html").parent.mkdir()
    manual.write_text("The manual")
    cli("leaderboard", folder_of(record("st:a", 0.5)), "--format", "html", "--output-path", tmp_path)
    page = visit(tmp_path / "index.html")
    assert "sentence-transformers" in page.inner_text("[data-backend=st]")
    assert (
        page.locator("nav").get_by_role("link", name="Manual").evaluate("link => link.href")
        == manual.as_uri()
    )


def test_a_table_shows_that_it_goes_on_and_never_half_a_number(visit, site):
    page = visit(site)
    more = page.locator("#board").get_by_text("More to the right")
    page.set_viewport_size({"width": 1900, "height": 800})
    more.wait_for(state="hidden")
    page.set_viewport_size({"width": 375, "height": 800})
    more.wait_for()
    half_hidden = """async (box) => {
      const found = [];
      for (let left = 0; left <= box.scrollWidth; left += 7) {
        box.scrollTo(left, 0);
        await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
        const edge = box.querySelector("tr.control th").getBoundingClientRect().right;
        for (const cell of box.querySelectorAll("tr.control th ~ td:not(.notes)")) {
          const range = new Range();
          range.selectNodeContents(cell);
          const { left, right } = range.getBoundingClientRect();
          if (left < edge - 1 && edge < right) found.push(getComputedStyle(cell).color);
        }
      }
      return found;
    }"""
    assert set(page.eval_on_selector("#board-scroll", half_hidden)) == {"rgba(0, 0, 0, 0)"}
    more.wait_for(state="hidden")


def test_a_figures_text_can_be_read_at_any_width(visit, site):
    page = visit(site)
    label = page.locator("#figure svg text", has_text="hf:zeta").first
    assert label.evaluate("text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a") >= 9


def test_it_can_be_served_from_a_sub_path(visit, site):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site.parents[2])
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        page = visit(url := f"http://127.0.0.1:{server.server_port}/align-eval/board/")
        pick(page, "hf:alpha")
        page.reload()
        assert page.url == f"{url}?pick=hf%3Aalpha"
        links = page.eval_on_selector_all("figcaption a", "links => links.map(link => link.href)")
        assert [page.request.get(link).body()[:4] for link in links] == [b"<?xm", b"%PDF"]
        server.shutdown()


@pytest.fixture(scope="module")
def checkpoints(cli, scores, folder_of, tmp_path_factory):
    gaps = np.random.default_rng(0).normal(0, 0.05, (300, 3, 16))
    folder = folder_of(
        *(each for n in range(300) for each in scores(f"run/step{n}", n / 400, gaps[n], layers=7))
    )
    cli(
        "leaderboard",
        folder,
        "--format",
        "html",
        "--output-path",
        path := tmp_path_factory.mktemp("lab") / "b.html",
    )
    return path


IS_ON_TOP = """(element) => {
  const { left, top, width, height } = element.getBoundingClientRect();
  return element.contains(document.elementFromPoint(left + Math.min(width / 2, 8), top + Math.min(height / 2, 8)));
}"""


def test_headings_and_the_focus_stay_in_sight_in_a_long_table(visit, checkpoints):
    page = visit(checkpoints)
    page.locator("#board tbody a").last.focus()
    for _ in range(70):
        page.keyboard.press("Shift+Tab")
        page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        assert page.locator(":focus").evaluate(IS_ON_TOP)
        assert page.locator("#board thead .model").evaluate(IS_ON_TOP)


def test_300_checkpoints_give_a_short_light_page(visit, checkpoints):
    assert checkpoints.stat().st_size < 1e6
    page = visit(checkpoints)
    assert page.evaluate("document.querySelector('main').scrollHeight") < 6000
    assert names(page)[:2] == ["run/step299", "run/step298"]
    page.click("#board-all")
    assert len(names(page)) == 300
    page.fill("[name=find]", "step17")
    assert len(names(page)) == 11
