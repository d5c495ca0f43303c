"""Lets a compiled loop use 512-bit vectors. On Intel processors that have them, LLVM stops at 256 unless asked."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def use_wide_vectors(typing_context: Any) -> Any:
    """Call it in a compiled function. It is a hint, which changes nothing on other processors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # llvmlite's own `add` takes only attributes without a value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), generate
