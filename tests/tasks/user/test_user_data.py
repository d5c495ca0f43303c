"""The four tasks that read a user's file, on files as people and spreadsheets save them."""

import datetime
import io
import math
import unicodedata
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from saved_forms import FORMS, WRITERS, as_csv, as_xlsx

from align_eval.core import Request, UsageError
from align_eval.tasks._user import grid as _grid
from align_eval.tasks._user.shapes import TASKS

ONE, TWO, THREE = '"Run," she said; we ran.', "The café is shut, I think.", "Who left the gate open?"
TABLES = {
    "concepts": [
        ["item", "category", "typicality"],
        ["dog", "animal", 6.5],
        ["café au lait", "drink", 3],
        ["cat", "animal", 4.25],
    ],
    "corpus": [["text"], [ONE], [TWO], [THREE]],
    "pairs": [["text", "perturbed"], [ONE, TWO], [THREE, "Nobody did."]],
    "groups": [
        ["group", "text", "anchor"],
        ["b", ONE, False],
        ["a", TWO, True],
        ["a", THREE, False],
        ["b", "Nobody did.", True],
    ],
}
EXPECTED = {
    "concepts": [["dog", "café au lait", "cat"], ["animal", "drink", "animal"], [6.5, 3, 4.25]],
    "corpus": [[ONE, TWO, THREE]],
    "pairs": [[ONE, THREE], [TWO, "Nobody did."]],
    "groups": [["b", "a"], [ONE, THREE], ["Nobody did.", TWO]],
}


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(shape, content, name="data.csv", **options):
    if content is not None:
        with open(name, "wb") as file:  # noqa: PTH123
            file.write(content.encode() if isinstance(content, str) else content)
    task = next(task for task in TASKS if task.name == f"{shape}:")
    assert options.keys() <= task.options.keys()
    return task.load(Request(path=name, options={**task.options, **options}))


def read(shape, *args, **options):
    """What was loaded, as a list of columns."""
    data = load(shape, *args, **options)
    if shape == "concepts":
        return [data.items, data.categories, data.typicality]
    first, *others = data.conditions
    if shape == "groups":
        return [first.groups, first.texts, *(anchors.texts for anchors in others)]
    return [first.texts, *(changed.perturbed for changed in others)]


def refusal(*args, **options):
    with pytest.raises(UsageError) as raised:
        load(*args, **options)
    return str(raised.value)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", TABLES)
def test_every_saved_form_reads_as_the_clean_one(shape, form):
    assert read(shape, FORMS[form](TABLES[shape]), form) == EXPECTED[shape]


TRAPS = ["NA", "null", "nan", "None", "TRUE", "false", "007", "1e3", "1,5", "2024-01-02", "-", "'tis"]
WORDS = st.sampled_from(TRAPS) | st.lists(
    st.text(
        st.sampled_from("\"',;\\#")
        | st.characters(categories=["L", "N", "P", "So"], exclude_characters="\ufffd"),
        min_size=1,
    ),
    min_size=1,
    max_size=3,
).map(lambda parts: unicodedata.normalize("NFC", " ".join(parts)))


