"""The option `readout`, by which a backend whose reading was corrected still gives the released one."""

from typing import Any

from align_eval.core import Settings, UsageError

OPTION = {"readout": 2}


def corrected(settings: Settings) -> bool:
    if (version := settings.options.get("readout", 2)) not in (1, 2):
        raise UsageError(f"readout is 2, or 1 for that of release 0.1.0, not {version}.")
    return bool(version == 2)


def version(differs: bool) -> dict[str, Any]:
    """For `Identity.readout`. Where the reading is still the released one, so is the cache key."""
    return {"version": 2} if differs else {}
