"""Vectors that are not the model's own never reach a score: not from a tokenizer, a cache or a damaged file."""

import gzip
import html
import json
import shutil
import sqlite3
import struct
import urllib.parse
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tiny
import tokenizers
import torch
import transformers
from click.testing import CliRunner
from opening import assert_close, opened
from running import cli, corpus, npz, one, sentences
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from serving import vector

from align_eval import evaluate
from align_eval._cli import main
from align_eval._results import Record, differ
from align_eval._storage import digest

YEARS = [f"The {animal} saw it in 1987." for animal in ("cat", "dog", "bird", "Apple", "chair", "table")]

TEXTS = sentences(40)
STORED = Path(__file__).parents[1] / "released/service"


def exported(spec, texts, folder, *options):
    """The model's last layer on these texts, as `export` writes it."""
    task = corpus(folder / "texts.csv", texts)
    out = folder / "exported"
    done = cli("export", "--model", spec, "--tasks", task, "--layers", "last", "--output-path", out, *options)
    assert done.exit_code == 0, done.output
    (file,) = out.glob("*.npz")
    with np.load(file) as arrays:
        rows = dict(zip(arrays["texts"], arrays["vectors"].reshape(len(texts), -1), strict=True))
    file.unlink()
    return np.array([rows[text] for text in texts])


def main_record(spec, texts, folder, reference="bow:", **options):
    task = corpus(folder / "texts.csv", texts)
    records = evaluate(spec, task, reference=reference, metrics="rsa", resamples=0, **options).records
    return one(records, metric="rsa", reference=reference)


def fingerprint(spec, folder, **options):
    return main_record(spec, YEARS, folder, **options)["provenance"]["model"]["fingerprint"]


def with_a_token_for_1987(folder, kind, digits_apart=False):
    """A checkpoint that names GPT-2's tokenizer class, which keeps digits together. Returns the saved rules."""
    saved = tokenizers.ByteLevelBPETokenizer()
    saved.train_from_iterator(YEARS, 330, min_frequency=1, show_progress=False, special_tokens=["<pad>"])
    if digits_apart:
        steps = [tokenizers.pre_tokenizers.Digits(individual_digits=True), saved.pre_tokenizer]
        saved.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(steps)
    tiny.model(kind).save_pretrained(folder)
    words = transformers.PreTrainedTokenizerFast(tokenizer_object=saved._tokenizer, pad_token="<pad>")
    words.save_pretrained(folder)
    tiny.edit(folder / "tokenizer_config.json", tokenizer_class="GPT2Tokenizer")
    return saved


def last_layer(kind, saved, texts):
    with torch.no_grad():
        states = [
            tiny.model(kind)(torch.tensor([saved.encode(text).ids])).last_hidden_state for text in texts
        ]
    return np.array([state[0].mean(0) for state in states])


def test_the_saved_tokenizer_decides_and_vectors_of_other_tokens_are_not_reused(tmp_path):
    folder, spec = tmp_path / "model", f"hf:{tmp_path / 'model'}"
    together = with_a_token_for_1987(folder, "gpt2")
    assert_close(exported(spec, YEARS, tmp_path), last_layer("gpt2", together, YEARS))
    apart = with_a_token_for_1987(folder, "gpt2", digits_apart=True)
    assert "Ġ1987" in together.encode(YEARS[0]).tokens and "Ġ1987" not in apart.encode(YEARS[0]).tokens
    assert_close(exported(spec, YEARS, tmp_path), last_layer("gpt2", apart, YEARS))


@pytest.mark.parametrize(("routed", "lower_case"), [(False, False), (True, True)])
def test_the_saved_tokenizer_decides_under_st_too(tmp_path, routed, lower_case):
    saved = with_a_token_for_1987(tmp_path / "network", "gpt2", digits_apart=True)
    parts = [modules.Transformer(str(tmp_path / "network")), modules.Pooling(32)]
    if routed:
        other = [modules.Transformer(str(tiny.save(tmp_path / "other", "bert"))), modules.Pooling(32)]
        parts = [modules.Router.for_query_document(other, parts)]
    SentenceTransformer(modules=parts, device="cpu").save(str(tmp_path / "st"), create_model_card=False)
    home = tmp_path / "st" / ("document_0_Transformer" if routed else "")
    saved.save(str(home / "tokenizer.json"))
    tiny.edit(home / "sentence_bert_config.json", do_lower_case=lower_case)
    read = [text.lower() for text in YEARS] if lower_case else YEARS
    assert_close(exported(f"st:{tmp_path / 'st'}", YEARS, tmp_path), last_layer("gpt2", saved, read))


