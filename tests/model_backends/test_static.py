import gzip
import hashlib
import itertools
import pickle
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import running

import align_eval
from align_eval.core import AlignEvalError, Readout, Settings, Stimulus, UsageError
from align_eval.model_backends._static import word_vectors
from align_eval.model_backends._static.backend import StaticBackend

WORDS = (  # noqa: SIM905
    "the a was in of and is n't 's dog barked garden paris ice_cream ice cream sea horse "
    "Turkey turkey Rome café C++ hi-fi go cart बिल्ली"
).split()
VECTORS = dict(zip(WORDS, np.random.default_rng(0).normal(size=(len(WORDS), 6)).astype("<f4"), strict=True))
HEADER = f"{len(WORDS)} 6\n".encode()
TEXT = "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in VECTORS.items()).encode()
BINARY = HEADER + b"".join(word.encode() + b" " + v.tobytes() + b"\n" for word, v in VECTORS.items())


def opened(target):
    return StaticBackend().open(str(target), Settings())


def encode(model, *texts):
    return model.encode([Stimulus(t) if isinstance(t, str) else t for t in texts], ["static"])["static"]


def saved(folder, content, name="vectors.txt"):
    (folder / name).write_bytes(content)
    return folder / name


@pytest.fixture
def model(tmp_path):
    return opened(saved(tmp_path, TEXT))


FORMS = {
    "glove.txt": TEXT,
    "word2vec.txt": HEADER + TEXT,
    "glove.txt.gz": gzip.compress(TEXT),
    "word2vec.gz": gzip.compress(HEADER + TEXT),
    "word2vec.bin": BINARY,
    "word2vec.bin.gz": gzip.compress(BINARY),
    "binary-by-another-name.txt": BINARY,
    "text-by-another-name.bin": HEADER + TEXT,
    "windows.txt": b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n"),
    "windows-header.txt": b"\xef\xbb\xbf" + (HEADER + TEXT).replace(b"\n", b"\r\n"),
    "trailing-spaces.vec": HEADER + TEXT.replace(b"\n", b" \n"),
    "trailing-lines.txt": TEXT + b"\n\n",
    "no-last-newline.txt": TEXT.rstrip(),
    "decomposed.txt": TEXT.replace("é".encode(), "e\u0301".encode()),
    "repeated-word.txt": TEXT.replace(b"\ndog ", b"\nthe 1 1 1 1 1 1\ndog "),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_file_gives_the_same_vectors(tmp_path, name):
    model = opened(saved(tmp_path, FORMS[name], name))
    assert list(model.layers) == ["static"]
    assert np.array_equal(encode(model, *WORDS), list(VECTORS.values()))


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("test_glove.txt", {"no_header": True}),
        ("euclidean_vectors.bin", {"binary": True}),
        ("lee_fasttext.vec", {}),
    ],
)
def test_files_from_the_real_tools_are_read_as_gensim_reads_them(name, form):
    datapath = pytest.importorskip("gensim.test.utils").datapath
    expected = pytest.importorskip("gensim.models").KeyedVectors.load_word2vec_format(datapath(name), **form)
    assert np.array_equal(encode(opened(datapath(name)), *expected.index_to_key), expected.vectors)


def test_a_file_of_another_kind_is_named_for_what_it_is(tmp_path):
    with zipfile.ZipFile(tmp_path / "glove.zip", "w") as archive:
        archive.writestr("glove.txt", TEXT)
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"
    for path, named in [
        (saved(tmp_path, pointer, "pointer.bin"), "Git LFS pointer"),
        (saved(tmp_path, pointer, "pointer.bin.gz"), "Git LFS pointer"),
        (saved(tmp_path, b"\xba\x16\x4f\x2f\x0c\0\0\0", "new.bin"), "is a fastText model"),
        (saved(tmp_path, b"\x0a\0\0\0\x05\0\0\0", "old.bin"), "fastText"),
        (saved(tmp_path, pickle.dumps(VECTORS), "model.kv"), "is a pickle"),
        (tmp_path / "glove.zip", "zip archive"),
        (saved(tmp_path, gzip.compress(TEXT), "gzipped.txt"), r"must end in \.gz"),
        (saved(tmp_path, TEXT, "unpacked.gz"), r"ends in \.gz"),
        (saved(tmp_path, TEXT.replace(b" ", b"\t"), "tabs.txt"), "single spaces"),
        (saved(tmp_path, b"", "empty.txt"), "not a word2vec or GloVe file"),
        (tmp_path / "absent.txt", "is not a file"),
        ("glove-wiki-gigword-300", "Did you mean glove-wiki-gigaword-300"),
    ]:
        with pytest.raises(UsageError, match=named):
            opened(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"dog 1 2 3\ncat 4", "line 2: expected a word and 3 numbers .* found 1"),
        (b"2 3\ndog 1 2 3\nice cream 4 5 6\n", "line 3: .* found 4"),
        (b"1 3\ndog\t1.00\t2.00\t3.00\n", "line 2: "),
        (b"dog 1 2\n\ncat 3 4\n", "line 2: .* empty"),
        (b"1 2\ndog 1 2\ncat 3 4\n", "has 2 vectors, but its header says 1"),
        (b"3 2\ndog 1 2\ncat 3 4\n", "has 2 vectors, but its header says 3"),
        (b"1 2\ndog 1,5 2,5\n", "1,5"),
        (b"dog 1 2\ncat nan 4\n", "'cat' is not finite"),
        (b"dog 1 2\ncat 1e39 4\n", "'cat' is not finite"),
        (b"0 300\n", "no vectors"),
        (BINARY[:-9], "end of input"),
    ],
    ids=range(11),
)
def test_a_damaged_file_is_refused_and_leaves_nothing_in_the_cache(tmp_path, cache, content, message):
    with pytest.raises(UsageError, match=message):
        encode(opened(saved(tmp_path, content)), "dog")
    assert not list(cache.rglob("*.*"))