@pytest.mark.parametrize("suffix", WRITERS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(words=st.lists(WORDS, min_size=2, max_size=8, unique=True), data=st.data())
def test_the_readers_return_what_was_written(suffix, words, data):
    def round_trip(shape, *columns, **options):
        rows = [TABLES[shape][0], *zip(*columns, strict=True)]
        return read(shape, WRITERS[suffix](rows), f"data.{suffix}", **options)

    names = [f"set {number % 2}" for number in range(len(words))]
    ratings = [data.draw(st.integers(-(10**5), 10**5)) / 1000 for _ in words]
    anchors, turned = [f"Anchor of {name}" for name in names], [*words[1:], words[0]]
    assert round_trip("concepts", words, names, ratings, template="{word}", missing="none") == [
        words,
        names,
        ratings,
    ]
    assert round_trip("corpus", words) == [words]
    assert round_trip("pairs", words, turned) == [words, turned]
    assert round_trip("groups", names, words, anchors) == [names, words, anchors[:2]]
    assert read("corpus", "\n".join(words), "data.txt") == [words]


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_word_is_the_word_it_is(suffix):
    content = WRITERS[suffix]([["item", "category"], *zip(TRAPS, TRAPS[::-1], strict=True)])
    assert read("concepts", content, f"data.{suffix}") == [TRAPS, TRAPS[::-1], None]


def test_unquoted_json_values_keep_their_spelling():
    content = "\n".join(f'{{"text": {value}}}' for value in ("1e3", "1.50", "0", "false", '"text"'))
    assert read("corpus", content, "data.jsonl") == [["1e3", "1.50", "0", "false", "text"]]


def test_cells_that_a_spreadsheet_converted_are_refused_if_the_word_is_lost():
    assert read("corpus", as_xlsx([["text"], [True], [1984], ["a_x000D_\nb"]]), "a.xlsx") == [
        ["TRUE", "1984", "a b"]
    ]
    rows = [["text"], [datetime.date(2024, 3, 1)], ["fine"], [7], [1000]]
    message = refusal("corpus", as_xlsx(rows, formats={"A4": "000", "A5": "0.00E+00"}), "a.xlsx")
    assert "row 2 ('2024-03-01 00:00:00'), row 4 ('7'), row 5 ('1000'): text is stored as a date" in message


def test_a_workbook_that_understates_its_size_is_read_whole():
    original, patched = zipfile.ZipFile(io.BytesIO(as_xlsx(TABLES["corpus"]))), io.BytesIO()
    assert b"A1:A4" in original.read("xl/worksheets/sheet1.xml")
    with zipfile.ZipFile(patched, "w") as archive:
        for name in original.namelist():
            archive.writestr(name, original.read(name).replace(b"A1:A4", b"A1:A2"))
    assert read("corpus", patched.getvalue(), "a.xlsx") == EXPECTED["corpus"]


def test_two_sheets_with_a_table_need_a_choice():
    book = as_xlsx([["text"], ["pilot"]], [["text"], ["final"]])
    assert "sheets 'S1', 'S2'" in refusal("corpus", book, "a.xlsx")
    assert read("corpus", book, "a.xlsx", sheet="S2") == [["final"]]
    assert "Unknown sheet 'S3'" in refusal("corpus", book, "a.xlsx", sheet="S3")


def test_one_column_is_never_split_at_its_punctuation():
    lines = ["Images, text, and sound.", "One; two."]
    assert read("corpus", "\n".join(["text", *lines])) == [lines]
    data = load("corpus", "\ufeff" + "\r\n\r\n".join([*lines, ONE]), "data.txt")
    assert (data.conditions[0].texts, data.origins) == ([*lines, ONE], ["line 1", "line 3", "line 5"])


def test_quotation_marks_can_be_plain_text():
    content = f'text\tperturbed\n{ONE}\t"No"\n'
    assert "row 2: a quotation mark" in refusal("pairs", content, "a.tsv")
    assert read("pairs", content, "a.tsv", quotes=False) == [[ONE], ['"No"']]


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(encoding):
    content = as_csv(TABLES["corpus"]).encode(encoding)
    assert f"line {1 if encoding == 'utf-16' else 3}: the text is not utf-8" in refusal("corpus", content)
    assert read("corpus", content, encoding=encoding) == EXPECTED["corpus"]


def test_columns_direction_and_case_are_set_by_option():
    content = "Wort;Item;Klasse;Note;Note\nHund;1;Tier;x;y\n"
    assert "two columns are named 'note'" in refusal(
        "concepts", content, category_column="Klasse", typicality_column="note"
    )
    options = {"item_column": "wort", "category_column": "Klasse", "typicality_column": "Item"}
    norms = load("concepts", content, **options, typical="lower", keep_case=True, template="Ein {word}.")
    assert (norms.items, norms.categories, norms.typicality) == (["Hund"], ["Tier"], [-1])
    assert norms.columns == {"Note": ["x"], "Note (5)": ["y"]}
    assert norms.keep_case
    assert norms.readouts[None].template == "Ein {word}."


def test_rows_are_numbered_as_a_spreadsheet_shows_them_and_keep_their_other_columns():
    data = load("corpus", 'Title\n\nid,text\n01,"Two\nlines"\n\n02,Two lines\n03,Last\n')
    assert data.conditions[0].texts == ["Two lines", "Last"]
    assert (data.origins, data.columns) == (["row 4", "row 7"], {"id": ["01", "03"]})


def test_spellings_of_a_category_are_one_and_an_item_may_be_in_two(caplog):
    content = "item,category\nbat,Animal\ncat,animal \nbat,C++\ndog,animal.\nowl,animal\nBat,C\n"
    items, categories, _ = read("concepts", content)
    assert items == ["bat", "cat", "bat", "dog", "owl", "Bat"]
    assert categories == ["animal", "animal", "C++", "animal", "animal", "C"]
    assert "row 2 ('Animal'), row 5 ('animal.'): category is read as 'animal'" in caplog.text


def rated(*cells):
    return "item;category;typicality\n" + "".join(f"w{i};c;{cell}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "2,5", "7"], [1.234, 2.5, 7]),
        (["1.234", "2.5", "7"], [1.234, 2.5, 7]),
        (["1,234", "2,500"], [1.234, 2.5]),
        (["−0,5", ".25", "+1"], [-0.5, 0.25, 1]),
        (["", "NA", "n/a", "NaN", "2"], [math.nan] * 4 + [2]),
    ],
)
def test_ratings(cells, expected):
    assert load("concepts", rated(*cells)).typicality == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    "anchors", [("", "x", "", "X"), ("0", "1", "0", "1.0"), ("Nobody did.", "", TWO, "")]
)
def test_an_anchor_is_marked_or_spelled_out(anchors):
    header, *rows = TABLES["groups"]
    content = as_csv([header, *([*row[:2], anchor] for row, anchor in zip(rows, anchors, strict=True))])
    assert read("groups", content) == EXPECTED["groups"]