@pytest.mark.parametrize(
    ("other", "mappings"),
    [("other", {(None, "text"): "other"}), ("other", {(None, None): "other"}), ("text", None)],
)
def test_a_router_is_known_by_the_route_that_a_text_takes(tmp_path, other, mappings):
    def route(seed):
        return [
            modules.Transformer(str(tiny.save(tmp_path / "bert", "bert", seed=seed))),
            modules.Pooling(32),
        ]

    known_as = set()
    for seed in (0, 1):
        routes = {"default": route(9), other: route(seed)}
        router = modules.Router(routes, default_route="default", route_mappings=mappings)
        model = SentenceTransformer(modules=[router], device="cpu")
        model.save(str(folder := tmp_path / f"st{seed}"), create_model_card=False)
        assert_close(exported(f"st:{folder}", YEARS, tmp_path), model.encode(YEARS))
        known_as.add(fingerprint(f"st:{folder}", tmp_path))
    assert len(known_as) == 2


@pytest.mark.parametrize(("kind", "misread"), [("mamba", True), ("gpt2", False)])
def test_wrong_and_corrected_scores_are_not_one_models(tmp_path, kind, misread):
    spec = f"hf:{tiny.save(tmp_path / kind, kind)}"
    identity = opened(spec).identify()
    first = {"fingerprint": digest(["hf", identity.weights, identity.variant])[:32], "architecture": kind}
    corrected = first | {"readout": {"version": 2}} if misread else first  # as stored records have it
    record = main_record(spec, YEARS, tmp_path)

    def stored_with(model):
        provenance = record["provenance"] | {"model": model, "versions": {"align-eval": "0.1.0"}}
        return Record.read(record | {"provenance": provenance}).model_fingerprints

    now = Record.read(record).model_fingerprints
    assert differ(now, stored_with(first)) == misread
    assert now == stored_with(corrected)


def noise(text, width):
    return vector(f"another model of {text}", width)


def jittering(size):
    rng = np.random.default_rng(0)
    return lambda text, width: vector(text, width) * (1 + size * rng.normal(size=width))


def served(service, folder, texts=TEXTS, like=vector):
    """The service's agreement with the vectors that `like` gives, and what its record knows it by."""
    reference = npz(folder / "reference.npz", texts, np.array([like(text, 8) for text in texts]))
    record = main_record("openai:embedder", texts, folder, reference, model_args={"base_url": service.url})
    return record["value"], Record.read(record).model_fingerprints


def forget_all_but_replies(cache):
    for kind in ("vectors", "scores"):
        shutil.rmtree(cache / kind, ignore_errors=True)


def overwrite_a_reply(cache, blob):
    (path,) = cache.rglob("*.sqlite")
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE received SET vector = ? WHERE text = ?", [blob, TEXTS[5]])


def install_stored_cache(service, cache):
    """Under the names that this address had there. Returns the model's fingerprint."""
    name = digest([f"{service.url}/embeddings", "embedder", ""])
    known_as = digest(["openai", name, {"prompt": "", "dimensions": 0}])[:32]
    (cache / "embeddings").mkdir()
    shutil.copy(STORED / "replies.sqlite", cache / "embeddings" / f"{digest([name, 0])[:32]}.v1.sqlite")
    shutil.copytree(STORED / "vectors", cache / "vectors/v1" / known_as)
    return known_as


@pytest.mark.parametrize("first", ["the same run", "a pilot", "a run that is pruned", "a stored cache"])
def test_a_service_whose_model_changes_is_another_model(service, tmp_path, cache, first):
    if first == "a stored cache":
        before = {install_stored_cache(service, cache)}
    else:
        _, before = served(service, tmp_path, TEXTS[:20] if first == "a pilot" else TEXTS)
    if first == "a run that is pruned":
        cli("cache", "prune", "--model", "openai:embedder")
    service.model = noise
    value, after = served(service, tmp_path, like=noise)
    assert value == pytest.approx(1) and differ(before, after)
    assert abs(served(service, tmp_path)[0]) < 0.2


