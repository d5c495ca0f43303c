"""Files that invite a plausible wrong number. Each gives the right one, or is refused with a remedy that works."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from running import cli, npz, one, table
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr, zscore

from align_eval import evaluate
from align_eval.core import Request, UsageError
from align_eval.metrics import encoding_r, similarity_rho
from align_eval.tasks import align_eval_tasks

TASKS = {task.name: task for task in align_eval_tasks()}
LEXICON = ["".join(letters) for letters in itertools.product("bdgkmnprstvz", "aeiou", "lmnrstx")]
WORDS = LEXICON[:16]
VECTORS = np.random.default_rng(0).normal(size=(16, 6)).astype(np.float32)
DISTANCES = pdist(zscore(VECTORS.astype(float)), "cosine")
FIRST, SECOND = map(list, zip(*itertools.combinations(WORDS, 2), strict=True))
LIKERT = np.ceil(7 * (1 - DISTANCES / 2)).astype(int)


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def score(task, texts=WORDS, vectors=VECTORS, metric=None, **options):
    records = evaluate([npz("m.npz", texts, vectors)], [task], resamples=0, task_args=options)
    return one(records, main=True, **({"metric": metric} if metric else {}))


def refusal(task, *arguments):
    result = cli("--model", "random:", "--reference", "bow:", "--tasks", task, "--resamples", 0, *arguments)
    assert result.exit_code == 2, result.output
    return result.stderr


def load(task, **options):
    shape, path = task.split(":", 1)
    kind = TASKS[f"{shape}:"]
    return kind.load(Request(path=path, options={**kind.options, **options})).under("fair", None)


def file(shape, **columns):
    return f"{shape}:{table('t.csv', **columns)}"


def rated(**columns):
    return file("similarity", word1=FIRST, word2=SECOND, **columns)


def matrix(values, long=False):
    frame = pd.DataFrame(values, WORDS, WORDS)
    if long:
        frame = frame.stack().dropna().rename_axis(["item1", "item2"]).rename("distance")
    frame.to_csv("t.csv")
    return "rdm:t.csv"


def recording(rows=60, channels=3, seed=1):
    """Words, their vectors, and responses that the vectors predict."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 6)).astype(np.float32)
    return LEXICON[:rows], x, x @ rng.normal(size=(6, channels)) + rng.normal(size=(rows, channels))


def responses(words, values, names=("Fz", "Cz", "Pz"), **more):
    return file("responses", word=words, **more, **dict(zip(names, values.T.tolist(), strict=True)))


def judged(shape, name, items):
    """A file of that shape, whose columns of items are called `name`."""
    if shape == "responses":
        return file(shape, **{name: items}, v=np.random.default_rng(2).normal(size=len(items)))
    columns = {f"{name}{i + 1}": np.roll(items, i) for i in range(3 if shape == "triplets" else 2)}
    answers = {"odd": items} if shape == "triplets" else {"rating": np.arange(len(items)) % 5}
    return file(shape, **columns, **answers)


JUDGED = ["similarity", "rdm", "triplets", "responses"]
SENTENCES = [f"The {word} fell." for word in WORDS]


@pytest.mark.parametrize("shape", JUDGED)
def test_the_cells_decide_between_words_and_sentences(shape):
    def shown(name, items, **options):
        return {each.text for each in load(judged(shape, name, items), **options).stimuli()}

    assert shown("text", WORDS) == {f"This is a {word}. " for word in WORDS}
    assert shown("word", SENTENCES) == set(SENTENCES)
    assert shown("text", WORDS, show="texts") == set(WORDS)
    assert shown("word", SENTENCES, show="words") == {f"This is a {text.lower()}. " for text in SENTENCES}


@pytest.mark.parametrize("shape", JUDGED)
@pytest.mark.parametrize("name", ["word", "text"])
def test_a_mixture_of_words_and_sentences_is_refused(shape, name):
    message = refusal(judged(shape, name, [*WORDS[:-1], "It rained."]))
    assert "'It rained.'" in message
    assert "show=texts" in message


@pytest.mark.parametrize(
    ("name", "items", "as_words"),
    [
        (
            "text",
            [*WORDS, "ice cream", "café au lait", "St. Bernard", "Washington D.C.", "etc.", "4x4"],
            True,
        ),
        ("word", [*SENTENCES, "Stop!", "Markets fall", '"Who, me?"'], False),
        ("item", [f"the {word} fell off the table" for word in WORDS], False),
        ("word", [f"{word}在这里。" for word in WORDS], False),
    ],
)
def test_compounds_abbreviations_and_headlines_make_no_mixture(name, items, as_words):
    data = load(judged("similarity", name, items), keep_case=True)
    assert {each.text for each in data.stimuli()} == {f"This is a {i}. " if as_words else i for i in items}


