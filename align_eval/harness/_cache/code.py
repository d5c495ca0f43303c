"""What tells one state of this package from another, for finished scores and for the nodes of a cluster."""

from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import align_eval
from align_eval._storage import digest, file_digest


@cache
def code_digest() -> str:
    """Of every module of the package, so that no move of the scoring code can take it out of the key."""
    return digest(sorted(map(file_digest, Path(align_eval.__file__).parent.rglob("*.py"))))


@cache
def versions() -> dict[str, str]:
    """The versions of this package, and of the libraries that compute its vectors and scores."""
    found = {"align-eval": align_eval.__version__}
    for package in ("numpy", "scipy", "numba", "torch", "transformers"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
