"""Everything that goes through `datasets`, on local files and on a Hub that is served from a folder."""

import json
import os
import re
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from align_eval.core import Request, UsageError
from align_eval.tasks import align_eval_tasks
from align_eval.tasks._sentences import corpora
from align_eval.tasks._user import grid

TASKS = {task.name: task for task in align_eval_tasks()}
CORPORA = {"nwrsa_dclm": corpora._DCLM, "nwrsa_fineweb": corpora._FINEWEB}


def load(name, path="", **options):
    return TASKS[name].load(Request(path=path, options={**TASKS[name].options, **options}))


@pytest.fixture(autouse=True)
def _own_datasets_cache(cache, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", cache / "datasets")


def write_shard(path, documents):
    """Documents of 50 numbered sentences, in DCLM's or FineWeb's format."""
    path.parent.mkdir(parents=True, exist_ok=True)
    texts = [
        "Home | About\n" + " ".join(f"Page {page} has line {line} here." for line in range(50))
        for page in range(documents)
    ]
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"text": texts, "language": ["en"] * documents}), path, row_group_size=100)
    else:
        lines = (json.dumps({"text": text, "metadata": {f"k{i % 7}": i}}) for i, text in enumerate(texts))
        path.write_bytes(zstandard.compress("\n".join(lines).encode()))
    return path


def pages(texts):
    return {int(re.fullmatch(r"Page (\d+) has line \d+ here\.", text)[1]) for text in texts}


@pytest.mark.parametrize(("name", "file"), [("nwrsa_dclm", "a.jsonl.zst"), ("nwrsa_fineweb", "a.parquet")])
def test_a_local_shard_is_marked_and_never_cached(tmp_path, cache, caplog, name, file):
    caplog.set_level("INFO", "align_eval")
    data = load(name, shard=str(write_shard(tmp_path / "copy [2]" / file, 220)))
    texts = data.conditions[0].texts
    assert len(set(texts)) == len(texts) == 10_000
    assert len(pages(texts[:100])) > 50, "the first rows should be a sample of the whole"
    assert data.notes["source"].startswith(f"local stand-in {file}")
    assert "stand-in" in caplog.text
    assert not (cache / "corpora").exists()


@pytest.mark.parametrize("name", CORPORA)
def test_a_sentence_that_might_not_fit_the_panel_is_never_drawn(tmp_path, monkeypatch, name):
    monkeypatch.setattr(corpora, "SIZE", 20)
    short = [f"Page {page} has one line here." for page in range(20)]
    long = [
        f"Page {page} has this: {filler} here." for page in range(20) for filler in ("x=1&" * 300, "語" * 200)
    ]
    pq.write_table(pa.table({"text": long + short}), tmp_path / "a.parquet")
    assert sorted(load(name, shard=str(tmp_path / "a.parquet")).conditions[0].texts) == sorted(short)
    assert TASKS[name].version == 2


def test_a_shard_that_cannot_serve_is_refused(tmp_path):
    (tmp_path / "other.jsonl").write_text('{"body": "No text column is here."}')
    (tmp_path / "cut.parquet").write_bytes(b"PAR1")
    write_shard(tmp_path / "small.parquet", 3)
    for file, cause in [
        ("absent.parquet", "no file"),
        ("small.parquet", "150 usable sentences"),
        ("other.jsonl", "column named text"),
        ("cut.parquet", "cannot stand in"),
    ]:
        with pytest.raises(UsageError, match=cause):
            load("nwrsa_fineweb", shard=str(tmp_path / file))


def write_norms(folder):
    """A data set with two configs, whose categories are class labels."""
    import datasets

    features = datasets.Features(
        Word=datasets.Value("string"),
        category=datasets.ClassLabel(names=["bird", "tool"]),
        typicality=datasets.Value("float64"),
    )
    card = ["---", "configs:"]
    for config, words in {"en": ["NA", "007"], "de": ["Möwe", "Säge"]}.items():
        columns = {"Word": words, "category": [0, 1], "typicality": [6.125, None]}
        (folder / config).mkdir(parents=True)
        pq.write_table(pa.table(columns, features.arrow_schema), folder / config / "test.parquet")
        card.append(
            f"- {{config_name: {config}, data_files: [{{split: test, path: {config}/test.parquet}}]}}"
        )
    (folder / "README.md").write_text("\n".join([*card, "---", ""]))
    return f"hf://{folder}"


def test_a_data_set_is_read_by_config_and_split(tmp_path):
    path = write_norms(tmp_path / "norms")
    norms = load("concepts:", path, config="en", split="test", item_column="word")
    assert (norms.items, norms.categories, norms.origins) == (
        ["NA", "007"],
        ["bird", "tool"],
        ["row 1", "row 2"],
    )
    assert str(norms.typicality) == "[6.125, nan]"
    assert (
        load("corpus:", path, config="de", split="test", text_column="word").conditions[0].texts[0] == "Möwe"
    )


