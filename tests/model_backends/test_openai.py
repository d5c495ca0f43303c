"""`openai:` against an embedding server on the loopback interface."""

import base64
import json
import logging
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from opening import opened, slot
from running import cli, corpus, scores, sentences

from align_eval import _service
from align_eval.core import AlignEvalError, Stimulus, UsageError


def vector(text, width=8):
    return np.random.default_rng(list(text.encode())).normal(size=width).astype("<f4")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.keys.add(self.headers["Authorization"])
        event = server.script.pop(0) if server.script else None
        if event == "die":
            return
        if self.path != "/v1/embeddings" or max(map(len, body["input"])) > server.refuses_over:
            event = 400
        self.send_response(event or 200)
        if event == 429:
            self.send_header("Retry-After", server.retry_after)
        self.end_headers()
        refusal = {"error": f"refused {self.headers['Authorization']}"}
        self.wfile.write(json.dumps(refusal if event else {"data": server.answer(body)}).encode())

    def log_message(self, *_):
        pass


class Service(HTTPServer):
    """Shuffles its replies. `script` holds what meets the next requests: a status, `die`, or `None`."""

    lists, cuts_at, refuses_over, retry_after = False, None, 10**6, "0"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.answered, self.keys, self.spoil = [], [], set(), lambda items: items

    def answer(self, body):
        self.answered += body["input"]
        vectors = [vector(text[: self.cuts_at], body.get("dimensions", 8)) for text in body["input"]]
        forms = [each.tolist() if self.lists else base64.b64encode(each).decode() for each in vectors]
        items = self.spoil([{"index": index, "embedding": form} for index, form in enumerate(forms)])
        return random.Random(0).sample(items, len(items))


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv(_service.KEY_VARIABLE, raising=False)
    monkeypatch.setattr(_service, "RETRY", _service.RETRY.new(backoff_factor=0))
    with Service() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def embedded(service, stimuli, **options):
    stimuli = [Stimulus(each) if isinstance(each, str) else each for each in stimuli]
    return opened("openai:embedder", base_url=service.url, **options).encode(stimuli, ["static"])["static"]


def run(service, tmp_path, folder):
    task = corpus(tmp_path / "texts.csv", sentences(40))
    return cli(
        *("--model", "openai:embedder", "--model-arg", f"base_url={service.url}", "--batch-size", 6),
        *("--tasks", task, "--reference", "bow:", "--metrics", "rsa", "--resamples", 2),
        *("--output-path", tmp_path / folder),
    )


@pytest.mark.parametrize("lists", [False, True])
def test_base64_and_lists_are_put_in_order_by_index(service, lists):
    service.lists, texts = lists, sentences(70)
    assert np.array_equal(embedded(service, texts), [vector(text) for text in texts])


@pytest.mark.slow
def test_a_rerun_after_a_crash_asks_for_nothing_twice_and_equals_an_unbroken_run(
    service, tmp_path, monkeypatch
):
    service.script = [None, 429, 429, None, 503, None, "die"]
    broken = run(service, tmp_path, "resumed")
    assert (broken.exit_code, len(service.answered)) == (1, 18)
    assert "Run again to resume" in broken.stderr
    assert run(service, tmp_path, "resumed").exit_code == 0
    assert sorted(service.answered) == sorted(sentences(40))
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", str(tmp_path / "another cache"))
    assert run(service, tmp_path, "unbroken").exit_code == 0
    assert len(service.answered) == 80
    assert scores(tmp_path / "resumed") == scores(tmp_path / "unbroken")


def test_a_text_is_paid_for_once_in_whatever_form_it_is_asked_for(service):
    embedded(service, ["dog", slot("dog", "{word}")])
    alone, inside = embedded(service, [slot("dog", " {word}"), slot("dog", "The {word} ran.")])
    assert np.array_equal(alone, vector("dog")) and inside is None
    assert service.answered == ["dog"]
    embedded(service, ["dog"], revision="step 2")
    assert service.answered == ["dog", "dog"]


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("0.25", 0.25)])
def test_retry_after_is_honoured(service, monkeypatch, header, seconds):
    monkeypatch.setattr(time, "sleep", (waits := []).append)
    service.script, service.retry_after = [429], header
    assert np.array_equal(embedded(service, ["dog"]), [vector("dog")])
    assert waits == [seconds]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda items: [items[0], items[1] | {"index": 0}], "missing or repeated index"),
        (lambda items: [{"embedding": item["embedding"]} for item in items], "missing or repeated index"),
        (lambda items: items[:1], "missing or repeated index"),
        (lambda items: [items[0], items[1] | {"embedding": [1.0]}], r"widths \[1, 8\]"),
        (lambda items: [items[0], items[1] | {"embedding": [None] * 8}], "no row of finite numbers"),
        (lambda items: [items[0], items[1] | {"embedding": "?"}], "status 200"),
    ],
)
def test_a_faulty_reply_is_an_error_and_is_not_kept(service, spoil, message):
    service.spoil = spoil
    with pytest.raises(AlignEvalError, match=message):
        embedded(service, ["dog", "cat"])
    service.spoil = lambda items: items
    assert np.array_equal(embedded(service, ["dog", "cat"]), [vector("dog"), vector("cat")])


def test_a_prompt_and_a_width(service):
    assert np.array_equal(
        embedded(service, ["dog"], prompt="query: ", dimensions=3), [vector("query: dog", 3)]
    )


def test_a_service_that_cuts_texts_in_silence_is_noticed(service, caplog):
    texts, service.cuts_at = ["dog", "A long text. " * 20 + "Its end."], 200
    for _ in range(2):  # the second time from what was kept
        with pytest.raises(AlignEvalError, match=r"ignores the end of long texts.*--truncate"):
            embedded(service, texts)
    assert len(service.answered) == 3
    assert len(embedded(service, texts, truncate=True)) == 2
    assert "ignores the end" in caplog.text


@pytest.mark.parametrize("refuses_over", [10**6, 270])
def test_one_that_reads_a_long_text_whole_is_believed(service, refuses_over):
    text, service.refuses_over = "A long text. " * 20 + "Its end.", refuses_over
    assert np.array_equal(embedded(service, [text]), [vector(text)])


@pytest.mark.slow
def test_the_key_is_sent_and_reaches_no_record_log_or_cache(service, tmp_path, cache, monkeypatch, caplog):
    monkeypatch.setenv(_service.KEY_VARIABLE, "made-up-key")
    caplog.set_level(logging.DEBUG)
    service.script = [None, 401]
    refused, passed = run(service, tmp_path, "refused"), run(service, tmp_path, "passed")
    assert "refused Bearer ***" in refused.stderr and passed.exit_code == 0
    assert service.keys == {"Bearer made-up-key"}
    files = [
        path.read_bytes() for folder in (tmp_path, cache) for path in folder.rglob("*") if path.is_file()
    ]
    assert not any(b"made-up-key" in content for content in files)
    assert "made-up-key" not in refused.output + passed.output + caplog.text


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("", "Give the service's address"),
        ("127.0.0.1:8000/v1", "Give the service's address"),
        ("http://me:secret@127.0.0.1/v1", "no password"),
        ("http://127.0.0.1/v1?key=secret", "no query"),
    ],
)
def test_the_address_is_the_users_and_holds_no_secret(url, message):
    with pytest.raises(UsageError, match=message) as refusal:
        opened("openai:embedder", base_url=url)
    assert "secret" not in str(refusal.value)
