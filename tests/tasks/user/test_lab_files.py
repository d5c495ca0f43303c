"""A lab's files at their real size, and as its programs write them. The logs imitate those programs' formats."""

import csv
import datetime
import gzip
import io
import itertools
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from running import npz, one
from saved_forms import as_csv, as_xlsx
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata, spearmanr, zscore

from align_eval import evaluate
from align_eval.core import Request, UsageError
from align_eval.tasks import align_eval_tasks
from align_eval.tasks._user import cells, grid

TASKS = {task.name: task for task in align_eval_tasks()}
LEXICON = ["".join(letters) for letters in itertools.product("bdgkmnprstvz", "aeiou", "lmnrstx", "aeiou")]
WORDS = LEXICON[:8]
RNG = np.random.default_rng(0)
VECTORS = RNG.normal(size=(8, 6)).astype(np.float32)
DISTANCES = pdist(zscore(VECTORS.astype(float)), "cosine")
PAIRS = [*itertools.combinations(WORDS, 2)]
RATED = [[*pair, int(RNG.integers(1, 8)), who] for who in ("p1", "p2", "p3") for pair in PAIRS]
TRIALS = [[*trial, trial[at % 3], f"p{at % 2}"] for at, trial in enumerate(itertools.combinations(WORDS, 3))]
TABLES = {
    "concepts": [["item", "category", "typicality"], *([w, "xy"[i % 2], i / 4] for i, w in enumerate(WORDS))],
    "corpus": [["text"], *([f"The {word}, I said."] for word in WORDS)],
    "pairs": [["text", "perturbed"], *([f"The {word} fell.", f"A {word} rose."] for word in WORDS)],
    "groups": [["group", "text"], *(["xy"[i % 2], f"The {word} fell."] for i, word in enumerate(WORDS))],
    "similarity": [["word1", "word2", "rating", "participant"], *RATED],
    "rdm": [
        ["word", *WORDS],
        *([w, *row] for w, row in zip(WORDS, squareform(DISTANCES).tolist(), strict=True)),
    ],
    "triplets": [["item1", "item2", "item3", "odd", "participant"], *TRIALS],
    "responses": [
        ["word", "a", "b"],
        *([w, *row] for w, row in zip(WORDS, VECTORS[:, :2].tolist(), strict=True)),
    ],
}


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(shape, content, name="data.csv", **options):
    if isinstance(content, dict):
        np.savez_compressed(name := "data.npz", **content)
    elif content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    task = TASKS[f"{shape}:"]
    assert options.keys() <= task.options.keys()
    return task.load(Request(path=name, options={**task.options, **options}))


def scored(*arguments, **options):
    """All that a score and its ceiling depend on."""
    data = pickle.loads(pickle.dumps(load(*arguments, **options).under("fair", None)))  # as Ray sends it
    return data.digest(), getattr(data, "ceilings", None)


def clean(shape):
    return scored(shape, as_csv(TABLES[shape]))


def refusal(*arguments, **options):
    with pytest.raises(UsageError) as raised:
        load(*arguments, **options)
    return str(raised.value)


def frame(shape):
    return pd.DataFrame(TABLES[shape][1:], columns=TABLES[shape][0])


@pytest.mark.parametrize("shape", TABLES)
def test_gzip_parquet_and_rs_unquoted_row_numbers_read_as_the_plain_table(shape):
    expected = clean(shape)
    assert scored(shape, gzip.compress(as_csv(TABLES[shape]).encode()), "data.CSV.gz") == expected
    assert scored(shape, frame(shape).to_parquet(), "data.parquet") == expected
    from_r = frame(shape).rename(index=lambda row: 2 * row + 1).to_csv(sep="\t", index_label=False)
    assert scored(shape, from_r, "data.txt") == expected


