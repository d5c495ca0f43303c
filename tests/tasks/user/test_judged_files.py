"""A lab's ratings, matrices, trials and responses, as people and programs save them."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from saved_forms import FORMS, as_csv, as_xlsx

from align_eval.core import Request, UsageError
from align_eval.tasks import align_eval_tasks

TASKS = {task.name: task for task in align_eval_tasks()}
WORDS = ["ice cream", "café", "dog", "NA", "4x4"]
TABLES = {
    "similarity": [
        ["word1", "word2", "rating"],
        ["dog", "café", 1.5],
        ["NA", "dog", 6.25],
        ["ice cream", "café", 3],
    ],
    "rdm": [
        ["item1", "item2", "distance"],
        ["dog", "café", 1.5],
        ["NA", "dog", 6.25],
        ["ice cream", "café", 3],
    ],
    "triplets": [
        ["item1", "item2", "item3", "odd"],
        [*WORDS[:3], "café"],
        [*WORDS[2:], "NA"],
        [*WORDS[:3], "dog"],
    ],
    "responses": [["text", "v1", "v2"], *([word, i + 0.5, -1.25 * i] for i, word in enumerate(WORDS))],
}
SQUARE = [["", *WORDS], *([a, *(abs(i * i - j * j) / 4 for j in range(5))] for i, a in enumerate(WORDS))]


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(shape, content, name="data.csv", **options):
    if isinstance(content, dict):
        np.savez(name := "data.npz", **content)
    else:
        with open(name, "wb") as file:  # noqa: PTH123
            file.write(content.encode() if isinstance(content, str) else content)
    task = TASKS[f"{shape}:"]
    assert options.keys() <= task.options.keys()
    return task.load(Request(path=name, options={**task.options, **options})).under("fair", None)


def rated(data):
    pairs = zip(data.design.shown, data.answers.tolist(), strict=True)
    return {tuple(data.items[i].text for i in pair): answer for pair, answer in pairs}


def refusal(*args, **options):
    with pytest.raises(UsageError) as raised:
        load(*args, **options)
    return str(raised.value)


def test_the_clean_files_are_read_as_written(caplog):
    read = {shape: load(shape, as_csv(rows)) for shape, rows in TABLES.items()}
    assert rated(read["similarity"]) == {("café", "dog"): 1.5, ("dog", "na"): 6.25, ("café", "ice cream"): 3}
    assert rated(read["rdm"]) == {pair: -value for pair, value in rated(read["similarity"]).items()}
    assert rated(read["triplets"]) == {
        ("4x4", "dog", "na"): [0, 0, 1],
        ("café", "dog", "ice cream"): [1, 1, 0],
    }
    assert read["responses"].design.responses.tolist() == [row[1:] for row in TABLES["responses"][1:]]
    assert [each.target for each in read["responses"].stimuli()] == [word.lower() for word in WORDS]
    assert read["similarity"].stimuli()[0].text == "This is a café. "
    square = rated(load("rdm", as_csv(SQUARE)))
    assert (len(square), square["dog", "ice cream"], square["4x4", "café"]) == (10, -1, -3.75)
    assert not caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("shape", [*TABLES, "square"])
def test_every_saved_form_reads_as_the_clean_one(shape):
    rows, task = ([["word", *WORDS], *SQUARE[1:]], "rdm") if shape == "square" else (TABLES[shape], shape)
    clean = load(task, as_csv(rows)).digest()
    # A trial may really be given twice, and a matrix with a row twice is not square.
    for name in (name for name in FORMS if "repeated row" not in name or shape not in ("triplets", "square")):
        assert load(task, FORMS[name](rows), name).digest() == clean, name


def test_a_matrix_is_joined_by_label_whatever_its_corner_and_triangle():
    frame = pd.DataFrame([row[1:] for row in SQUARE[1:]], WORDS, WORDS)
    lower = np.tril(np.ones((5, 5), bool), -1)
    forms = [
        frame.iloc[::-1].to_csv(),
        frame.assign(remarks="checked").to_csv(),
        frame.to_csv(index_label=False, sep="\t"),
        frame.where(lower).to_csv(na_rep="NA"),
        frame.where(lower.T).to_csv(),
        frame.set_axis(["ice.cream", "café", "dog", "NA", "X4x4"], axis=1).to_csv(),
        frame.stack().rename_axis(["Word 1", "Word 2"]).to_csv(header=["dissimilarity"]),
    ]
    for form in forms:
        assert rated(load("rdm", form)) == rated(load("rdm", as_csv(SQUARE))), form
    assert rated(load("rdm", (-frame).to_csv(), values="similarities")) == rated(load("rdm", as_csv(SQUARE)))
    assert "seems to hold similarities" in refusal("rdm", (1 - frame).to_csv())


def test_empty_cells_of_a_matrix_are_counted():
    rows = [list(row) for row in SQUARE]
    rows[1][2] = rows[2][1] = rows[3][5] = ""
    data = load("rdm", as_csv(rows))
    assert (len(data.answers), data.notes) == (9, {"unrated_pairs": 1, "self_pairs": 5})


def test_options_say_what_the_values_are_and_how_items_are_shown():
    content = "Left;Right;RT\nHund;Katze;1\nHund;Auto;4\nKatze;Auto;3\n"
    names = {"word1_column": "left", "word2_column": "right", "rating_column": "rt"}
    data = load("similarity", content, **names, values="distances", language="de")
    assert (rated(data)["Hund", "Katze"], data.stimuli()[0].text) == (-1, "Das Wort ist Auto. ")
    assert load("similarity", content, **names, show="texts").stimuli()[0].text == "Auto"


def test_a_target_is_pooled_within_its_sentence():
    rows = [
        ["text1", "text2", "target", "rating"],
        *([f"Bank {i} banks.", "A bank's end", "bank", i] for i in range(3)),
    ]
    assert [each.span for each in load("similarity", as_csv(rows)).stimuli()] == [
        (2, 6),
        (0, 4),
        (0, 4),
        (0, 4),
    ]


def test_each_participant_counts_once():
    rows = [
        ["a", "b", 1, "p"],
        ["b", "a", 3, "P"],
        ["a", "b", 8, "q"],
        ["a", "c", 1, "p"],
        ["b", "c", 2, "q"],
    ]
    assert (
        rated(load("similarity", as_csv([["word1", "word2", "rating", "participant"], *rows])))["a", "b"] == 5
    )


PAIRS = "word1,word2,rating\na,b,{}\na,c,{}\nb,c,{}\n"
IN_CONTEXT = "text1,text2,target,rating\nA bat.,The bat.,bat,1\n{},My bat.,bat,2\nNo bat.,One bat.,bat,3\n"
FIVE = np.array([*"abcde"])


@pytest.mark.parametrize(
    ("shape", "content", "cause"),
    [
        (
            "triplets",
            "item1,item2,item3,odd\na,b,c,a\na,b,c,d\n",
            "row 3 ('d'): odd is none of the row's three",
        ),
        ("triplets", "item1,item2,item3,odd\na,b,c,2\n", "row 2 ('2'): odd is none"),
        (
            "triplets",
            "item1,item2,item3,odd\na,b,a,b\n",
            "row 2 ('a'): the three items are not all different",
        ),
        ("triplets", "item1,item2,item3,odd\na,b,c,NA\n", "no trial with an answer"),
        (
            "rdm",
            as_csv(SQUARE[:-1]),
            "not square, with 4 rows and 5 columns: the column '4x4' in row 1 has no row",
        ),
        (
            "rdm",
            as_csv(SQUARE).replace("\ndog", "\ncat"),
            "row 4 ('cat') has no column, the column 'dog' in row 1",
        ),
        ("rdm", as_csv(SQUARE).replace("café", "dog"), "row 3 ('dog') is repeated"),
        (
            "rdm",
            as_csv(SQUARE).replace("3.75", "far", 1),
            "row 3, column '4x4' ('far'): value is not a number",
        ),
        ("rdm", as_csv(SQUARE).replace("3.75", "3,75", 1), "row 3: more cells"),
        ("rdm", "0,1,2\n1,0,3\n2,3,0\n", "not a matrix with the same labels"),
        ("similarity", IN_CONTEXT.format("A battle."), "row 3 ('bat'): target is not a word in text1"),
        ("similarity", IN_CONTEXT.format("Bat eats bat."), "row 3 ('bat'): target occurs more than once"),
        ("similarity", PAIRS.format(4, 4, 4), "row 2 to row 4: the ratings are all equal"),
        ("similarity", PAIRS.format(1, 2, ""), "fewer than 3 pairs"),
        ("similarity", PAIRS.format(1, 2, 3).replace("b,c", "b,It rains."), "mixes words"),
        ("similarity", "word1,word2,rating\nкот,пёс,1\nкот,дом,2\nпёс,дом,3\n", "the template is English"),
        ("responses", "text,v\na,1\nb,2\nc,?\n", "row 4 ('?'): v is not a number"),
        ("responses", "text,note\na,x\nb,y\n", "no column of numbers"),
        ("responses", "text,v\na,2\nb,2\n", "all equal"),
        ("responses", "text,block,v\na,1,.1\nb,1,.3\nc,2,.2\na,3,.7\n", "make 2 sets"),
        ("responses", {"texts": FIVE, "responses": np.ones((5, 3, 2))}, "participants x 5 items x channels"),
        ("responses", {"texts": FIVE.astype(object), "responses": np.eye(5)}, "Pickles are never loaded"),
        ("responses", {"texts": FIVE, "responses": np.eye(5), "blocks": [1, 2]}, "blocks has the shape (2,)"),
        (
            "responses",
            {"texts": FIVE, "responses": [1, 2, np.inf, 3, 4]},
            "row 2: the text is empty, or a response",
        ),
        ("responses", {"texts": FIVE, "vectors": np.eye(5)}, "needs the arrays"),
        ("responses", {"texts": FIVE, "words": FIVE, "responses": np.eye(5)}, "either texts or words"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_bad_input_is_refused_with_its_row(shape, content, cause):
    assert cause in refusal(shape, content)


def test_columns_that_count_or_label_are_no_channels(caplog):
    caplog.set_level("INFO", "align_eval")
    rows = [[i + 1, f"s{i}", "easy", 7 * i % 5, i / 4, 0.3 * i * i] for i in range(6)]
    content = as_csv([["X", "text", "level", "item_id", "roi_a", "roi_b"], *rows])
    assert load("responses", content).channels == ["roi_a", "roi_b"]
    assert "'X', 'level', 'item_id'" in caplog.text
    assert load("responses", content, channels="x, *_b").channels == ["X", "roi_b"]


@pytest.mark.parametrize(("label", "summary", "channels"), [("Total", np.sum, 1), ("Mittel", np.mean, 3)])
def test_a_last_row_of_totals_or_means_is_refused_but_not_a_stimulus_of_that_name(label, summary, channels):
    values = np.random.default_rng(0).normal(size=(6, channels))
    rows = [
        ["word", *"abc"[:channels]],
        *([word, *row] for word, row in zip(WORDS, values.tolist(), strict=False)),
    ]
    with pytest.raises(UsageError, match=rf"row 7 \('{label}'\): this row holds the others' totals"):
        load("responses", as_csv([*rows, [label, *summary(values[:5], axis=0).round(2).tolist()]]))
    assert len(load("responses", as_csv([*rows, [label, *values[5].tolist()]])).design.responses) == 6


@pytest.mark.parametrize("slip", ["dog.", "ｄｏｇ"])
@pytest.mark.parametrize("shape", ["similarity", "rdm"])
def test_a_word_that_is_nearly_another_is_refused_until_it_is_declared(shape, slip):
    content = as_csv([*TABLES[shape], ["4x4", slip, 2], ["4x4", "Café", 4]])
    _, line = refusal(shape, content).splitlines()
    assert line.startswith(f"  row 5 ('{slip}'): this is nearly the item 'dog'.")
    assert ("4x4", slip) in rated(load(shape, content, show="words"))


def test_an_npz_of_participants_reads_as_their_table():
    values = np.random.default_rng(0).normal(size=(3, 5, 2))
    rows = [[text, f"p{p}", *values[p, i].tolist()] for p in range(3) for i, text in enumerate(FIVE)]
    table = load("responses", as_csv([["text", "participant", "a", "b"], *rows]))
    arrays = load("responses", {"texts": FIVE, "responses": values, "channels": ["a", "b"]})
    assert arrays.design.responses == pytest.approx(values.mean(axis=0))
    assert (arrays.digest(), [*arrays.ceilings.values()]) == (table.digest(), [*table.ceilings.values()])


def test_rows_of_one_block_or_text_share_a_fold():
    texts, blocks = [*"abcdefgha"], [1, 1, 2, 3, 4, 5, 6, 6, 3]
    arrays = {"texts": texts, "responses": np.arange(9.0) ** 2 % 7}
    assert load("responses", arrays).design.blocks.tolist() == [0, 1, 2, 3, 4, 5, 6, 7, 0]
    assert load("responses", arrays | {"blocks": blocks}).design.blocks.tolist() == [
        0,
        0,
        1,
        0,
        2,
        3,
        4,
        4,
        0,
    ]


CLEAN = "word1,word2,rating\ndog,ice cream,0.5\ndog,cat,6\ncat,car,2.25\ncar,dog,\n"


@pytest.mark.parametrize(
    "content",
    [
        ",Unnamed: 0,word1,word2,rating\n0,0,dog,ice cream,0.5\n1,1,dog,cat,6.0\n2,2,cat,car,2.25\n3,3,car,dog,<NA>\n",
        '"";"Word.1";"Word.2";"rating"\n"1";"dog";"ice cream";0,5\n"2";"dog";"cat";6\n"3";"cat";"car";2,25\n',
        '"word1" "word2" "rating"\n"1" "dog" "ice cream" 0.5\n"2" "dog" "cat" 6\n"3" "cat" "car" 2.25\n',
        '"word1"\t"word2"\t"rating"\n"1"\t"dog"\t"ice cream"\t0.5\n"2"\t"dog"\t"cat"\t6\n"3"\t"cat"\t"car"\t2.25\n',
        "\ufeffword_1;word_2;rating\r\ndog  ;ice cream;,50\r\ndog  ;cat;6,00\r\ncat  ;car;2,25\r\ncar  ;dog; \r\n",
        CLEAN.replace("dog,\n", "dog,#NULL!\n"),
        CLEAN.replace("dog,\n", "dog,.\n"),
    ],
    ids=["pandas", "write.csv2", "write.table", "write.table with tabs", "SPSS", "SPSS to Excel", "SPSS's dot"],
)  # fmt: skip
def test_tables_from_pandas_r_and_spss_read_alike(content):
    assert rated(load("similarity", content)) == rated(load("similarity", CLEAN))


def workbook(*sheets, hide):
    book = openpyxl.load_workbook(io.BytesIO(as_xlsx(*sheets)))
    hide(book)
    book.save(data := io.BytesIO())
    return data.getvalue()


def test_a_hidden_sheet_is_not_read_unless_asked_for():
    draft, final = (
        [["item", "category"], *zip("abc", "xxy", strict=True)],
        [["Wort", "category"], *zip("def", "xxy", strict=True)],
    )
    book = workbook(final, draft, hide=lambda book: setattr(book["S2"], "sheet_state", "hidden"))
    assert "of sheet 'S1') holds: 'Wort'" in refusal("concepts", book, "a.xlsx")
    assert load("concepts", book, "a.xlsx", item_column="wort").words == [*"def"]
    assert "unhide it" in refusal("concepts", book, "a.xlsx")
    assert load("concepts", book, "a.xlsx", sheet="S2").words == [*"abc"]


def test_hidden_rows_and_columns_are_not_read_and_are_named(caplog):
    def hide(book):
        book["S1"].row_dimensions[3].hidden = book["S1"].column_dimensions["C"].hidden = True

    rows = [["word1", "word2", "rating", "Rating"], *(["a", word, 0, i] for i, word in enumerate("bcde"))]
    assert rated(load("similarity", workbook(rows, hide=hide), "a.xlsx")) == {
        ("a", "b"): 0,
        ("a", "d"): 2,
        ("a", "e"): 3,
    }
    assert "not read (column C, row 3). Unhide it" in caplog.text
