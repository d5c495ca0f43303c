"""Files in the formats of word2vec and GloVe: parsed once, and memory-mapped afterwards."""

import gzip
import logging
import re
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from align_eval._storage import cache_dir, download, file_digest, recall, remember, replacing
from align_eval.core import Array, UsageError

_log = logging.getLogger("align_eval")

RELEASES = "https://github.com/RaRe-Technologies/gensim-data/releases/download"
CHECKSUMS = {
    "fasttext-wiki-news-subwords-300": "de2bb3a20c46ce65c9c131e1ad9a77af",
    "glove-twitter-25": "50db0211d7e7a2dcd362c6b774762793",
    "glove-twitter-50": "c168f18641f8c8a00fe30984c4799b2b",
    "glove-twitter-100": "b04f7bed38756d64cf55b58ce7e97b15",
    "glove-twitter-200": "e52e8392d1860b95d5308a525817d8f9",
    "glove-wiki-gigaword-50": "c289bc5d7f2f02c6dc9f2f9b67641813",
    "glove-wiki-gigaword-100": "40ec481866001177b8cd4cb0df92924f",
    "glove-wiki-gigaword-200": "59652db361b7a87ee73834a6c391dfc1",
    "glove-wiki-gigaword-300": "29e9329ac2241937d55b852e8284e89b",
    "word2vec-google-news-300": "a5e5354d40acb95f9ec66d5977d140ef",
}
"""The MD5 sums in gensim-data's list.json at commit 5aff3ff5. It publishes no stronger ones."""

_CACHE_VERSION = 1
_HEADER = re.compile(rb"(\d+) (\d+)\s*")
_ROW = re.compile(rb"[^ ]+( [-+]?[\d.][-+\d.eE]*)+\s*")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_OTHER_FORMATS = {
    b"version https://git-lfs": "a Git LFS pointer, not the vectors. Run `git lfs pull`",
    b"\xba\x16\x4f\x2f": "a fastText model. Give the .vec file that comes with it",
    b"\x80": "a pickle, such as gensim's save() writes, and loading one can run any code. "
    "Export it with save_word2vec_format()",
    b"PK\x03\x04": "a zip archive. Unpack it, and give one of its files",
}


@dataclass(frozen=True)
class WordVectors:
    """A file's vectors, and the row of each word that has one."""

    rows: dict[str, int]
    vectors: Array


@dataclass(frozen=True)
class Layout:
    count: int | None
    """How many words the header promises, if there is a header."""
    width: int
    binary: bool


def read_layout(path: Path) -> Layout:
    """How the file is laid out, judged by its first lines. A file of another kind is refused."""
    with _reading(path) as file:
        first = file.readline(2**20).removeprefix(b"\xef\xbb\xbf")
        rest = file.read(2**16)
        gzipped = isinstance(file, gzip.GzipFile)
    for signature, what in _OTHER_FORMATS.items():
        if first.startswith(signature):
            raise UsageError(f"{path} is {what}.")
    if gzipped != (path.suffix.lower() == ".gz"):
        problem = "is gzipped, so its name must end in .gz" if gzipped else "ends in .gz but is not gzipped"
        raise UsageError(f"{path} {problem}.")
    if header := _HEADER.fullmatch(first):
        count, width = map(int, header.groups())
        row = rest.partition(b"\n")[0]
        is_text = _ROW.fullmatch(row) and _width(row) == width
        return Layout(count, width, binary=not is_text and bool(_CONTROL_BYTE.search(rest)))
    if _ROW.fullmatch(first):
        return Layout(None, _width(first), binary=False)
    if b"\0\0\0" in first + rest:
        raise UsageError(f"{path} is binary but not word2vec. For a fastText model, give its .vec file.")
    raise UsageError(
        f"{path} is not a word2vec or GloVe file. Line 1 must hold `COUNT WIDTH`, or a word and its "
        f"numbers, in UTF-8 with single spaces between, and it starts {first[:40]!r}."
    )


def load_vectors(path: Path) -> WordVectors:
    """Load the file's vectors from the cache, which is filled first if its entry is absent or damaged."""
    key = f"{file_digest(path)}.v{_CACHE_VERSION}"
    stored = cache_dir() / "static" / f"{key}.npy"
    index = recall("static", key)
    if not (index and stored.is_file() and file_digest(stored) == index["sha256"]):
        _log.info("Parsing %s. Later runs will map it from the cache.", path)
        words, vectors = _parse(path)
        with replacing(stored) as partial, partial.open("wb") as file:
            np.save(file, vectors)
        index = {"words": words, "sha256": file_digest(stored)}
        remember("static", key, index)
    words = index["words"]
    # Backwards, so that of two words that are equal in NFC the first stays.
    rows = {words[row]: row for row in reversed(range(len(words))) if words[row]}
    return WordVectors(rows, np.load(stored, mmap_mode="r", allow_pickle=False))