def test_a_slightly_changed_model_is_another_and_the_first_is_known_again(service, tmp_path):
    def tuned(text, width):
        return vector(text, width) + 0.15 * noise(text, width)

    _, first = served(service, tmp_path)
    service.model = tuned
    value, second = served(service, tmp_path, like=tuned)
    assert value == pytest.approx(1) and differ(first, second)
    service.model, service.answered = vector, []
    assert served(service, tmp_path) == (pytest.approx(1), first)
    assert len(service.answered) <= 8


def test_the_gate_stops_a_service_that_has_become_noise(service, tmp_path):
    reference = npz(tmp_path / "reference.npz", TEXTS, np.array([vector(text) for text in TEXTS]))
    rng = np.random.default_rng(0)
    for folder, service.model in (("old", vector), ("new", lambda text, width: rng.normal(size=width))):
        evaluate(
            "openai:embedder",
            corpus(tmp_path / "texts.csv", TEXTS),
            reference=reference,
            model_args={"base_url": service.url},
            output_path=tmp_path / folder,
        )
    assert cli("compare", tmp_path / "old", tmp_path / "new").exit_code == 1


def test_jitter_makes_no_other_model_here_or_on_another_machine(service, tmp_path, monkeypatch):
    service.model = jittering(0.01)
    first = served(service, tmp_path)
    service.answered.clear()
    assert served(service, tmp_path) == first
    assert 1 <= len(service.answered) <= 5
    monkeypatch.setenv("ALIGN_EVAL_CACHE_DIR", str(tmp_path / "another cache"))
    assert not differ(served(service, tmp_path)[1], first[1])


def test_prune_removes_a_models_replies_and_no_others(service, tmp_path, cache):
    served(service, tmp_path)
    main_record("openai:other", YEARS, tmp_path, model_args={"base_url": service.url})
    cli("cache", "prune", "--older-than", 0)
    assert len(list(cache.rglob("*.sqlite"))) == 2
    assert cli("cache", "prune", "--model", "openai:embedder").exit_code == 0
    (left,) = cache.rglob("*.sqlite")
    assert YEARS[0].encode() in left.read_bytes()


@pytest.mark.parametrize("with_vectors", [True, False])
def test_a_stored_cache_of_replies_spares_the_requests(service, tmp_path, cache, with_vectors):
    known_as = install_stored_cache(service, cache)
    if not with_vectors:
        forget_all_but_replies(cache)
    value, known = served(service, tmp_path)
    assert value == pytest.approx(1) and known_as in known
    assert len(set(service.answered) & set(TEXTS)) <= 4
    assert (cache / "vectors/v1" / known_as).is_dir()


@pytest.mark.parametrize(
    ("stored", "blob"),
    [
        (False, noise(TEXTS[5], 8).tobytes()),
        (True, (1e6 * vector(TEXTS[5])).tobytes()),
        (True, vector(TEXTS[5]).tobytes()[:-3]),
    ],
    ids=["other numbers", "stored, and huge", "stored, and short"],
)
def test_a_damaged_reply_is_asked_for_again(service, tmp_path, cache, stored, blob):
    if stored:
        install_stored_cache(service, cache)
    else:
        served(service, tmp_path)
    overwrite_a_reply(cache, blob)
    forget_all_but_replies(cache)
    service.answered.clear()
    found = exported("openai:embedder", TEXTS, tmp_path, "--model-arg", f"base_url={service.url}")
    assert np.array_equal(found, [vector(text) for text in TEXTS])
    assert len(set(service.answered) & set(TEXTS)) <= 5


@pytest.mark.parametrize("share", [0.002, 0.5])
def test_a_file_of_replies_that_was_cut_short_is_asked_for_again(service, tmp_path, cache, share):
    before = served(service, tmp_path)
    (path,) = cache.rglob("*.sqlite")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    forget_all_but_replies(cache)
    assert served(service, tmp_path) == before


