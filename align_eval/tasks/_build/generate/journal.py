"""The state file: every reply so far. The pipeline depends on nothing else, so to resume is to replay it."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from align_eval._storage import digest, replacing
from align_eval.core import Options, UsageError

VERSION = 1


class Journal:
    def __init__(self, path: Path, settings: Options, models: Options) -> None:
        """`models` names the model of each role. Neither it nor `settings` may change between runs."""
        self._path, self._settings, self._recipe = path, settings, {**settings, **models}
        self._replies = self._read() if path.exists() else {}
        self._asked: Counter[str] = Counter()
        self.grew = 0
        """How many replies came from a server in this run."""
        self._save()  # a folder that cannot be written should fail before a reply is paid for

    def reply(self, role: str, prompt: str, fetch: Callable[[], str]) -> str:
        """The next reply to this prompt: a stored one if any is left, else `fetch()`, which is stored."""
        key = f"{role}:{digest(prompt)}"
        replies = self._replies.get(key, [])
        if self._asked[key] == len(replies):
            self._replies[key] = replies = [*replies, fetch()]
            self.grew += 1
            self._save()
        self._asked[key] += 1
        return replies[self._asked[key] - 1]

    def _read(self) -> dict[str, list[str]]:
        try:
            state = json.loads(self._path.read_bytes())
            if state["version"] != VERSION:
                raise ValueError(f"it has version {state['version']}, and this release reads {VERSION}")
            recipe, replies = dict(state["recipe"]), dict(state["replies"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UsageError(f"Cannot resume from '{self._path}' ({error}). Choose another path.") from error
        # A model that has never replied may have been mistyped, so its name can still change.
        fixed = {*self._settings, *(key.partition(":")[0] for key in replies)} if replies else ()
        changed = [key for key in sorted(fixed) if recipe.get(key) != self._recipe.get(key)]
        if was := ", ".join(f"{key} {recipe.get(key)}" for key in changed):
            raise UsageError(f"'{self._path}' is from a run with {was}. Use the same, or another path.")
        return replies

    def _save(self) -> None:
        state = {"version": VERSION, "recipe": self._recipe, "replies": self._replies}
        try:
            with replacing(self._path) as partial:
                partial.write_text(json.dumps(state, indent=1))
        except OSError as error:
            raise UsageError(f"Cannot write '{self._path}': {error.strerror}.") from error
