"""How much memory scoring may take, and how its links are cut into tiles that fit."""

from collections.abc import Sequence

from align_eval._memory import usable
from align_eval.core import Footprint, UsageError
from align_eval.harness._plan.links import Link, Side
from align_eval.harness._threads import cores

GB = 10**9
MOST_ITEMS = 100_000


def budget(max_memory: float | None) -> float:
    return max_memory * GB if max_memory is not None else usable() / 2


def workers(footprint: Footprint, available: float) -> int:
    """Threads may take up to a third of the memory, and two models must still fit."""
    spare = min(available / 3, available - 2 * footprint.held)
    return int(max(min(cores(), spare // max(footprint.working, 1)), 1))


def capacity(footprint: Footprint, available: float) -> int:
    """How many sides fit at once."""
    spare = available - workers(footprint, available) * footprint.working
    return int(max(spare // max(footprint.held, 1), 2))


def require_room(name: str, footprint: Footprint, available: float) -> None:
    needed = 2 * footprint.held + footprint.working
    compares = f" compares {footprint.items:,} items with each other, which" * bool(footprint.items)
    need = f"{name}{compares} needs {needed / GB:,.1f} GB of memory"
    if footprint.items > MOST_ITEMS:
        raise UsageError(f"{need}. The limit is {MOST_ITEMS:,} items: use --limit.")
    if needed > available:
        raise UsageError(
            f"{need}, and {available / GB:.1f} GB are allowed. Use --limit, or raise --max-memory."
        )


def tiles(links: Sequence[Link], capacity: int) -> list[list[Link]]:
    """The links in sets that each touch at most `capacity` sides, so that few sides are ranked twice."""
    sides = dict.fromkeys(side for link in links for side in link.sides)
    block = {side: i // (capacity // 2) for i, side in enumerate(sides)}
    found: list[list[Link]] = []
    held: set[Side] = set()
    for link in sorted(links, key=lambda link: sorted(block[side] for side in link.sides)):
        if not found or len(held | set(link.sides)) > capacity:
            found.append([])
            held = set()
        found[-1].append(link)
        held |= set(link.sides)
    return found
