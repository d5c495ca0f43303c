"""Records streamed from the Hugging Face Hub, or from files in its formats."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from align_eval._storage import cache_dir
from align_eval.core import AlignEvalError


def stream(path: str, **arguments: Any) -> Generator[dict[str, Any], None, None]:
    """The records of `load_dataset(path, ...)` in order, fetched as they are read. Labels are by name."""
    import datasets
    import huggingface_hub

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # else even a local file is reported to a server

    with _failing():
        if "/" in path and not Path(path).is_dir():
            # With no network this fails at once, where `load_dataset` would retry for half a minute.
            huggingface_hub.dataset_info(path, revision=arguments.get("revision"), timeout=10)
        # Streaming writes only a lock file, but the home folder may be read-only.
        data = datasets.load_dataset(path, streaming=True, cache_dir=str(cache_dir() / "locks"), **arguments)
        features = data.features or {}
        labels = {key: kind.names for key, kind in features.items() if isinstance(kind, datasets.ClassLabel)}
        for record in data.decode(False) if features else data:
            yield record | {key: dict(enumerate(names)).get(record[key]) for key, names in labels.items()}


def parquet_column(location: str, name: str) -> Generator[Any, None, None]:
    """One column of a file or an hf:// address, a row group at a time. `datasets` would read far ahead."""
    from huggingface_hub import HfFileSystem
    from pyarrow.parquet import ParquetFile

    remote = location.startswith("hf://")
    with (
        _failing(),
        HfFileSystem().open(location, cache_type="none") if remote else Path(location).open("rb") as file,
    ):
        table = ParquetFile(file)
        for group in range(table.num_row_groups):
            yield from table.read_row_group(group, [name], use_threads=False)[name].to_pylist()


@contextmanager
def _failing() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # of HTTP clients, fsspec, pyarrow and `datasets`, with no common base class
        if getattr(getattr(error, "response", None), "status_code", None) == 429:
            raise AlignEvalError("the hub has set a rate limit, status 429: wait a few minutes") from error
        summary = str(error).strip().partition("\n")[0]
        raise AlignEvalError(f"{type(error).__name__}: {summary}") from error
