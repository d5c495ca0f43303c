"""Well-known word vectors, from the releases of gensim-data.

`gensim.downloader` is not used, because it also downloads a Python file and runs it.
"""

import logging
from pathlib import Path

from align_eval._storage import cache_dir, download, file_digest, recall, remember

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


def fetch(name: str) -> Path:
    """The checked file of a well-known set, downloaded unless it is in the cache."""
    path, checksum = cache_dir() / "static" / f"{name}.gz", CHECKSUMS[name]
    # pooch would read gigabytes at every run to check the file again.
    if path.is_file() and recall("static", checksum) == file_digest(path):
        return path

    url = f"{RELEASES}/{name}/{name}.gz"
    _log.info("Downloading %s", url)
    download(url, f"md5:{checksum}", path, "give it as static:PATH")
    remember("static", checksum, file_digest(path))
    return path