def test_parquet_keeps_a_matrixs_index_and_each_cells_type():
    assert scored("rdm", frame("rdm").set_index("word").rename_axis(None).to_parquet(), "a.parquet") == clean(
        "rdm"
    )
    typed = frame("similarity").astype({"word1": "category", "rating": "float32"}).assign(seen=[[1, 2]] * 84)
    assert scored("similarity", typed.to_parquet(), "a.parquet") == clean("similarity")
    dated = pd.DataFrame({"text": [datetime.date(2024, 3, 1)]})
    assert "row 1 ('2024-03-01'): text is stored as a date" in refusal(
        "corpus", dated.to_parquet(), "a.parquet"
    )


@pytest.mark.parametrize("rows", ["a\tb\tnote\nc\td\tnote\n", "1\ta\tb\n1\tc\td\n", "1\ta\t\n2\tb\t\n"])
def test_an_unnamed_last_column_is_not_taken_for_row_numbers(rows):
    assert "more cells than the header" in refusal("pairs", f"text\tperturbed\n{rows}", "a.tsv")


@pytest.mark.parametrize("name", ["a.mat", "a.npy", "a.nii", "a.nii.gz"])
def test_the_refusal_of_other_arrays_names_npz(name):
    assert ".npz" in refusal("rdm", "x", name)


def test_spaces_between_columns_are_named():
    content = as_csv(TABLES["similarity"], delimiter=" ")
    assert "separated by spaces" in refusal("similarity", content, "a.txt")
    assert scored("similarity", content.replace(" ", "\t"), "a.txt") == clean("similarity")


def test_a_damaged_archive_is_refused():
    packed, parquet = gzip.compress(as_csv(TABLES["similarity"]).encode()), frame("similarity").to_parquet()
    for content in (packed[:-30], packed[:60] + bytes(20) + packed[80:], b"word1,word2,rating"):
        assert "a.csv.gz" in refusal("similarity", content, "a.csv.gz")
    assert "not a readable .parquet" in refusal("similarity", parquet[:-30], "a.parquet")


# Trial logs.


def psychopy(shape, answer):
    """A row for each routine outside the loop, `None` for no answer, and a comma at the end of each line."""
    header, *rows = TABLES[shape]
    width = len(header) - 2
    names = [*header[:width], "trials.thisN", answer, "participant", "instructions.keys", ""]
    trials = [[*row[:width], at, *row[width:], "", ""] for at, row in enumerate(rows)]
    other, late = [*[""] * (width + 2), "p1", "space", ""], [*rows[0][:width], 99, "None", "p1", "", ""]
    return "\ufeff" + as_csv([names, other, *trials, late, other])


@pytest.mark.parametrize(("shape", "role"), [("similarity", "rating"), ("triplets", "odd")])
def test_a_psychopy_log(shape, role, caplog):
    content, option = psychopy(shape, "slider.response"), {f"{role}_column": "slider.response"}
    assert scored(shape, content, **option) == clean(shape)
    assert load(shape, content, **option).notes["rows_without_items"] == 2
    assert "row 2, row" in caplog.text and "neither an item nor an answer" in caplog.text


def jspsych(instructions):
    rows = [
        ["trial_type", "time_elapsed", "stimulus", "response", "word1", "word2", "participant"],
        instructions,
    ]
    for *pair, rating, who in RATED:
        rows.append(["html-keyboard-response", 1, "+", "null", "", "", who])
        rows.append(
            ["html-slider-response", 2, '<p class="big">\n{}, {}</p>'.format(*pair), rating, *pair, who]
        )
    return as_csv(rows, quoting=csv.QUOTE_ALL, lineterminator="\r\n")


@pytest.mark.parametrize("response", [" ", "enter", '{"age":"31"}'])
def test_a_jspsych_log(response):
    content = jspsych(["survey-text", 0, "Welcome", response, "", "", "p1"])
    assert scored("similarity", content, rating_column="response") == clean("similarity")


