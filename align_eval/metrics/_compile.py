"""Compiles kernels with numba, asks for wide vectors in them, and decides where they are kept between runs."""

import functools
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import config, njit, types
from numba.extending import intrinsic

from align_eval._storage import cache_dir, digest

_HERE = Path(__file__).parent
SHARED = ("_compile.py", "_pairs/rdm.py")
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
    """A folder in the first writable of `NUMBA_CACHE_DIR`, the installation and our cache, or else an empty string."""
    name = digest([(_HERE / file).read_text(encoding="utf-8") for file in SHARED])[:16]
    for place in filter(None, (config.CACHE_DIR, _HERE / "__pycache__", cache_dir())):
        with suppress(OSError):
            (folder := Path(place, "kernels", name)).mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return str(folder)
    return ""


@intrinsic
def use_wide_vectors(typing_context: Any) -> Any:
    """Let the compiled function that calls this use 512-bit vectors.

    On Intel processors that have them, LLVM stops at 256 bits unless it is asked. This is only a hint, and
    is left out if llvmlite cannot pass it on.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if _takes_the_hint():
            _ask_for_wide_vectors(builder)
        return context.get_dummy_value()

    return types.none(), generate


def _ask_for_wide_vectors(builder: Any) -> None:
    # llvmlite's own `add` takes only attributes without a value, so this relies on their being a set.
    set.add(builder.function.attributes, '"prefer-vector-width"="512"')


@functools.cache
def _takes_the_hint() -> bool:
    """Whether an empty function with the hint is still valid LLVM, so that no kernel fails because of it."""
    try:
        from llvmlite import binding, ir

        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "probe")
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret_void()
        _ask_for_wide_vectors(builder)
        binding.parse_assembly(str(function.module)).verify()
    except Exception:  # a private interface can change in any way
        return False
    return True