def test_words_that_are_not_utf8_are_reported(tmp_path, caplog):
    dog, cafe = encode(opened(saved(tmp_path, b"dog 1 2\ncaf\xe9 3 4\n")), "dog", "café")
    assert (list(dog), cafe) == ([1, 2], None)
    assert "not UTF-8" in caplog.text


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("Paris", ["paris"]),
        ("rome", ["Rome"]),
        ("Turkey", ["Turkey"]),
        ("turkey", ["turkey"]),
        ("ice cream", ["ice_cream"]),
        (" Ice  Cream ", ["ice_cream"]),
        ("Sea Horse", ["sea", "horse"]),
        ("go-cart", ["go", "cart"]),
        ("horse (sea)", ["horse", "sea"]),
        ("The dog barked, in the garden.", ["the", "dog", "barked", "in", "the", "garden"]),
        ("“C++” isn’t the dog's hi-fi", ["C++", "is", "n't", "the", "dog", "'s", "hi-fi"]),
        ("the बिल्ली।", ["the", "बिल्ली"]),
        ("Horse 1230", ["horse"]),
        ("The horse was in the garden x", ["the", "horse", "was", "in", "the", "garden"]),
        (Stimulus("This is a dog. ", (10, 13)), ["dog"]),
        (Stimulus("A sea horse", (2, 11), "first"), ["sea"]),
        (Stimulus("A sea horse", (2, 11), "last"), ["horse"]),
    ],
)
def test_case_phrases_and_punctuation(model, text, keys):
    (vector,) = encode(model, text)
    assert vector.dtype == np.float32
    assert vector == pytest.approx(np.mean([VECTORS[key] for key in keys], axis=0), abs=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "wug",
        "sea anemone",
        "The horse was in the garden xy",
        "",
        "?!",
        "1230",
        "The blick was in a florp of the garden and the dax.",
    ],
)
def test_a_text_with_too_few_known_words_has_no_vector(model, text):
    assert encode(model, text) == [None]


def test_under_fair_a_word_is_found_in_whatever_case_the_file_has(tmp_path):
    path = saved(tmp_path, b"TV 1 2\nDVD 2 1\niPod 3 3\nIPOD 9 9\nplayer 4 5\nizmir 6 1\n")
    asked = [Readout.static("fair").stimulus(word) for word in ("tv", "dvd", "ipod", "dvd player", "İzmir")]
    assert np.array_equal(encode(opened(path), *asked), [[1, 2], [2, 1], [3, 3], [3, 3], [6, 1]])
    assert opened(path).identify().cache_version == {"version": 2}, (
        "a cache may say that these have no vector"
    )


def test_a_row_of_zeros_is_an_unknown_word(tmp_path):
    cat, both = encode(opened(saved(tmp_path, b"dog 1 2\ncat 0 0\n")), "cat", "dog cat")
    assert cat is None and both is None


def test_tokens_show_the_unknown_words(model):
    jabberwocky, sentence = model.tokenize([Stimulus("The blick barked."), Stimulus("Paris 12")])
    assert (jabberwocky.pieces, jabberwocky.unknown, jabberwocky.pooled) == (
        ["the", "blick", "barked"],
        [1],
        [],
    )
    assert (sentence.pieces, sentence.unknown, sentence.pooled) == (["paris", "12"], [1], [0])