def test_sentences_in_categories_stay_out_of_the_template():
    task = file("concepts", item=SENTENCES, category=["x", "y"] * 8)
    assert "template={word}" in refusal(task)
    assert load(task, template="{word}", keep_case=True).stimuli()[0].text == SENTENCES[0]


@pytest.mark.parametrize(
    ("scale", "code"), [(7, -99), (100, -99), (7, 99), (100, 999), (7, -9), (7, 9), (100, -1), (7, 88)]
)
def test_a_code_for_a_missing_rating_is_refused_until_it_is_named(scale, code):
    ratings = np.ceil(scale * (1 - DISTANCES / 2)).astype(int)
    ratings[:4] = code
    task = rated(rating=ratings)
    assert f"missing={code};" in refusal(task)
    record = score(task, missing=code)
    assert record["value"] == pytest.approx(spearmanr(ratings[4:], -DISTANCES[4:]).statistic)
    assert (record["n"], record["details"]["unrated_pairs"]) == (116, 4)
    assert score(task, missing="none")["n"] == 120


def test_naming_one_code_does_not_let_another_pass():
    task = rated(rating=["-99.0", 999, "?", *LIKERT[3:]])
    assert "missing=-99,?,999;" in refusal(task, "--task-arg", "missing=-99,?")
    assert score(task, missing="-99,?,999")["n"] == score(task, missing=[-99, "?", 999])["n"] == 117


def test_a_code_in_a_matrix():
    values = squareform(DISTANCES)
    values[0, 1] = values[1, 0] = values[2, 3] = -99
    task = matrix(values)
    assert "missing=-99" in refusal(task)
    record = score(task, missing="-99")
    assert (record["value"], record["n"]) == pytest.approx((1, 119))


def test_a_code_for_a_typicality_or_an_answer():
    task = file("concepts", item=WORDS, category=["x", "y"] * 8, typicality=[-99, *LIKERT[:15]])
    assert "missing=-99" in refusal(task)
    assert sorted(load(task, missing="-99").typicality) == sorted(LIKERT[:15])
    task = file("triplets", item1=WORDS[:5], item2=WORDS[5:10], item3=WORDS[10:15], odd=[-99, *WORDS[1:5]])
    assert score(task, missing="-99")["n"] == 4


@pytest.mark.parametrize("channels", [1, 40])
@pytest.mark.parametrize("as_arrays", [False, True])
def test_a_code_among_responses(channels, as_arrays):
    words, x, y = recording(channels=channels)
    y[7] = -99
    np.savez("t.npz", words=words, responses=y.astype(np.float32))
    task = "responses:t.npz" if as_arrays else responses(words, y, [f"v{i}" for i in range(channels)])
    assert "missing=-99" in refusal(task)
    expected = encoding_r(np.delete(x, 7, 0), np.delete(y, 7, 0))
    assert score(task, words, x, missing="-99")["value"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "ratings",
    [
        [-1, *np.random.default_rng(3).normal(size=119).round(2)],
        [-99, 99, *np.random.default_rng(3).integers(-90, 91, 118)],
        [999, *np.random.default_rng(3).lognormal(6.1, 0.25, 119).round()],
        [99, 99, *np.random.default_rng(3).integers(0, 80, 118)],
        np.arange(120) % 9 + 1,
        np.arange(120) % 3 - 1,
    ],
    ids=["z-scores", "-100 to 100", "reaction times", "0 to 100", "1 to 9", "-1 to 1"],
)
def test_honest_numbers_are_no_codes(ratings):
    assert score(rated(rating=ratings))["value"] == pytest.approx(spearmanr(ratings, -DISTANCES).statistic)


@pytest.mark.parametrize(
    ("shape", "name", "sign"),
    [("similarity", "dissimilarity", 1), ("similarity", "Mean Distance", 1), ("rdm", "similarity", -1)],
)
def test_a_column_says_its_direction_when_an_option_names_it(shape, name, sign):
    task = file(shape, word1=FIRST, word2=SECOND, **{name: sign * DISTANCES})
    assert score(task, rating_column=name)["value"] == pytest.approx(1)


def test_a_column_of_atypicality_says_its_direction():
    task = file("concepts", item=WORDS, category=["x", "y"] * 8, atypicality=range(16))
    assert load(task, typicality_column="atypicality").typicality.tolist() == [-i for i in range(16)]


