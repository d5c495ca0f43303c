"""Fetches files from the Hugging Face Hub, resolves short model names, and explains a failed download."""

import difflib
from pathlib import Path

from align_eval.core import AlignEvalError, UsageError

# Short names for the models of both papers, and for small ones that suit a laptop.
_MODELS_BY_OWNER = {
    "albert": "albert-base-v2",
    "allenai": "OLMo-7B-hf",
    "answerdotai": "ModernBERT-base",
    "deepseek-ai": """DeepSeek-R1-Distill-Llama-8B DeepSeek-R1-Distill-Qwen-1.5B DeepSeek-R1-Distill-Qwen-7B
        DeepSeek-R1-Distill-Qwen-14B DeepSeek-R1-Distill-Qwen-32B""",
    "distilbert": "distilbert-base-uncased distilgpt2",
    "EleutherAI": "pythia-70m pythia-160m pythia-410m",
    "FacebookAI": "roberta-base roberta-large xlm-roberta-base",
    "google": """electra-base-discriminator flan-t5-small gemma-2b gemma-7b gemma-2-2b gemma-2-9b gemma-2-27b
        siglip-base-patch16-224""",
    "google-bert": "bert-base-cased bert-base-multilingual-cased bert-base-uncased bert-large-uncased",
    "google-t5": "t5-small t5-base t5-large",
    "HuggingFaceTB": "SmolLM2-135M SmolLM2-135M-Instruct SmolLM2-360M SmolLM2-1.7B",
    "intfloat": "e5-small-v2",
    "meta-llama": """Llama-2-7b-hf Meta-Llama-3-8B Meta-Llama-3-70B Llama-3.1-8B Llama-3.1-70B Llama-3.2-1B
        Llama-3.2-3B""",
    "microsoft": "deberta-large deberta-v3-base phi-1 phi-1_5 phi-2 phi-4",
    "mistralai": "Mistral-7B-v0.1 Mistral-7B-v0.3",
    "openai": "clip-vit-base-patch16 clip-vit-base-patch32",
    "openai-community": "gpt2 gpt2-medium gpt2-large gpt2-xl",
    "Qwen": """Qwen1.5-0.5B Qwen1.5-1.8B Qwen1.5-4B Qwen1.5-14B Qwen1.5-32B Qwen1.5-72B Qwen2-0.5B Qwen2-1.5B
        Qwen2-7B Qwen2.5-0.5B Qwen2.5-1.5B Qwen2.5-3B Qwen2.5-7B Qwen2.5-32B Qwen2.5-72B""",
    "sentence-transformers": "all-MiniLM-L6-v2 all-MiniLM-L12-v2 all-mpnet-base-v2",
}
# These are the papers' spellings.
_ALIASES = {
    "ALBERT-base": "albert-base-v2",
    "BERT-base": "bert-base-uncased",
    "BERT-large": "bert-large-uncased",
    "DeBERTaV3": "deberta-v3-base",
    "distilbert": "distilbert-base-uncased",
    "ELECTRA": "electra-base-discriminator",
    "GPT-2": "gpt2",
    "GPT-2-medium": "gpt2-medium",
    "Llama-2-7B": "Llama-2-7b-hf",
    "Llama-3-8B": "Meta-Llama-3-8B",
    "Llama-3-70B": "Meta-Llama-3-70B",
    "mBERT": "bert-base-multilingual-cased",
    "MiniLM-L12": "all-MiniLM-L12-v2",
    "Mistral-7B": "Mistral-7B-v0.1",
    "OLMo-7B": "OLMo-7B-hf",
    "phi-1.5": "phi-1_5",
    "Qwen-2.5-0.5B": "Qwen2.5-0.5B",
    "Qwen-2.5-3B": "Qwen2.5-3B",
    "ViT-B/16": "clip-vit-base-patch16",
    "ViT-B/32": "clip-vit-base-patch32",
}

SHORT_NAMES = {name: f"{owner}/{name}" for owner, names in _MODELS_BY_OWNER.items() for name in names.split()}
SHORT_NAMES |= {alias: SHORT_NAMES[name] for alias, name in _ALIASES.items()}
_BY_LOWER_CASE = {spelling.lower(): repo for name, repo in SHORT_NAMES.items() for spelling in (name, repo)}

