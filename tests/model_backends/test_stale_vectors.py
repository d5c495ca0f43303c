"""Vectors that are not the model's own never reach a score: not from a tokenizer, a cache or a damaged file.

Every test goes through the command line or `evaluate`.
"""

import numpy as np
import pytest
import tiny
import tokenizers
import torch
import transformers
from opening import assert_close, opened
from running import cli, corpus, one
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from align_eval import evaluate
from align_eval._records.identity import differ, marks
from align_eval._storage import digest

YEARS = [f"The {animal} saw it in 1987." for animal in ("cat", "dog", "bird", "Apple", "chair", "table")]


def exported(spec, texts, folder, *options):
    """The model's last layer on these texts, as `export` writes it."""
    task = corpus(folder / "texts.csv", texts)
    done = cli(
        "export", "--model", spec, "--tasks", task, "--layers", "last", "--output-path", folder, *options
    )
    assert done.exit_code == 0, done.output
    (file,) = folder.glob("*.npz")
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
    now = marks(main_record(spec, YEARS, tmp_path)["provenance"]["model"])
    assert differ(now, marks(first)) == misread
    assert now == marks(corrected)