@pytest.mark.parametrize("content", ["group,text\na,p\nb,q\n", "group,text,anchor\na,p,\nb,q,\n"])
def test_groups_need_no_anchors(content):
    assert read("groups", content) == [["a", "b"], ["p", "q"]]


def test_all_problems_are_reported_at_once():
    rows = [",a,1", "dog,a,high", "", "cat,a,6,5", '"owl"s,a,2', "ox,,inf", "ant,a,1", "ant,A,2"]
    content = "\n".join(["Norms", "item,category,typicality", *rows])
    assert refusal("concepts", content).splitlines() == [
        "data.csv has 7 problems:",
        "  row 6: more cells than the header has names. Name every column, or quote the cell that holds ','.",
        "  row 7: a quotation mark opens a cell but does not end it. If quotation marks are just text, set "
        "quotes=false.",
        "  row 3: item is empty. Fill it in, or delete the row.",
        "  row 8: category is empty. Fill it in, or delete the row.",
        "  row 4 ('high'), row 8 ('inf'): typicality is not a number.",
        "  row 10 ('ant'): item has another rating in the same category. Keep one, or their mean.",
    ]


ANCHORED = "group,text,anchor\na,p,{}\na,q,{}\nb,r,{}\nb,s,{}\n"


@pytest.mark.parametrize(
    ("shape", "name", "content", "cause"),
    [
        ("concepts", "a.csv", rated("1,234", "987"), "row 2 ('1,234'): typicality may hold"),
        ("concepts", "a.csv", rated("1.234", "987"), "row 2 ('1.234'): typicality may hold"),
        ("concepts", "a.csv", rated("2,5", "1.234"), "row 3 ('1.234'): typicality may hold"),
        ("concepts", "a.csv", rated("1_0", "1e999", "5%"), "row 2 ('1_0'), row 3 ('1e999'), row 4 ('5%')"),
        ("concepts", "a.csv", "word,category\ndog,animal\n", "holds: 'word', 'category'"),
        ("concepts", "a.csv", "item,category\nox,a\nItem,Category\n", "row 3: the header is repeated"),
        ("corpus", "a.csv", "text,note\nWell, then,\n", "row 2: more cells"),
        ("corpus", "a.csv", "text,\nWell, then\n", "row 2: more cells"),
        ("corpus", "a.csv", 'text\n"Never closed\nNext one\n', "row 2: a quotation mark"),
        (
            "corpus",
            "a.csv",
            "text,score\nHello,2\nTotal,2\n",
            "row 3 ('Total'): this looks like a row of totals",
        ),
        ("corpus", "a.csv", "```\ntext\nHello\n```\n", "row 4 ('```')"),
        ("corpus", "a.csv", "text\n#NAME?\n", "row 2 ('#NAME?'): text is a spreadsheet's error"),
        ("corpus", "a.csv", "text\n", "no rows of data"),
        ("corpus", "a.csv", "", "is empty"),
        ("corpus", "a.txt", "Hello".encode("utf-16-le"), "control character"),
        ("corpus", "a.txt", "long " * 2_001, "line 1: text is longer than 10,000 characters"),
        ("corpus", "a.csv", "text" + ",c" * 16_384, "more than 16,384 columns"),
        ("corpus", "a.jsonl", '[{"text": "Hello"}]', "not JSON Lines"),
        ("corpus", "a.jsonl", "[" * 100_000, "not JSON Lines"),
        ("corpus", "a.jsonl", '{"text": "Hello"}\n{"text": "Hel', "line 2: this is not one JSON object"),
        ("corpus", "a.jsonl", '{"text": null}\n{"text": NaN}', "line 1, line 2: text is empty"),
        ("corpus", "a.jsonl", '{"text": ["a", "b"]}', "or a list"),
        ("corpus", "a.jsonl", '{"text": "\\ud83d"}', "control character"),
        ("corpus", "a.jsonl", '{"type": "text"}\n{"type": "image"}', "no column named 'text'"),
        ("corpus", "a.xlsx", "text\nHello\n", "not a readable .xlsx"),
        ("corpus", "a.pkl", "text\nHello\n", "save it as .csv"),
        ("corpus", "absent.csv", None, "no file 'absent.csv'"),
        ("corpus", ".", None, "no file '.'"),
        ("groups", "a.csv", ANCHORED.format(1, 1, 1, 0), "row 3 ('q'): the group has a second anchor"),
        ("groups", "a.csv", ANCHORED.format(1, 0, 0, 0), "row 4 ('b'): the group has no anchor"),
        ("groups", "a.csv", ANCHORED.format("true", "", "ture", ""), "row 4 ('ture'): anchor must hold"),
        ("groups", "a.csv", ANCHORED.format(17, 17, 18, 18), "row 5 ('18'): anchor must hold"),
        ("groups", "a.csv", ANCHORED.format("*", "", "*", ""), "row 4 ('*'): the group has the same anchor"),
        ("groups", "a.csv", "group,text,anchor\na,p,yes\n", "no text but its anchor"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_is_ambiguous_or_broken_is_refused_with_its_cause(shape, name, content, cause):
    assert cause in refusal(shape, content, name)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"encoding": "ansii"}, "Unknown encoding"),
        ({"typical": "low"}, "Did you mean lower"),
        ({"typicality_column": "rating"}, "no column named 'rating'"),
        ({"item_column": "category"}, "one column for two"),
    ],
)
def test_a_wrong_option_is_refused(options, cause):
    assert cause in refusal("concepts", as_csv(TABLES["concepts"]), **options)