def gorilla(*events):
    rows = [["Event Index", "Participant Private ID", "Zone Type", "Response", "word1", "word2"]]
    rows.append([1, "p1", "", "BEGIN TASK", "", ""])
    for *pair, rating, who in RATED:
        rows += [[2, who, zone, response, *pair] for zone, response in events]
        rows.append([3, who, "response_slider_endValue", rating, *pair])
    return as_csv([*rows, ["END OF FILE"]])


GORILLA = {"rating_column": "Response", "participant_column": "Participant Private ID"}


def test_where_takes_any_column_and_several_values():
    two = as_csv([row for row in TABLES["similarity"] if row[3] != "p2"])
    assert scored("similarity", as_csv(TABLES["similarity"]), where="participant=p1,P3") == scored(
        "similarity", two
    )


def test_a_gorilla_log():
    assert scored("similarity", gorilla(("fixation", "")), **GORILLA) == clean("similarity")
    assert scored("similarity", as_csv([*TABLES["similarity"], ["END OF FILE"]])) == clean("similarity")


@pytest.mark.parametrize(
    ("content", "options", "where"),
    [
        (gorilla(("response_slider_value", 4)), GORILLA, "Zone Type=response_slider_endValue"),
        (
            jspsych(["html-button-response", 0, "Welcome", 0, "", "", "p1"]),
            {"rating_column": "response"},
            "trial_type=html-slider-response",
        ),
    ],
    ids=["a slider's moves", "a button's number"],
)
def test_answers_in_several_kinds_of_row_are_refused_until_one_is_chosen(content, options, where):
    column, value = where.split("=")
    message = refusal("similarity", content, **options)
    assert f"'{value}' (84)" in message and f"where='{column}=VALUE'" in message
    assert scored("similarity", content, **options, where=where) == clean("similarity")
    assert f"Did you mean {value}" in refusal("similarity", content, **options, where=where[:-1])


@pytest.mark.parametrize(
    ("shape", "row"),
    [
        ("similarity", ["", "", 4, "p1"]),
        ("triplets", ["", "", "", WORDS[0], "p1"]),
        ("concepts", ["", "", 4]),
    ],
)
def test_an_answer_without_its_items_is_never_left_out(shape, row):
    assert "is empty. Fill it in" in refusal(shape, as_csv([*TABLES[shape], row]))


@pytest.mark.parametrize(("shape", "answer"), [("similarity", "rating"), ("triplets", "odd")])
def test_a_column_for_each_participant(shape, answer):
    long = frame(shape)
    wide = long.pivot(index=[*long.columns[:-2]], columns="participant", values=answer)
    content = wide.assign(pair_id=range(len(wide))).to_csv()
    assert "participant_columns=" in refusal(shape, content)
    assert scored(shape, content, participant_columns="p*") == clean(shape)


def test_participants_columns_say_their_direction_and_leave_out_their_mean():
    wide = frame("similarity").pivot(index=["word1", "word2"], columns="participant", values="rating")
    content = (-wide).set_axis(["distance1", "distance2", "distance3"], axis=1).assign(distance=-1).to_csv()
    assert "participant_columns=" in refusal("similarity", content)
    assert scored("similarity", content, participant_columns="distance?") == clean("similarity")


# Arrays.

SQUARE, INDICES = squareform(DISTANCES), np.array([[0, 1, 2], [3, 1, 0], [7, 2, 5]])


def test_an_npz_of_distances_reads_as_its_table():
    for matrix in (SQUARE, np.tril(SQUARE), np.where(np.tri(8), np.nan, SQUARE), SQUARE[None]):
        assert scored("rdm", {"words": WORDS, "distances": matrix}) == clean("rdm")
    people = np.array(
        [squareform(8 - column) for column in frame("similarity").rating.to_numpy().reshape(3, -1)]
    )
    long = frame("similarity").assign(rating=lambda table: 8 - table.rating).to_csv()
    assert scored("rdm", {"words": WORDS, "distances": people}) == scored("rdm", long)


