import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from align_eval import core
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