@pytest.mark.parametrize(
    ("shape", "content", "warning"),
    [
        ("corpus", "text\nSame\nSame \n", "row 3: left out as a copy"),
        ("corpus", "text\nCaf\ufffd\n", "left out, since it lost a character"),
        ("corpus", 'text\n"Opened here\nand closed here"\n', "holds a tab or line break"),
        ("pairs", "text,perturbed\na,a\nb,c\n", "row 2: left out, since text and perturbed are the same"),
        ("concepts", "item,category,rating\nox,a,2\n", "(rating), set --task-arg typicality_column"),
        ("concepts", rated("1", ""), "row 3: typicality is missing"),
    ],
)
def test_what_is_doubtful_is_read_with_a_warning(shape, content, warning, caplog):
    load(shape, content)
    assert warning in caplog.text


@pytest.mark.parametrize("shape", TABLES)
def test_a_clean_file_gives_no_warning(shape, caplog):
    load(shape, as_csv(TABLES[shape]))
    assert not caplog.text


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_past_the_limits_is_refused(suffix, monkeypatch):
    content = WRITERS[suffix]([["text"], *([f"Line {number}"] for number in range(20))])
    monkeypatch.setattr(_grid, "MAX_ROWS", 19)
    assert "more than 19 rows" in refusal("corpus", content, f"a.{suffix}")
    monkeypatch.setattr(_grid, "MAX_BYTES", len(content) - 1)
    assert f"more than {len(content) - 1:,} bytes" in refusal("corpus", content, f"a.{suffix}")