def test_mistakes_in_naming_a_data_set_are_usage_errors(tmp_path, monkeypatch):
    path = write_norms(tmp_path / "norms")
    monkeypatch.setattr(grid, "MAX_ROWS", 1)
    for spec, options, cause in [
        (path, {"config": "en"}, r"train.*test"),
        (path, {"config": "fr", "split": "test"}, r"fr.*en"),
        (path, {"config": "en", "split": "test"}, "more than 1 rows"),
        ("hf://csv", {}, "OWNER/NAME"),
        ("hf://", {}, "OWNER/NAME"),
    ]:
        with pytest.raises(UsageError, match=cause):
            load("concepts:", spec, **options)


class Hub(BaseHTTPRequestHandler):
    """As much of the Hub's API as streaming uses, over the folders `root/OWNER/NAME`."""

    def do_GET(self):
        url = unquote(urlsplit(self.path).path)
        self.server.requests.append(url)
        route = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+)/?([\w-]*)/?([^/]*)/?(.*)", url)
        repository, action, _, inner = route.groups() if route else ("none", "", "", "")
        root = self.server.root / repository
        if not (root / inner).exists():
            return self.reply(
                404, b"", {"X-Error-Code": "EntryNotFound" if root.exists() else "RepoNotFound"}
            )
        if action == "resolve":
            data = (root / inner).read_bytes()
            if span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
                return self.reply(206, data[int(span[1]) : int(span[2] or len(data)) + 1])
            return self.reply(200, data, {"ETag": f'"{len(data)}"'})
        listing = [
            {
                "type": "file" if path.is_file() else "directory",
                "path": path.relative_to(root).as_posix(),
                "size": path.stat().st_size,
                "oid": "0" * 40,
            }
            for path in (root / inner).glob("**/*" if "recursive=true" in self.path.lower() else "*")
        ]
        answer = listing if action == "tree" else {"id": repository, "sha": "1" * 40}
        return self.reply(200, json.dumps(answer).encode())

    do_HEAD = do_GET

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {
            "Content-Length": len(body),
            "X-Repo-Commit": "1" * 40,
            **(headers or {}),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.server.sent[self.path.rpartition(".")[2]] += len(body)
            self.wfile.write(body)

    def log_message(self, *args):
        pass


# The libraries read the Hub's address when they are imported, so the client is a process of its own.
CLIENT = """
import json, sys
from align_eval.core import AlignEvalError, Request
from align_eval.tasks import align_eval_tasks

tasks = {task.name: task for task in align_eval_tasks()}
for name, path, options in json.loads(sys.argv[1]):
    try:
        data = tasks[name].load(Request(path=path, options={**tasks[name].options, **options}))
        print(json.dumps([data.conditions[0].texts, data.notes]))
    except AlignEvalError as error:
        print(json.dumps(f"{type(error).__name__}: {error}"))
"""


def test_streaming_from_the_hub_then_offline(tmp_path, cache):
    for source in CORPORA.values():
        write_shard(tmp_path / source.repository / source.shard, 2_100)
    shard = write_shard(tmp_path / corpora._FINEWEB.repository / corpora._FINEWEB.shard, 20_000)
    write_norms(tmp_path / "lab" / "norms")
    by_name = ["corpus:", "hf://lab/norms@v2", {"config": "de", "split": "test", "text_column": "word"}]
    jobs = [*([name, "", {}] for name in CORPORA), by_name, ["corpus:", "hf://lab/absent", {}]]

    def client(jobs):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", CLIENT, json.dumps(jobs)]
        output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True, timeout=300)
        return [json.loads(line) for line in output.stdout.splitlines()]

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.root, hub.requests, hub.sent = tmp_path, [], Counter()
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        *drawn, named, absent = client(jobs)
        hub.shutdown()

    for source, (texts, notes) in zip(CORPORA.values(), drawn, strict=True):
        assert f"/datasets/{source.repository}/resolve/{source.revision}/{source.shard}" in hub.requests
        assert notes == {"source": f"hf://datasets/{source.repository}@{source.revision}/{source.shard}"}
        assert len(set(texts)) == 10_000
        assert max(pages(texts)) in range(1_990, 2_000), "reading should stop after 100,000 sentences"
    rows_sent = hub.sent["parquet"] - pq.read_metadata(shard).serialized_size  # the footer must be read whole
    assert rows_sent < 0.13 * shard.stat().st_size, "a tenth of the shard holds those sentences"
    assert named[0] == ["Möwe", "Säge"]
    assert any("lab/norms/resolve/v2/" in url for url in hub.requests)
    assert absent.startswith("UsageError: Could not read the data set lab/absent")

    # The Hub is now gone, and so is one corpus's cached sample.
    next(
        path for path in (cache / "corpora").iterdir() if json.loads(path.read_text())["value"] == drawn[1][0]
    ).unlink()
    kept, unreachable, kept_by_name = client(jobs[:3])
    assert (kept, kept_by_name) == (drawn[0], named)
    assert re.match(r"AlignEvalError: Could not stream HuggingFaceFW/fineweb.*align-eval fetch", unreachable)