def _parse(path: Path) -> tuple[list[str | None], Array]:
    """Each row's word, or `None` if the row stands for no word, and the vectors."""
    layout = read_layout(path)
    count = layout.count if layout.binary and layout.count is not None else _count_rows(path, layout)
    keys, vectors = [], np.empty((count, layout.width), np.float32)
    with _reading(path) as file, np.errstate(over="ignore"):
        if layout.count is not None:
            file.readline()
        for row in range(count):
            word, vectors[row] = _binary_row(file, layout.width) if layout.binary else _text_row(file)
            # word2vec cuts long words short in the middle of a character.
            keys.append(word.decode("utf-8-sig", "replace"))
        # Only at its end does a gzipped file meet its checksum.
        if file.read().strip():
            raise UsageError(f"{path} holds more than the {count} vectors that its header says.")
    if not vectors.size:
        raise UsageError(f"{path} holds no vectors.")
    if (broken := ~np.isfinite(vectors.sum(axis=1, dtype=np.float64))).any():
        raise UsageError(f"{path}: the vector of '{keys[broken.argmax()]}' is not finite in float32.")
    if garbled := [key for key in keys if key and "\ufffd" in key]:
        _log.warning(
            "%s: %d words, such as %r, are not UTF-8 and match no text.", path, len(garbled), garbled[0]
        )
    # A row of zeros is how many exports mark a word that they lack.
    filled = np.asarray(vectors.any(axis=1))
    words = [unicodedata.normalize("NFC", keys[row]) if filled[row] else None for row in range(len(keys))]
    return words, vectors


def _text_row(file: BufferedIOBase) -> tuple[bytes, Array]:
    word, *numbers = file.readline().rstrip().split(b" ")
    return word, np.array(numbers, np.float64)


def _binary_row(file: BufferedIOBase, width: int) -> tuple[bytes, Array]:
    word = bytearray()
    while (byte := file.read(1)) not in (b" ", b""):
        word += byte
    if len(numbers := file.read(4 * width)) < 4 * width:
        raise EOFError("unexpected end of input")
    return bytes(word.lstrip(b"\n")), np.frombuffer(numbers, "<f4")


def _count_rows(path: Path, layout: Layout) -> int:
    """Count the rows and check their widths, since numpy would repeat a lone number to fill a row."""
    with _reading(path) as file:
        lines = enumerate(file, start=1)
        if layout.count is not None:
            next(lines)
        widths = [(number, _width(line)) for number, line in lines]
    while widths and widths[-1][1] < 0:
        widths.pop()
    for number, width in widths:
        if width != layout.width:
            problem = "it is empty" if width < 0 else f"found {width}"
            raise UsageError(
                f"{path}, line {number}: expected a word and {layout.width} numbers with single spaces "
                f"between, but {problem}."
            )
    if layout.count not in (None, len(widths)):
        raise UsageError(f"{path} has {len(widths)} vectors, but its header says {layout.count}.")
    return len(widths)


def _width(line: bytes) -> int:
    """How many fields follow the word; -1 on an empty line."""
    return stripped.count(b" ") if (stripped := line.rstrip()) else -1


@contextmanager
def _reading(path: Path) -> Iterator[BufferedIOBase]:
    with _naming(path), path.open("rb") as file:
        yield gzip.GzipFile(fileobj=file) if file.peek().startswith(b"\x1f\x8b") else file


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, MemoryError, zlib.error) as error:
        raise UsageError(f"Could not read {path}: {error}") from error


def fetch(name: str) -> Path:
    """Return the checked file of a well-known set, downloading it from gensim-data unless it is in the cache.

    `gensim.downloader` is not used, because it also downloads a Python file and runs it.
    """
    path, checksum = cache_dir() / "static" / f"{name}.gz", CHECKSUMS[name]
    # pooch would read gigabytes at every run to check the file again.
    if path.is_file() and recall("static", checksum) == file_digest(path):
        return path

    url = f"{RELEASES}/{name}/{name}.gz"
    _log.info("Downloading %s", url)
    download(url, f"md5:{checksum}", path, "give it as static:PATH")
    remember("static", checksum, file_digest(path))
    return path