@pytest.mark.parametrize("other", ["similarity", "rating.1", "rating...4", "Rating 2", "rating_10"])
def test_two_columns_that_could_be_the_rating_are_refused(other):
    task = rated(rating=LIKERT[::-1], **{other: -DISTANCES})
    assert f"'{other}'" in (message := refusal(task))
    assert "rating_column=NAME" in message
    assert score(task, rating_column=other)["value"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("shape", "columns", "role"),
    [
        ("concepts", {"item": WORDS, "category": [*"xy"] * 8, "category.1": [*"xxyy"] * 4}, "category"),
        ("corpus", {"text": SENTENCES, "text.1": SENTENCES[::-1]}, "text"),
        ("responses", {"text": SENTENCES, "word": WORDS, "v": DISTANCES[:16]}, "text"),
        ("rdm", {"text1": range(120), "word1": FIRST, "word2": SECOND, "distance": DISTANCES}, "text1"),
    ],
)
def test_two_columns_that_could_be_the_items_are_refused(shape, columns, role):
    assert f"{role}_column=NAME" in refusal(file(shape, **columns))


def test_a_column_that_cannot_be_meant_is_no_rival():
    task = rated(rating=-DISTANCES, value=["high", "low"] * 60, item1=range(120), similarity=-DISTANCES)
    assert score(task)["value"] == pytest.approx(1)


@pytest.mark.parametrize("shape", ["similarity", "rdm"])
def test_pairs_of_an_item_with_itself_are_left_out_and_counted(shape):
    noise = np.random.default_rng(4).uniform(1, 6, 120)
    second = [*SECOND, *WORDS[:8], *map(str.title, WORDS[8:])]
    record = score(file(shape, word1=FIRST + WORDS, word2=second, similarity=[*noise, *[7] * 16]))
    assert record["value"] == pytest.approx(spearmanr(noise, -DISTANCES).statistic)
    assert (record["n"], record["details"]["self_pairs"]) == (120, 16)


def test_the_plain_function_leaves_out_a_rows_pair_with_itself():
    pairs, noise = [*itertools.combinations(range(16), 2), (0, 0), (1, 1)], LIKERT[::-1]
    assert similarity_rho(VECTORS, pairs, [*noise, 7, 7]) == pytest.approx(
        spearmanr(noise, -DISTANCES).statistic
    )


def test_a_word_in_two_contexts_is_no_pair_with_itself():
    first = [f"A bat and a {word}." for word in WORDS[:5]]
    second = [first[0], *(f"The bat hit the {word}." for word in WORDS[1:5])]
    data = load(file("similarity", text1=first, text2=second, target=["bat"] * 5, rating=[5, 1, 2, 3, 4]))
    assert (sorted(data.answers), data.notes) == ([1, 2, 3, 4], {"self_pairs": 1})


def test_an_item_meets_itself_in_no_other_shape():
    data = load(
        file("pairs", text=SENTENCES, perturbed=[SENTENCES[0], *(f"No {word}." for word in WORDS[1:])])
    )
    assert (data.texts[: data.intact_count], data.notes) == (SENTENCES[1:], {"self_pairs": 1})
    data = load(file("concepts", item=WORDS, category=WORDS[:2] * 8, typicality=range(16)))
    assert (sorted(data.typicality), data.notes) == ([*range(2, 16)], {"self_pairs": 2})
    assert "not all different" in refusal(
        file("triplets", item1=["Dog"], item2=["dog"], item3=["ox"], odd=["ox"])
    )


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize("triangle", [np.tril, np.triu, lambda values: 2 - np.tril(2 - values, -1)])
def test_the_padding_of_a_triangle_is_no_distance(triangle, long):
    distances = DISTANCES.copy()
    distances[::10] = np.nan
    record = score(matrix(triangle(squareform(distances)), long))
    assert (record["value"], record["n"], record["details"]["unrated_pairs"]) == pytest.approx((1, 108, 12))
    assert "directed_pairs" not in record["details"]


def test_a_true_zero_in_a_triangle_is_a_distance():
    values = squareform(DISTANCES - DISTANCES.min())
    for form in (np.tril(values), np.where(np.tri(16), values, np.nan)):
        record = score(matrix(form))
        assert (record["value"], record["n"]) == pytest.approx((1, 120))


def test_directed_pairs_are_said_with_their_count():
    back = [0.055, 0.1, 0.2, -DISTANCES[3]]
    task = file("similarity", word1=FIRST + SECOND[:4], word2=SECOND + FIRST[:4], rating=[*-DISTANCES, *back])
    assert "each direction get their mean, since a cosine has no direction: 3 of 120" in (
        cli("--model", "random:", "--tasks", task, "--resamples", 0).stderr
    )
    record, means = score(task), [*(back - DISTANCES[:4]) / 2, *-DISTANCES[4:]]
    assert record["value"] == pytest.approx(spearmanr(means, -DISTANCES).statistic)
    assert record["details"]["directed_pairs"] == 3


