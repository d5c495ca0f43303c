"""A MkDocs hook that lays the site out as the repository is, so that a page's links work in both."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent
_PARTS = (
    "*.md",
    "LICENSE",
    "CITATION.cff",
    "docs/**/*",
    "leaderboard/README.md",
    "examples/**/*",
    "benchmarks/*.py",
)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    paths = [
        path.relative_to(ROOT).as_posix() for part in _PARTS for path in ROOT.glob(part) if path.is_file()
    ]
    ours = [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths]
    return Files([*ours, *(file for file in files if file.src_dir != config.docs_dir)])
