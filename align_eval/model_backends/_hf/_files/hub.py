"""Files from the Hugging Face Hub, and what to say when it does not give them."""

import difflib
from pathlib import Path

from align_eval.core import AlignEvalError, UsageError
from align_eval.model_backends._hf._files.names import SHORT_NAMES

RATE_LIMIT = (
    "the hub has set a rate limit (status 429). Wait a few minutes, or run `hf auth login` for a higher one"
)
_UNREACHABLE = "the hub cannot be reached"


class Absent(UsageError):
    """The place that was named holds no such file, or none that can be seen from here."""


def resolve(repo: str, revision: str | None, marker: str) -> tuple[Path, str]:
    """The cache folder of the commit that `revision` names, and why no more can be fetched, if so.

    With no network it is the commit last fetched.
    """
    from huggingface_hub import errors, hf_hub_download

    # Asked first, since with no network a download would retry for half a minute.
    silent = (answer := _ask(repo, marker, revision)) is None
    try:
        snapshot = Path(hf_hub_download(repo, marker, revision=revision, local_files_only=silent)).parent
    except errors.GatedRepoError as error:
        raise UsageError(
            f"The model '{repo}' is gated. Ask for access on its page on the hub, then run `hf auth login`."
        ) from error
    except (errors.EntryNotFoundError, OSError, ValueError) as error:
        if (code := status(error)) == 429:
            raise UsageError(f"Could not fetch '{repo}': {RATE_LIMIT}.") from error
        if code == 403:
            problem = "the hub refuses access to it. It may be gated, or missing from this mirror"
        elif code in (401, 404) or isinstance(error, errors.HFValidationError):
            problem = f"it is neither a folder nor a public repository with a {marker}"
        else:
            problem = f"it is not on this machine, and {_UNREACHABLE}"
        at = f" at revision '{revision}'" if revision else ""
        raise Absent(f"The model '{repo}' was not found{at}: {problem}.{_suggestion(repo)}") from error
    if answer not in (None, 200):  # it may have passed while the download retried
        answer = _ask(repo, marker, revision)
    return snapshot, "" if answer == 200 else RATE_LIMIT if answer == 429 else _UNREACHABLE


def has(repo: str, commit: str | None, name: str) -> bool:
    return _ask(repo, name, commit) == 200


def fetch(repo: str, commit: str | None, name: str) -> Path | None:
    """The file, or `None` if the commit has none. By name, because not every mirror can list a repository."""
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repo, name, revision=commit))
    except (errors.EntryNotFoundError, OSError) as error:
        if (code := status(error)) == 404:
            return None
        raise AlignEvalError(
            f"Could not fetch {name} of '{repo}': {RATE_LIMIT if code == 429 else error}"
        ) from error


def status(error: BaseException | None) -> int | None:
    """The HTTP status behind a failed download."""
    if error is None:
        return None
    return getattr(getattr(error, "response", None), "status_code", None) or status(error.__cause__)


def _ask(repo: str, name: str, revision: str | None) -> int | None:
    """The status that the hub gives for a file, at one attempt; `None` if it gives none."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url(repo, name, revision=revision))
    except Exception as error:  # those of the HTTP client, which differs between releases
        return status(error)
    return 200


def _suggestion(repo: str) -> str:
    spelling = {name.lower(): name for name in SHORT_NAMES}
    close = difflib.get_close_matches(repo.rpartition("/")[2].lower(), spelling)
    if not close or repo in SHORT_NAMES.values():
        return ""
    return f" Did you mean {' or '.join(spelling[name] for name in close)}?"