def test_a_file_is_parsed_once_whatever_its_name_and_then_mapped(model, tmp_path, monkeypatch):
    encode(model, "dog")
    monkeypatch.setattr(word_vectors, "_parse", None)
    copy = opened(saved(tmp_path, TEXT, "copy.txt"))
    assert np.array_equal(encode(copy, "dog"), [VECTORS["dog"]])
    assert isinstance(copy._table.vectors, np.memmap)
    assert copy.identify().weights == model.identify().weights


def test_an_edited_file_is_parsed_again(tmp_path):
    weights = set()
    for value in (1, 2):
        model = opened(saved(tmp_path, b"dog %d 5\n" % value))
        assert np.array_equal(encode(model, "dog"), [[value, 5]])
        weights.add(model.identify().weights)
    assert len(weights) == 2


@pytest.mark.parametrize("part", ["*.npy", "*.json"])
@pytest.mark.parametrize("damage", ["deleted", "cut", "changed"])
def test_a_damaged_cache_entry_is_rebuilt(tmp_path, cache, part, damage):
    path = saved(tmp_path, TEXT)
    encode(opened(path), "dog")
    (entry,) = (cache / "static").glob(part)
    whole = entry.read_bytes()
    entry.unlink()
    if damage != "deleted":
        changed = whole.replace(b'"dog"', b'"cat"').replace(VECTORS["dog"].tobytes(), bytes(24))
        entry.write_bytes(whole[:150] if damage == "cut" else changed)
    assert np.array_equal(encode(opened(path), "dog"), [VECTORS["dog"]])
    assert entry.read_bytes() == whole


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A release of gensim-data on a local server, and the paths that were requested from it."""
    name, content, requested = "glove-wiki-gigaword-50", FORMS["word2vec.gz"], []
    (tmp_path / name).mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *args):
            requested.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(word_vectors, "RELEASES", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setitem(word_vectors.CHECKSUMS, name, hashlib.md5(content).hexdigest())
        yield name, saved(tmp_path / name, content, f"{name}.gz"), requested
        server.shutdown()


def test_a_named_set_is_downloaded_once_and_again_if_damaged(release, cache):
    name, _, requested = release
    model = opened(name)
    assert not requested
    model.identify()
    assert np.array_equal(encode(opened(name), "dog"), [VECTORS["dog"]])
    assert requested == [f"/{name}/{name}.gz"]
    (cache / "static" / f"{name}.gz").write_bytes(gzip.compress(b"dog 1 2\n"))
    assert np.array_equal(encode(opened(name), "dog"), [VECTORS["dog"]])
    assert len(requested) == 2


def test_a_failed_download_says_why_and_keeps_nothing(release, cache):
    name, served, _ = release
    served.write_bytes(FORMS["glove.txt.gz"])
    with pytest.raises(AlignEvalError, match=r"failed its checksum.*static:PATH"):
        opened(name).identify()
    served.unlink()
    with pytest.raises(AlignEvalError, match="HTTPError"):
        opened(name).identify()
    assert not list((cache / "static").iterdir())


def test_coverage_stands_beside_the_score_and_too_little_gives_none(tmp_path):
    path = saved(tmp_path, TEXT)
    nouns = list(itertools.permutations(["dog", "garden", "horse", "sea", "cart"], 2))
    real = [f"The {one} was in the {other}." for one, other in nouns]
    nonsense = [f"The {one} was in the fl{other}." for one, other in nouns]
    records = []
    for name, texts in {"most": real + nonsense[:5], "few": real[:5] + nonsense}.items():
        corpus = saved(tmp_path, "\n".join(texts).encode(), f"{name}.txt")
        options = {"reference": ["bow:"], "metrics": ["rsa"], "resamples": 0}
        records += align_eval.evaluate([f"static:{path}"], [f"corpus:{corpus}"], **options)
    most, few = records
    assert (most["status"], most["n"], most["details"]["coverage"]) == ("ok", 20, 0.8)
    assert (few["status"], few["value"], few["details"]["coverage"]) == ("not_applicable", None, 0.2)


def test_it_passes_the_conformance_check(tmp_path):
    outcomes = align_eval.check(
        f"static:{saved(tmp_path, TEXT)}", texts=["The dog barked.", "Paris", "a horse"]
    )
    assert "ok" in {outcome.status for outcome in outcomes.values()}


@pytest.mark.parametrize("task", ["starter_concepts", "starter_sentences"])
def test_where_no_word_is_found_the_message_shows_one_of_the_files_keys(tmp_path, task):
    path = saved(tmp_path, b"".join(b"/c/en/" + line for line in TEXT.splitlines(keepends=True)))
    for _ in range(2):  # the second time from the cache
        flags = (
            "--tasks",
            task,
            "--reference",
            "bow:",
            "--resamples",
            0,
            "--output-path",
            tmp_path / "results",
        )
        result = running.cli("--model", f"static:{path}", *flags)
        assert "keys look like '/c/en/" in " ".join(result.output.split())
