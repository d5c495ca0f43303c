"""Compiles kernels with numba, and decides where they are kept between runs."""

import functools
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import config, njit

from align_eval._storage import cache_dir, digest

_HERE = Path(__file__).parent
SHARED = ("_compile.py", "_pairs/rdm.py", "_pairs/wide.py")
"""The files whose options, constants and code end up in other files' kernels.

numba notices a change only to a kernel's own file, so their digest names the folder of compiled kernels.
"""
_borrowing = threading.Lock()


def compiled(**options: Any) -> Any:
    """A decorator like `njit(**options)`, for a kernel that is cached and releases the GIL."""

    def decorate(function: Callable[..., Any]) -> Any:
        # numba reads this setting once, as it decorates. It is put back for the caller's own functions.
        with _borrowing:
            folder, callers = _folder(), config.CACHE_DIR
            config.CACHE_DIR = folder
            try:
                return njit(nogil=True, cache=bool(folder), **options)(function)
            finally:
                config.CACHE_DIR = callers

    return decorate


@functools.cache
def _folder() -> str:
    """Under the first that is writable of `NUMBA_CACHE_DIR`, the installation and our cache. Otherwise empty."""
    name = digest([(_HERE / file).read_text(encoding="utf-8") for file in SHARED])[:16]
    for place in filter(None, (config.CACHE_DIR, _HERE / "__pycache__", cache_dir())):
        with suppress(OSError):
            (folder := Path(place, "kernels", name)).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return str(folder)
    return ""