ROWS = np.arange(60)
MIXED = np.random.default_rng(5).permutation(60)


@pytest.mark.parametrize(
    "column",
    [
        {"trial_index": 3 * ROWS + 7},
        {"onset": 2.5 * MIXED + 0.3},
        {"ItemNum": ROWS // 2 + 1},
        {"X": np.sort(np.random.default_rng(5).permutation(90)[:60])},
    ],
    ids=lambda column: next(iter(column)),
)
def test_bookkeeping_is_no_channel_and_the_channels_are_named(column):
    words, x, y = recording()
    record = score(task := responses(words, y, **column), words, x)
    assert record["value"] == pytest.approx(encoding_r(x, y), abs=1e-5)
    assert record["details"]["channel_names"] == ["Cz", "Fz", "Pz"]
    assert "'Cz', 'Fz', 'Pz'" in cli("--model", "random:", "--tasks", task, "--resamples", 0).stderr
    assert "Channel names: Cz, Fz, Pz" in cli("inspect", "--model", "random:", "--tasks", task).stdout


@pytest.mark.parametrize(
    ("values", "sign"),
    [
        (np.cumsum(np.random.default_rng(6).uniform(0, 0.3, 60)), "order of the rows"),
        (np.random.default_rng(6).uniform(0.5, 1, (4, 15)).cumsum(axis=1).ravel(), "order of the rows"),
        (MIXED / 8, "equally often"),
        (np.random.default_rng(6).integers(1, 5, 60), "whole numbers"),
        (np.random.default_rng(6).uniform(0, 900, 60), "another scale"),
    ],
)
def test_bookkeeping_under_any_name_is_refused_until_the_channels_are_named(values, sign):
    words, x, y = recording()
    message = refusal(task := responses(words, y, Zeitpunkt=values))
    assert "'Zeitpunkt'" in message
    assert sign in message
    assert score(task, words, x, channels="?z")["value"] == pytest.approx(encoding_r(x, y), abs=1e-5)
    assert score(task, words, x, channels="all", independent=True)["details"]["channels"] == 4


def test_a_covariate_beside_the_channels_is_refused():
    words, _, y = recording(channels=4)
    assert "'zipf' is named unlike" in refusal(responses(words, y, ["roi_a", "roi_b", "roi_c", "zipf"]))
    both = np.vstack([y, y + np.random.default_rng(7).normal(size=y.shape) * [1, 1, 1, 0]])
    task = responses(words * 2, both, ["Fz", "Cz", "Pz", "zipf"], participant=np.repeat([*"pq"], 60))
    assert "'zipf' is the same for every participant" in refusal(task)


def test_bookkeeping_is_no_channel_of_an_npz():
    words, x, y = recording()
    np.savez("t.npz", words=words, responses=np.column_stack([y, MIXED]), channels=[*"abc", "trial_index"])
    assert score("responses:t.npz", words, x)["value"] == pytest.approx(encoding_r(x, y), abs=1e-5)


def passages(channels):
    """40 passages of 10 rows. Vectors and responses each have an offset for a passage, and nothing in common."""
    rng = np.random.default_rng(8)
    x, y = (rng.normal(size=(40, d)).repeat(10, axis=0) + rng.normal(size=(400, d)) for d in (64, channels))
    return LEXICON[:400], x.astype(np.float32), y, np.arange(400) // 10


@pytest.mark.parametrize("channels", [1, 20])
def test_passages_are_refused_until_they_are_blocks_or_declared_independent(channels):
    words, x, y, blocks = passages(channels)
    names = [f"v{i}" for i in range(channels)]
    np.savez("t.npz", words=words, responses=y)
    for task in (responses(words, y, names), "responses:t.npz"):
        assert "independent=true" in refusal(task)
        assert score(task, words, x, independent=True)["value"] == pytest.approx(encoding_r(x, y), abs=1e-5)
    blocked = score(responses(words, y, names, block=blocks), words, x)["value"]
    assert blocked == pytest.approx(encoding_r(x, y, blocks), abs=1e-5)
    assert abs(blocked) < 0.2


def test_shuffled_passages_are_found_by_their_column():
    words, x, y, blocks = passages(3)
    order = np.random.default_rng(9).permutation(400)
    task = responses(np.array(words)[order], y[order], story=[f"s{block}" for block in blocks[order]])
    assert "block_column=NAME" in refusal(task)
    assert abs(score(task, words, x, block_column="story")["value"]) < 0.2


@pytest.mark.parametrize(("rows", "channels"), [(30, 1), (100, 10), (400, 3)])
def test_independent_rows_pass_however_their_channels_correlate(rows, channels):
    rng, refused = np.random.default_rng(10), 0
    for _ in range(100):
        values = np.exp(rng.normal(size=(rows, 1)) + 0.3 * rng.normal(size=(rows, channels)))
        np.savez("t.npz", words=LEXICON[:rows], responses=values)
        try:
            load("responses:t.npz")
        except UsageError:
            refused += 1
    assert refused <= 1


def test_rows_that_agree_only_in_the_chosen_channel_are_both_kept():
    words, _, y = recording()
    words[3] = words[40] = "the"
    y[40, 0] = y[3, 0]
    assert score(responses(words, y), [*dict.fromkeys(words)], recording(59)[1], channels="Fz")["n"] == 60


def test_participants_under_another_name_are_refused_until_they_are_named():
    words, x, y = recording()
    both = np.vstack([y, y + np.random.default_rng(11).normal(size=y.shape)])
    assert "participant_column=NAME" in refusal(
        task := responses(words * 2, both, who=np.repeat([*"pq"], 60))
    )
    expected = encoding_r(x, (both[:60] + both[60:]) / 2)
    assert score(task, words, x, participant_column="who")["value"] == pytest.approx(expected, abs=1e-5)
    assert score(task, words, x, each_row=True)["n"] == 120


def test_samples_of_float32_responses_are_written():
    words, x, y = recording(channels=40)
    np.savez("t.npz", words=words, responses=y.astype(np.float32))
    model = npz("m.npz", words, x)
    result = cli("--model", model, "--tasks", "responses:t.npz", "--log-samples", "--output-path", "out")
    assert result.exit_code == 0, result.output
    (written,) = Path("out/samples").iterdir()
    by_channel = [each["value"] for each in json.loads(written.read_text()) if "channel" in each]
    assert by_channel == pytest.approx([encoding_r(x, column) for column in y.T], abs=0.05)
    assert np.mean(by_channel) == pytest.approx(encoding_r(x, y), abs=1e-4)


def test_a_damaged_npz_is_refused_or_read_whole():
    words, _, y = recording()
    np.savez_compressed("t.npz", words=words, responses=y)
    whole, digest = Path("t.npz").read_bytes(), load("responses:t.npz").digest()
    for at in range(0, len(whole), 5):
        Path("t.npz").write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        try:
            assert load("responses:t.npz").digest() == digest
        except UsageError:
            continue
    Path("t.npz").write_bytes(whole[:70] + b"\xff" * 20 + whole[90:])
    assert "Cannot read t.npz" in refusal("responses:t.npz")


def test_a_labs_own_recordings_can_be_a_brains():
    words, x, y = recording()
    assert score(task := responses(words, y), words, x, brain=True)["reference"] == "brain"
    assert score(task, words, x)["reference"] == "human"


@pytest.mark.parametrize(
    ("shape", "content", "cause"),
    [
        ("pairs", "text,perturbed\nA b.,B a.\nC d.,D c.\nE f.,F e.\nA b.,A c.\n", "row 5 ('A b.'): text is in an"),
        ("pairs", 'text\tperturbed\nA.\tB.\nC.\t"D.\nE.\tF."\nG.\tH.\n', "row 3: quotation marks join several rows"),
        ("similarity", "word1,word2,rating\ncaf\ufffd,b,1\nb,c,2\nc,d,3\n", "row 2 ('caf\ufffd'): word1 lost a"),
        ("similarity", "word1,word2,rating\n#N/A,b,1\nb,c,2\nc,d,3\n", "row 2 ('#N/A'): word1 is a spreadsheet's"),
        ("similarity", "word1,word2,rating\nb.,a,1\nb,c,2\nb,d,3\n", "row 2 ('b.'): this is nearly the item 'b'"),
    ],
)  # fmt: skip
def test_rows_that_would_bend_the_score_are_refused(shape, content, cause):
    Path("t.csv").write_text(content, encoding="utf-8")
    assert cause in refusal(f"{shape}:t.csv")


@pytest.mark.slow
def test_a_data_set_whose_loader_respells_the_items_is_refused():
    Path("norms").mkdir()
    table("norms/train.csv", item=["007", "08", "1e3", "4"], category=[1, 1, 2, 2])
    message = refusal("concepts:hf://norms")
    assert "item is stored as a number" in message
    assert "category is" not in message
    assert load("concepts:norms/train.csv").words == ["007", "08", "1e3", "4"]