def test_a_service_that_cuts_texts_is_noticed_through_its_jitter(service, tmp_path):
    texts = [f"{text} " * 8 for text in TEXTS[:6]]
    task = corpus(tmp_path / "texts.csv", texts)
    arguments = ["--model", "openai:embedder", "--model-arg", f"base_url={service.url}", "--tasks", task]
    service.model, service.cuts_at = jittering(0.01), 120
    done = cli("export", *arguments, "--output-path", tmp_path)
    assert done.exit_code == 1 and "ignores the end of long texts" in done.stderr


def in_a_terminal(service, folder, name="embedder"):
    """With colour, since click takes some escapes out of what goes to a file."""
    model = ["--model", f"openai:{name}", "--model-arg", f"base_url={service.url}", "--reference", "bow:"]
    task = ["--tasks", corpus(folder / "texts.csv", TEXTS), "--output-path", str(folder / "results")]
    return CliRunner().invoke(main, [*model, *task], catch_exceptions=False, color=True)


@pytest.mark.parametrize(
    "escaped",
    [
        lambda key: key.replace("/", "\\/"),
        lambda key: json.dumps(key.replace("/", "\\/")),
        lambda key: key.replace("+", "\\u002B").replace("=", "\\u003d"),
        lambda key: urllib.parse.quote(key, safe=""),
        lambda key: html.escape(key).replace("/", "&#x2F;"),
    ],
    ids=["JSON", "JSON in JSON", "code points", "address", "HTML"],
)
def test_a_key_is_hidden_however_a_refusal_escapes_it(service, tmp_path, monkeypatch, escaped):
    monkeypatch.setenv("ALIGN_EVAL_API_KEY", "madeup/secret+half&two=")
    service.script, service.refusal = [401] * 9, lambda key: f"refused {escaped(key)}"
    shown = in_a_terminal(service, tmp_path).output
    written = "".join(path.read_text() for path in (tmp_path / "results").glob("*.jsonl"))
    for text in (shown, written):
        assert "***" in text and "madeup" not in text and "secret" not in text


def test_terminal_escapes_in_a_reply_or_a_name_stay_text(service, tmp_path):
    escapes = "\x1b]0;title\x07\x1b[2J\r"
    service.script, service.refusal = [401] * 9, lambda key: f"reply{escapes}"
    failed = in_a_terminal(service, tmp_path, f"name{escapes}.")
    refused = CliRunner().invoke(main, ["--model", f"npz:{escapes}.npz"], color=True)
    assert r"reply\x1b]0;title" in failed.stderr and r"name\x1b]0;title" in failed.stderr
    assert refused.exit_code == 2
    assert not set(failed.stderr + refused.stderr) & set("\x1b\x07\r")


def test_a_damaged_compressed_npz_is_refused(tmp_path):
    vectors = np.array([vector(text) for text in TEXTS]).round(1)
    np.savez_compressed(path := tmp_path / "vectors.npz", vectors=vectors, texts=np.array(TEXTS))
    whole, task = path.read_bytes(), corpus(tmp_path / "texts.csv", TEXTS)
    for place in (*range(70, 600, 53), 0):
        path.write_bytes(whole[:place] + b"\xff" * 8 + whole[place + 8 :])
        done = cli("export", "--model", f"npz:{path}", "--tasks", task, "--output-path", tmp_path / "out")
        assert done.exit_code == 2 and "It is damaged" in done.stderr, (place, done.stderr)


def test_damaged_gzipped_word_vectors_are_refused(tmp_path):
    rows = b"".join(b"w%d " % n + struct.pack("<2f", n + 0.25, 1) + b"\n" for n in range(20_000))
    packed = gzip.compress(b"20000 2\n" + rows, compresslevel=0)
    (path := tmp_path / "vectors.bin.gz").write_bytes(
        packed.replace(struct.pack("<f", 19_001.25), struct.pack("<f", -5))
    )
    task = corpus(tmp_path / "texts.csv", [f"w{n}" for n in range(19_000, 19_006)])
    done = cli("export", "--model", f"static:{path}", "--tasks", task, "--output-path", tmp_path / "out")
    assert done.exit_code == 2 and "CRC check failed" in done.stderr
