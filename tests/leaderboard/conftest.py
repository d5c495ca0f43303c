"""Records for the board: from small real runs, and made to order where a test needs chosen values."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

import align_eval
from align_eval._cli import main
from align_eval.tasks._sources import EMBEDDED

WORDS = 24
GROUPS, GROUP_SIZE = 4, 10
SENTENCES = (
    (EMBEDDED / "starter_sentences.txt").read_text(encoding="utf-8").splitlines()[: GROUPS * GROUP_SIZE]
)
REVERSED = [" ".join(reversed(sentence.split())) for sentence in SENTENCES]


def _write_csv(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def _model(folder, name, noise, layers=3):
    """Vectors that hold the categories and one shared geometry, more clearly in later layers."""
    texts = [*(f"w{i}" for i in range(WORDS)), *(f"c{i}" for i in range(3)), *SENTENCES, *REVERSED]
    shared = np.random.default_rng(0).standard_normal((len(texts), 8))
    shared[:WORDS] = (
        shared[WORDS + np.arange(WORDS) % 3] + shared[:WORDS] * np.linspace(0.1, 1, WORDS)[:, None]
    )
    own = np.random.default_rng(int(100 * noise)).standard_normal((layers, *shared.shape))
    vectors = shared + own * noise * np.linspace(2, 1, layers)[:, None, None]
    np.savez(folder / f"{name}.npz", texts=np.array(texts), vectors=vectors if layers > 1 else vectors[0])
    return {"spec": f"npz:{folder / name}.npz", "name": name}


@pytest.fixture(scope="session")
def results(tmp_path_factory):
    """A folder with every kind of record that a run on files can give."""
    folder = tmp_path_factory.mktemp("runs")
    rows = [(f"w{i}", f"c{i % 3}", -i) for i in range(WORDS)]
    words = _write_csv(folder / "words.csv", ("item", "category", "typicality"), rows)
    rows = [
        (text, changed, i // GROUP_SIZE)
        for i, (text, changed) in enumerate(zip(SENTENCES, REVERSED, strict=True))
    ]
    texts = _write_csv(folder / "texts.csv", ("text", "perturbed", "group"), rows)
    words = [{"spec": f"concepts:{words}", "name": "words"}]
    corpus, pairs, groups = (
        {"spec": f"{kind}:{texts}", "name": kind} for kind in ("corpus", "pairs", "groups")
    )
    clear, noisy, flat = (
        _model(folder, "clear", 0.2),
        _model(folder, "noisy", 1.5),
        _model(folder, "flat", 0.4, 1),
    )
    panel = [clear, _model(folder, "second", 0.3), _model(folder, "third", 0.5)]
    steps = [_model(folder, f"step{step}", noise) for step, noise in ((0, 3), (20, 1), (100, 0.1))]

    def run(name, models, tasks, resamples=0, **options):
        options = {"resamples": resamples, "output_path": str(folder / "results" / name), **options}
        align_eval.evaluate(models=models, tasks=tasks, **options)

    scores = ["ami", "typicality_rho", "l_objective"]
    run("main", [clear, noisy, flat, "random:"], words, 2, metrics=scores)
    run(
        "frontier",
        [flat, "random:"],
        words,
        metrics=scores[2:],
        task_args={"frontier": True, "betas": "0.5,1,2"},
    )
    run("readouts", [noisy], words, metrics=["ami"], task_args={"template": "all", "pooling": "all"})
    run("readouts", [clear], words, metrics=["ami"], task_args={"pooling": "all"})
    run("steps", steps, words, metrics=["ami", "l_objective", "effective_rank", "gini", "hoyer"])
    run("main", [clear, noisy, flat, "bow:"], [corpus], 2, reference=panel)
    run(
        "main",
        [noisy, flat, "bow:"],
        [pairs, groups],
        reference=panel,
        metrics=["rsa", "cf_rsa"],
        layers="all",
    )
    run("grid", [noisy], [corpus | {"name": "layers"}], reference=[clear], metrics=["rsa"], layers="grid")
    return folder / "results"


@pytest.fixture(scope="session")
def cli():
    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture(scope="session")
def suite():
    """A suite's entry in records, from its domains' tasks."""

    def make(name="mine", weights=(), **domains):
        entry = {"name": name, "version": 1, "description": f"The suite {name}", "protocol": "fair"}
        entry["domains"] = {domain: dict.fromkeys(tasks.split(), 1) for domain, tasks in domains.items()}
        return entry | {"weights": dict.fromkeys(domains, 1.0) | dict(weights)}

    return make


@pytest.fixture(scope="session")
def record():
    """A main score against data. Its halves lie `gaps` apart. Unknown keywords go to the provenance."""

    def make(model, value, *, gaps=(0.002, -0.002, 0.002, 0.002), about=(), details=(), **fields):
        halves = [(value or 0) + sign * gap / 2 for gap in gaps for sign in (1, -1)]
        made = {"schema": 1, "protocol": "fair", "task": "rosch75", "model": model, "reference": "human"}
        made |= {"metric": "ami", "params": {}, "condition": None, "layer": "peak", "value": value, "n": 100}
        made |= {"ci_low": value and value - 0.05, "ci_high": value and value + 0.05, "chance": 0.0}
        made |= {"against": "data", "better": "higher", "perfect": 1.0, "main": True, "status": "ok"}
        made["details"] = {"coverage": 1.0, "halves": halves, **dict(details)}
        provenance = {"data_hash": "aaaa", "task_group": "shani", "task_version": 1, "task_options": {}}
        provenance |= {
            "main_scores": 1,
            "seed": 0,
            "limit": None,
            "model": {"spec": model, "fingerprint": model, **dict(about)},
        }
        for name, given in fields.items():
            optional = ("depth", "reason", "stands_for", "beside", "reference_layer")
            (made if name in (*made, *optional) else provenance)[name] = given
        if made["main"]:
            made.setdefault("stands_for", made["layer"] if made["against"] == "data" else "penultimate")
        return made | {"provenance": provenance}

    return make


@pytest.fixture(scope="session")
def against_panel(record):
    """A model's scores against each of some references, and their mean, which is the main score."""

    def make(model, values, *, panel=("p1", "p2", "p3"), weights="", chance=0.0, details=(), **fields):
        common = {"task": "web", "against": "model", "protocol": "paper", "metric": "rsa", "layer": 5}
        common |= {"panel": "default-v1", "chance": chance, "settings": {"centre": "items"}} | fields
        names = [name for name in panel if name != model]
        values = np.broadcast_to(values, len(names)).tolist()
        details = {"references": names, "partial_panel": model in panel, **dict(details)}
        parts = [
            record(model, value, **common | {"reference": name, "main": False})
            for name, value in zip(names, values, strict=True)
        ]
        mean = record(model, float(np.mean(values)), reference="panel", details=details, **common)
        for each, name in zip([*parts, mean], [*names, "".join(names)], strict=True):
            each["provenance"]["reference"] = name + weights
        return [*parts, mean]

    return make


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    def write(*records):
        folder = tmp_path_factory.mktemp("records")
        (folder / "scores.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        return folder

    return write


@pytest.fixture
def board(cli, folder_of):
    """The rows of the CSV board, by table and then by model."""

    def rows(*records):
        tables = {}
        for row in csv.DictReader(
            io.StringIO(cli("leaderboard", folder_of(*records), "--format", "csv").stdout)
        ):
            title = f"{row['score'] if row['task'] == 'Overall' else row['task']}: {row['setting']}"
            tables.setdefault(title, {})[row["model"]] = row
        return tables

    return rows


@pytest.fixture
def typeset(tmp_path):
    """Compiles LaTeX in an article, with the packages that its first line names. Nothing may run off the page."""
    if not shutil.which("pdflatex"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("pdflatex is not on PATH")

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
        return done.stdout

    def compile_it(source, options=""):
        (packages,) = re.findall(r"\\usepackage\{.*\}", source.partition("\n")[0])
        document = rf"\documentclass[{options}]{{article}}{packages}\pagestyle{{empty}}\begin{{document}}"
        (tmp_path / "paper.tex").write_text(f"{document}\n{source}\n\\end{{document}}\n", encoding="utf-8")
        log = run("pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex")
        assert not re.search("Overfull|Float too large", log), log
        pages = ElementTree.fromstring(run("pdftohtml", "-xml", "-zoom", "3", "-stdout", "paper.pdf"))
        sizes = {font.get("id"): int(font.get("size")) / 3 for font in pages.iter("fontspec")}
        runs = [("".join(each.itertext()), each) for each in pages.iter("text")]
        return SimpleNamespace(
            text=run("pdftotext", "-layout", "paper.pdf", "-"),
            least_size=min(sizes[each.get("font")] for text, each in runs if re.search(r"0\.\d{3}", text)),
        )

    return compile_it


@pytest.fixture(scope="module")
def _browser():
    """Not for the whole session: Playwright keeps an event loop running, which other tests would meet."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--no-first-run", *quiet]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(params=[(1280, 800), (375, 700)], ids=["desktop", "phone"])
def visit(_browser, request):
    """Opens a page. The test fails if it then logs, throws, shows an alert or requests anything else."""
    page = _browser.new_page(viewport=dict(zip(("width", "height"), request.param, strict=True)))
    events, opened = [], set()
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happened: events.append(happened))
    page.on("request", lambda sent: sent.url.split("?")[0] in opened or events.append(sent.url))

    def open_page(place, query=""):
        opened.add(url := place if isinstance(place, str) else place.as_uri())
        page.goto(url + query)
        return page

    yield open_page
    page.close()
    assert not events