def test_an_npz_of_triplets_reads_as_its_table():
    trials = [[WORDS.index(word) for word in sorted(row[:3], key=row[3].__eq__)] for row in TRIALS]
    arrays = {"words": WORDS, "triplets": np.array(trials, float), "participants": [row[4] for row in TRIALS]}
    assert scored("triplets", arrays) == clean("triplets")


@pytest.mark.parametrize(
    ("shape", "arrays", "cause"),
    [
        ("rdm", {"distances": DISTANCES}, "has the shape (28,), and not (8, 8) or (any, 8, 8)"),
        ("rdm", {"distances": np.dstack([SQUARE] * 3)}, "has the shape (8, 8, 3)"),
        ("rdm", {"distances": 1 - SQUARE}, "seems to hold similarities"),
        ("rdm", {"distances": np.where(DISTANCES[0] == SQUARE, -99, SQUARE)}, "missing=-99"),
        ("rdm", {"distances": np.where(DISTANCES[0] == SQUARE, np.inf, SQUARE)}, "row 0, column 'bale': value is not"),
        ("rdm", {"distances": SQUARE, "words": [*WORDS[:7], WORDS[0]]}, "words[7] ('bala'): the item is repeated"),
        ("rdm", {"distances": SQUARE, "covariates": np.tril(SQUARE)}, "differs from its mirror"),
        ("rdm", {"distances": np.zeros((1, 5_001), bool)}, "more than 5,000 items"),
        ("rdm", {"rdm": SQUARE}, "needs the arrays distances"),
        ("triplets", {"triplets": INDICES + 1}, "triplets[2] ('[8 3 6]'): an index is not a whole number from 0 to 7"),
        ("triplets", {"triplets": INDICES - 1}, "an index is not"),
        ("triplets", {"triplets": INDICES / 2}, "an index is not"),
        ("triplets", {"triplets": INDICES // 2}, "not all different"),
        ("triplets", {"triplets": INDICES.astype(str)}, "must be numbers"),
        ("triplets", {"triplets": INDICES, "participants": [1, 2]}, "participants has the shape (2,)"),
        ("triplets", {"triplets": np.zeros((5_000_001, 1), bool)}, "more than 5,000,000 rows"),
    ],
    ids=lambda value: str(value)[:20],
)  # fmt: skip
def test_bad_arrays_are_refused(shape, arrays, cause):
    assert cause in refusal(shape, {"words": WORDS} | arrays)


def test_covariates_of_pairs_are_partialled_out():
    overlap, gap, noise = np.random.default_rng(1).normal(size=(3, 28))
    ratings = overlap + noise / 2 - DISTANCES
    design = np.column_stack([np.ones(28), rankdata(overlap), rankdata(gap)])
    ranks = np.column_stack([rankdata(ratings), rankdata(-DISTANCES)])
    expected = np.corrcoef((ranks - design @ np.linalg.lstsq(design, ranks)[0]).T)[0, 1]
    assert abs(expected - spearmanr(ratings, -DISTANCES).statistic) > 0.05

    table = pd.DataFrame(PAIRS, columns=["word1", "word2"]).assign(
        rating=ratings, c_a=overlap, c_b=gap, rt=noise
    )
    table.to_csv("a.csv")
    np.savez(
        "a.npz", words=WORDS, distances=squareform(9 - ratings), covariates=[*map(squareform, (overlap, gap))]
    )
    for task, options in (("similarity:a.csv", {"covariates": "c_*"}), ("rdm:a.npz", {})):
        records = evaluate([npz("m.npz", WORDS, VECTORS)], [task], resamples=0, task_args=options)
        assert one(records, main=True)["value"] == pytest.approx(expected)
    table.loc[1, "c_a"] = np.nan
    assert "row 3: a covariate is missing" in refusal("similarity", table.to_csv(), covariates="c_a")
    assert "names columns" in refusal("rdm", None, "a.npz", covariates="c_a")


# Size.


def test_a_matrix_past_the_old_limits_is_read_exactly():
    distances = np.random.default_rng(2).integers(1, 9, 1_100 * 1_099 // 2)
    rows = zip(LEXICON, squareform(distances).astype(str).tolist(), strict=False)
    data = load("rdm", as_csv([["", *LEXICON[:1_100]], *([word, *row] for word, row in rows)]))
    assert (np.array_equal(data.ratings, -distances), data.origins[-1]) == (
        True,
        f"row 1100, column '{LEXICON[1_099]}'",
    )


def test_many_trials_are_read_exactly():
    trials = np.random.default_rng(3).integers(1, 600, (300_000, 3)).cumsum(axis=1)
    words = np.array(LEXICON)[trials[:, [2, 0, 1, 2]]]
    data = load("triplets", as_csv([TABLES["triplets"][0][:4], *words.tolist()]))
    assert (np.array([item.text for item in data.items])[data.triplets] == words[:, 1:]).all()


def test_two_thousand_channels():
    values = np.random.default_rng(4).normal(size=(8, 2_000)).round(4)
    content = pd.DataFrame(values, WORDS).rename(columns="v{:04}".format).to_csv(index_label="word")
    assert (load("responses", content).responses == values).all()


@pytest.mark.parametrize("shape", TABLES)
def test_nothing_depends_on_where_a_batch_ends(shape, monkeypatch):
    expected = clean(shape)
    monkeypatch.setattr(cells, "_BATCH", 30)
    monkeypatch.setattr("align_eval.tasks._user.formats._BLOCK", 7)
    assert clean(shape) == expected


def with_sheet(change):
    original, patched = zipfile.ZipFile(io.BytesIO(as_xlsx(TABLES["similarity"]))), io.BytesIO()
    with zipfile.ZipFile(patched, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in original.namelist():
            archive.writestr(name, change(original.read(name)) if "sheet1" in name else original.read(name))
    return patched.getvalue()


def test_whole_columns_merged_cost_nothing():
    merged = b'</sheetData><mergeCells><mergeCell ref="F1:XFD1048576"/></mergeCells>'
    book = with_sheet(lambda xml: xml.replace(b"</sheetData>", merged))
    assert scored("similarity", book, "a.xlsx") == clean("similarity")


def endless(start, piece):
    """A gzip file of 2 GB of that piece, which takes no time to make."""
    return gzip.compress(start) + gzip.compress(piece * (10**7 // len(piece))) * 200


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv.gz", lambda: endless(b"word1,word2,rating\n", b"a,b,1\n"), "more than 5,000,000 rows"),
        ("a.csv.gz", lambda: endless(b"", b"\n"), "more than 5,000,000 rows"),
        ("a.csv.gz", lambda: endless(b"word1,word2,rating\n", b"a,"), "a line of more than"),
        ("a.csv.gz", lambda: endless(b"", b"a," * 20_000 + b"\n"), "more than 16,384 columns"),
        ("a.jsonl.gz", lambda: endless(b"", b'{"a":1}\n'), "more than 5,000,000 rows"),
        ("a.csv", lambda: ",w" + ",w".join(map(str, range(5_100))) + "\nw0,0\nw1,1", "more than 5,000 items"),
        ("a.xlsx", lambda: with_sheet(lambda xml: xml.replace(b"</row>", b"<c/>" * 50_000 + b"</row>")), "unpacks to"),
        ("a.parquet", lambda: pd.DataFrame({"a": np.zeros(5_000_001, bool)}).to_parquet(), "more than 5,000,000 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_a_file_past_the_limits_is_refused_without_being_held(name, content, cause, monkeypatch):
    content = content()
    if name.endswith(".gz") and "rows" in cause:  # tracing makes each line slow
        monkeypatch.setattr(grid, "MAX_ROWS", 500_000)
        cause = "more than 500,000 rows"
    monkeypatch.setattr(cells.Cells, "__init__", lambda *_: pytest.fail("The rows were read."))
    tracemalloc.start()
    try:
        assert cause in refusal("rdm", content, name)
        assert tracemalloc.get_traced_memory()[1] < 60e6
    finally:
        tracemalloc.stop()
