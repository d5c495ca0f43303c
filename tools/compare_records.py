"""Checks that two folders of results hold the same scores, without importing the package.

    python tools/compare_records.py OLD NEW

Both must have the same records and per-item results, in files of the same names. Every field of OLD must be in
NEW and equal, with numbers to 1e-12, but NEW may have further fields. The exit status is 1 if anything differs.
"""

import json
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

KEY = ("protocol", "task", "model", "reference", "metric", "params", "condition", "layer")
IGNORED = {"provenance.versions", "provenance.command"}
REWORDED = {"provenance.task_description", "provenance.metric_description", "provenance.suites.description"}
"""These must be present, in any wording."""


def read(folder: Path) -> dict[str, list[Any]]:
    """For each file and key, the one record or all the per-item results, in order."""
    entries = defaultdict(list)
    for path in sorted([*folder.rglob("*.jsonl"), *folder.rglob("*.json")]):
        with path.open(encoding="utf-8") as file:
            for entry in map(json.loads, file) if path.suffix == ".jsonl" else json.load(file):
                key = json.dumps([entry[field] for field in KEY], sort_keys=True)
                entries[f"{path.relative_to(folder)} {key}"].append(entry)
    if not entries:
        sys.exit(f"{folder} holds no records.")
    return entries


def differences(old: Any, new: Any, field: str = "") -> Iterator[tuple[str, str]]:
    """Each field in which `new` departs from `old`, and how."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            inner = f"{field}.{name}".lstrip(".")
            if inner not in IGNORED and name not in new:
                yield inner, "is missing"
            elif inner not in IGNORED | REWORDED:
                yield from differences(value, new[name], inner)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for old_item, new_item in zip(old, new, strict=True):
            yield from differences(old_item, new_item, field)
    elif not _equal(old, new):
        yield field or "the number of entries", f"was {old!r:.100}, and is {new!r:.100}"


def _equal(old: Any, new: Any) -> bool:
    if type(old) is not type(new):  # 1, 1.0 and true are not the same to a program that reads the files
        return False
    return math.isclose(old, new, rel_tol=0, abs_tol=1e-12) if isinstance(old, float) else old == new


def main(old_folder: str, new_folder: str) -> int:
    """Print the first two differences in each field, and how many there are."""
    old, new = read(Path(old_folder)), read(Path(new_folder))
    faults = [(key, "the key", "is missing") for key in old if key not in new]
    faults += [(key, "a new key", "was added") for key in new if key not in old]
    faults += [(key, *fault) for key in old if key in new for fault in differences(old[key], new[key])]
    counts: Counter[str] = Counter()
    for key, field, how in faults:
        counts[field] += 1
        if counts[field] <= 2:
            print(f"{key}\n    {field} {how}")
    for field, count in counts.most_common():
        print(f"{count:8,} differences in {field}")
    print(
        f"Compared {sum(map(len, old.values())):,} records and per-item results: {len(faults):,} differences."
    )
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 3 else __doc__)
