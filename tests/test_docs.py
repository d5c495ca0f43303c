import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
import scipy.io
from markdown_it import MarkdownIt
from scipy.spatial.distance import pdist, squareform

from align_eval import core, evaluate
from align_eval._cli import main
from align_eval.core._models import BackendAbilities, ModelAbilities

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_the_command_reference_is_current():
    # In a process of its own, because click keeps the help option that a command was first run with.
    script = "from command_reference import page; print(page(), end='')"
    page = subprocess.check_output([sys.executable, "-B", "-c", script], cwd=ROOT / "tools", text=True)
    assert (ROOT / "docs" / "commands.md").read_text() == page, "run tools/command_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name})" not in readme] == []


def test_the_manuals_commands_and_their_options_exist():
    tokens = [token for page in PAGES for token in MarkdownIt().parse(page.read_text(encoding="utf-8"))]
    code = "".join(token.content for token in tokens if token.tag == "code" and token.info != "text")
    lines = re.findall(r"(?m)^.*?\balign-eval (.*)", code.replace("\\\n", ""))
    commands = [shlex.split(line, comments=True) for line in lines if "--help" not in line]
    assert len(commands) > 40
    for words in commands:
        command, words = main, ["run", *words] if words[0].startswith("-") else words
        while isinstance(command, click.Group) and words:
            command = command.get_command(click.Context(command), name := words.pop(0))
            assert command, name
        command.make_context(command.name, words)


def snippet(page, holding):
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"))
    (block,) = (block for block in blocks if holding in block)
    return block


def test_the_example_of_evaluate_gives_the_key_that_it_shows():
    exec(code := snippet("running.md", "evaluate("), names := {})
    assert list(names["scores"]) == re.findall(r'# \{"(.*)": ', code)


@pytest.mark.parametrize("participants", [1, 3])
def test_the_matlab_recipe_keeps_each_distance_with_its_words(participants, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["dog", "cat", "ice cream", "table", "chair", "apple", "pear", "saw", "hammer", "café"]
    vectors = np.random.default_rng(0).normal(size=(len(words), 8))
    np.savez("model.npz", texts=words, vectors=vectors)
    rdm = squareform(pdist((vectors - vectors.mean(axis=0)) / vectors.std(axis=0), "cosine"))
    saved = {"words": np.array(words, dtype=object), "rdm": np.dstack([rdm] * participants).squeeze()}
    scipy.io.savemat("study.mat", saved)
    exec(snippet("your-data.md", "loadmat"), {"np": np, "scipy": scipy})
    scores = evaluate("npz:model.npz", "rdm:rdm.npz", resamples=0).scores()
    assert scores == {"rdm:rdm.npz/similarity_rho": pytest.approx(1)}


def test_the_python_reference_is_current():
    page = runpy.run_path(ROOT / "tools" / "python_reference.py")["page"]()
    assert (ROOT / "docs" / "python.md").read_text(encoding="utf-8") == page, "run tools/python_reference.py"


@pytest.mark.parametrize(
    "types",
    [
        (core.Backend, BackendAbilities),
        (core.Model, ModelAbilities, core.Tokenizing),
        *zip((core.Settings, core.Stimulus, core.Identity, core.Tokens)),
    ],
    ids=lambda types: types[0].__name__,
)
def test_the_plugin_page_has_a_row_for_every_member_that_a_backend_meets(types):
    page = (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8")
    table = page.partition(f"**`{types[0].__name__}`**")[2].split("\n\n")[1]
    members = {name for kind in types for name in (*vars(kind), *kind.__annotations__) if name[0] != "_"}
    assert members and members <= set(re.findall(r"(?m)^\| `(\w+)", table))


@pytest.mark.slow
def test_the_site_builds_with_every_page_in_its_navigation(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path], cwd=ROOT, check=True)
    assert "Replication" in (tmp_path / "index.html").read_text(encoding="utf-8")
