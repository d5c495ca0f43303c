"""`openai:` against an embedding server on the loopback interface."""

import logging
import time

import numpy as np
import pytest
from opening import opened, slot
from running import cli, corpus, scores, sentences
from serving import vector

import align_eval
from align_eval import _service
from align_eval.core import AlignEvalError, Stimulus, UsageError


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
def test_a_rerun_after_a_crash_asks_for_what_it_lacks_and_equals_an_unbroken_run(
    service, tmp_path, monkeypatch
):
    def received():
        return sorted(text for text in service.answered if text in sentences(40))

    service.script = [None, None, 429, 429, None, 503, None, "die"]
    broken = run(service, tmp_path, "resumed")
    assert (broken.exit_code, len(received())) == (1, 18)
    assert "Run again to resume" in broken.stderr
    assert run(service, tmp_path, "resumed").exit_code == 0
    assert set(received()) == set(sentences(40)) and len(received()) == 40 + 3  # three show the same model
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", str(tmp_path / "another cache"))
    assert run(service, tmp_path, "unbroken").exit_code == 0
    assert len(received()) == 83
    assert scores(tmp_path / "resumed") == scores(tmp_path / "unbroken")


def test_a_text_is_paid_for_once_in_whatever_form_it_is_asked_for(service):
    model = opened("openai:embedder", base_url=service.url)
    model.encode([Stimulus("dog"), slot("dog", "{word}")], ["static"])
    alone, inside = model.encode([slot("dog", " {word}"), slot("dog", "The {word} ran.")], ["static"])[
        "static"
    ]
    assert np.array_equal(alone, vector("dog")) and inside is None
    assert service.answered.count("dog") == 1
    embedded(service, ["dog"], revision="step 2")
    assert service.answered.count("dog") == 2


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
    service.spoil = lambda items: spoil(items) if len(items) == 2 else items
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


def test_a_service_that_changes_during_a_run_fails_it_and_spoils_no_later_one(service):
    def changing(text, width):
        return vector(text if len(service.answered) < 40 else f"other {text}", width)

    service.model, texts = changing, sentences(70)
    with pytest.raises(AlignEvalError, match="changed during the run"):
        embedded(service, texts)
    service.model = vector
    assert np.array_equal(embedded(service, texts), [vector(text) for text in texts])


def test_a_change_is_seen_in_a_model_whose_vectors_all_lie_close_together(service):
    for model in ("one", "another"):
        service.model = lambda text, width, model=model: 100 + vector(f"{model} {text}", width)
        assert np.allclose(embedded(service, sentences(9)), [service.model(text, 8) for text in sentences(9)])


def test_the_checks_of_a_backend_pass(service):
    outcomes = align_eval.check("openai:embedder", model_args={"base_url": service.url})
    assert outcomes["identity"].status == "ok"


def test_a_service_that_leaves_out_the_index_0(service):
    service.spoil = lambda items: [{"embedding": items[0]["embedding"]}, *items[1:]]
    assert np.array_equal(embedded(service, sentences(5)), [vector(text) for text in sentences(5)])


def test_a_service_that_takes_ten_texts_a_request(service):
    service.most_texts = 10
    assert np.array_equal(embedded(service, sentences(70)), [vector(text) for text in sentences(70)])


def test_a_service_that_answers_500_to_a_longer_text_is_believed_without_a_wait(service, monkeypatch):
    monkeypatch.setattr(_service, "RETRY", _service.RETRY.new(backoff_factor=1))
    monkeypatch.setattr(time, "sleep", (waits := []).append)
    text, service.refuses_over, service.refuses_with = "A long text. " * 20 + "Its end.", 270, 500
    assert np.array_equal(embedded(service, [text]), [vector(text)])
    assert not waits


def test_one_500_does_not_hide_that_a_service_cuts_texts(service):
    service.cuts_at, service.script = 200, [None, None, None, 500]
    with pytest.raises(AlignEvalError, match="ignores the end of long texts"):
        embedded(service, ["A long text. " * 20 + "Its end."])
    assert not service.script


@pytest.mark.parametrize("status", [400, 500])
def test_the_text_that_a_service_always_refuses_is_named(service, status):
    service.refuses_over, service.refuses_with = 100, status
    with pytest.raises(
        AlignEvalError, match=r"refuses the text 'Far too long\..*\(139 characters\)"
    ) as error:
        embedded(service, [*sentences(20), "Far too long. " * 10, "dog"])
    assert "Run again" not in str(error.value)


def test_the_text_that_gets_zeros_is_named(service):
    service.model = lambda text, width: np.zeros(width) if text == "cat" else vector(text, width)
    with pytest.raises(AlignEvalError, match=r"gave the text 'cat' .* zero"):
        embedded(service, ["dog", "cat", "bird"])


@pytest.mark.parametrize(
    ("key", "advice"), [("", "Put the service's key in"), ("made-up", "Check the key in")]
)
def test_a_401_names_the_keys_variable(service, monkeypatch, key, advice):
    monkeypatch.setenv(_service.KEY_VARIABLE, key)
    service.script = [401]
    with pytest.raises(AlignEvalError, match=rf"{advice} ALIGN_EVAL_API_KEY\.$"):
        embedded(service, ["dog"])


@pytest.mark.parametrize(("key", "header"), [("made-up", "Bearer made-up"), ("", None)])
def test_a_password_in_netrc_is_never_sent(service, tmp_path, monkeypatch, key, header):
    (tmp_path / "netrc").write_text("default login someone password invented")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv(_service.KEY_VARIABLE, key)
    embedded(service, ["dog"])
    assert service.keys == {header}