RATE_LIMIT = (
    "the hub has set a rate limit (status 429). Wait a few minutes, or run `hf auth login` for a higher one"
)
_UNREACHABLE = "the hub cannot be reached"
_ATTEMPTS = 3


class NotFound(UsageError):
    """The folder or repository lacks the file that was asked for, or cannot be reached."""


def repo_id(name: str) -> str:
    """The hub id that a short name stands for, in any case. Any other name is returned as it is."""
    return _BY_LOWER_CASE.get(name.lower(), name)


def resolve(repo: str, revision: str | None, marker: str) -> tuple[Path, str]:
    """Return the cache folder of the commit that `revision` names, and any reason why the hub is unavailable.

    With no network, the commit is the one that was fetched last.
    """
    from huggingface_hub import errors, hf_hub_download

    # Asked first, since with no network a download would retry for half a minute.
    unreachable = (answer := _file_status(repo, marker, revision)) is None
    try:
        snapshot = Path(hf_hub_download(repo, marker, revision=revision, local_files_only=unreachable)).parent
    except errors.GatedRepoError as error:
        raise UsageError(
            f"The model '{repo}' is gated. Ask for access on its page on the hub, then run `hf auth login`."
        ) from error
    except (errors.EntryNotFoundError, OSError, ValueError) as error:
        _refuse_local_fault(repo, error)
        if (code := status(error)) == 429:
            raise UsageError(f"Could not fetch '{repo}': {RATE_LIMIT}.") from error
        if code == 403:
            problem = "the hub refuses access to it. It may be gated, or missing from this mirror"
        elif code in (401, 404) or isinstance(error, errors.HFValidationError):
            problem = f"it is neither a folder nor a public repository with a {marker}"
        else:
            problem = f"it is not on this machine, and {_UNREACHABLE}"
        at = f" at revision '{revision}'" if revision else ""
        raise NotFound(f"The model '{repo}' was not found{at}: {problem}.{_suggestion(repo)}") from error
    if answer not in (None, 200):  # it may have passed while the download retried
        answer = _file_status(repo, marker, revision)
    return snapshot, "" if answer == 200 else RATE_LIMIT if answer == 429 else _UNREACHABLE


def has(repo: str, commit: str | None, name: str) -> bool:
    answer = _file_status(repo, name, commit)
    if answer is None or answer == 429 or answer >= 500:  # a guess could make it another kind of model
        raise AlignEvalError(
            f"Could not ask for {name} of '{repo}': {RATE_LIMIT if answer == 429 else _UNREACHABLE}."
        )
    return answer == 200


def fetch(repo: str, commit: str | None, name: str) -> Path | None:
    """Download a file, or return `None` if there is none. It is asked for by name, as some mirrors list no files."""
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repo, name, revision=commit))
    except (errors.EntryNotFoundError, OSError) as error:
        _refuse_local_fault(repo, error)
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


def _refuse_local_fault(repo: str, error: Exception) -> None:
    """The hub's own errors are `OSError`s too, but only those of this machine have a number."""
    from huggingface_hub import constants

    if isinstance(error, OSError) and error.errno:
        raise UsageError(
            f"Could not store '{repo}' in {constants.HF_HUB_CACHE}: {error}. "
            "Set HF_HOME, or HF_HUB_CACHE if that is set, to a folder that you can write to and that has room."
        ) from error


def _file_status(repo: str, name: str, revision: str | None) -> int | None:
    """Ask the hub for a file, and return the HTTP status, or `None` if there is no answer.

    A dropped connection or a server's error is tried again at once. A wait that timed out is not repeated.
    """
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    for _ in range(_ATTEMPTS):
        try:
            get_hf_file_metadata(hf_hub_url(repo, name, revision=revision))
            return 200
        except Exception as error:  # The HTTP client, and so its errors, differ between releases.
            answer = status(error)
            if (answer and answer < 500) or "Timeout" in type(error).__name__:
                break
    return answer


def _suggestion(repo: str) -> str:
    spelling = {name.lower(): name for name in SHORT_NAMES}
    close = difflib.get_close_matches(repo.rpartition("/")[2].lower(), spelling)
    if not close or repo in SHORT_NAMES.values():
        return ""
    return f" Did you mean {' or '.join(spelling[name] for name in close)}?"
