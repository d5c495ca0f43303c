"""A lab's responses: passages, covariates and regions."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from running import cli, npz, one, read_folder, table
from scipy.stats import pearsonr

from align_eval import evaluate
from align_eval._results import Record
from align_eval.core import Request, UsageError
from align_eval.kit import passage_covariates, text_counts
from align_eval.metrics import encoding_r
from align_eval.tasks._sources import fetch
from align_eval.tasks._user.responses import TASK

RNG = np.random.default_rng(0)
LEXICON = [
    "the",
    "a",
    "of",
    *(f"{start}{end}" for start in "bcdfhmprs" for end in ("at", "in", "ole", "ump")),
]
WORDS = RNG.choice(LEXICON, 240, p=np.array([12] * 3 + [1] * 36) / 72).tolist()
VECTORS = RNG.normal(size=(len(LEXICON), 6)).astype(np.float32)
X = VECTORS[[LEXICON.index(word) for word in WORDS]]
LENGTH = X[:, 0] + RNG.normal(size=240)
RT = X[:, 1] + LENGTH + RNG.normal(size=240)
STORIES = pd.DataFrame(
    {"word": WORDS, "passage": np.arange(240) // 20 + 1, "zone": np.arange(240) % 20, "rt": RT}
)


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(frame, **options):
    frame.to_csv("t.csv", index=False)
    return TASK.load(Request(path="t.csv", options={**TASK.options, **options})).under("fair", None)


def run(path, **options):
    return evaluate(npz("m.npz", LEXICON, VECTORS), f"responses:{path}", resamples=0, task_args=options)


def test_every_form_of_one_experiment_is_the_same_data():
    data = load(STORIES)
    assert [data.items[i].text for i in data.design.shown[20:23]] == [
        " ".join(WORDS[20:n]) for n in (21, 22, 23)
    ]
    assert (data.channels, data.design.blocks.tolist()) == (["rt"], (STORIES.passage - 1).tolist())
    shuffled = STORIES.sample(frac=1, random_state=0).rename(columns={"passage": "story"})
    two = pd.concat([STORIES.assign(participant=name, rt=RT + by) for name, by in (("p", -1), ("q", 1))])
    np.savez("t.npz", words=WORDS, responses=RT, passages=STORIES.passage)
    others = [
        load(shuffled, passage_column="story", position_column="zone"),
        load(two),
        load(two.sort_values(["passage", "zone"]).drop(columns="zone")),
        TASK.load(Request(path="t.npz", options=TASK.options)).under("fair", None),
    ]
    assert {other.digest() for other in others} == {data.digest()}


def test_a_word_without_a_response_is_context_and_a_repeated_row_is_kept():
    frame = STORIES.drop(columns="zone")
    frame.loc[0, "rt"], frame.loc[5] = np.nan, frame.loc[3]
    data = load(frame)
    assert (len(data.design.shown), data.items[0].text) == (239, " ".join(WORDS[:2]))


def test_context_adds_earlier_sentences():
    frame = STORIES.assign(word=[word + "." * (row % 4 == 3) for row, word in enumerate(WORDS)])
    for context, first in ((0, 8), (1, 4), (9, 0)):
        data = load(frame, context=context)
        assert data.items[data.design.shown[9]].text == " ".join(frame.word[first:10])


@pytest.mark.parametrize(
    ("frame", "options", "cause"),
    [
        (STORIES.drop(columns=["passage", "zone"]), {}, "running text.*passage_column"),
        (STORIES.sort_values("word").drop(columns="zone"), {}, "not together.*position_column"),
        (STORIES.sort_values(["passage", "rt"]), {}, "not in the order of 'zone'"),
        (STORIES.assign(passage=STORIES.index // 48, zone="").sort_values(["passage", "word"]), {}, "alphabetical"),
        (pd.concat([STORIES] * 2).sort_values("passage", kind="stable"), {}, "repeats itself.*participant_column"),
        (pd.concat([STORIES, STORIES.assign(rt=-RT)]), {"position_column": "zone"}, "earlier row.*participant_column"),
        (STORIES.assign(zone=STORIES.zone % 10), {"position_column": "zone"}, "count through the whole passage"),
        (STORIES.drop(index=7), {"position_column": "zone"}, "row 9: the position before is missing"),
        (STORIES, {"template": "A {word}."}, "no template"),
        (STORIES.assign(freq=[np.nan, *LENGTH[1:]]), {"covariates": "freq"}, "row 2: a covariate is missing"),
        (STORIES, {"covariates": "frq"}, "Unknown covariate"),
    ],
)  # fmt: skip
def test_what_would_be_misread_is_refused(frame, options, cause):
    with pytest.raises(UsageError, match=cause):
        load(frame, **options)


def test_the_main_score_is_plain_until_covariates_are_named():
    surface, blocks = passage_covariates(WORDS, STORIES.passage.tolist()), STORIES.passage
    STORIES.assign(len_a=LENGTH, len_b=LENGTH**2).to_csv("t.csv", index=False)
    own = np.column_stack([LENGTH, LENGTH**2])
    np.savez("t.npz", words=WORDS, responses=RT, passages=blocks, covariates=own)
    for records, covariates in (
        (run("t.csv", channels="rt"), None),
        (run("t.csv", covariates="len_*"), own),
        (run("t.npz"), own),
        (run("t.csv", channels="rt", covariates="surface"), surface),
        (run("t.csv", covariates="surface,len_*"), np.hstack([own, surface])),
    ):
        expected = encoding_r(X, RT, blocks, covariates=covariates)
        assert one(records, main=True)["value"] == pytest.approx(expected, abs=1e-3)


def test_the_table_shows_what_surface_form_alone_gets_on_texts():
    texts = [" ".join(WORDS[row : row + 3 + row % 7]) + f" {row}." for row in range(60)]
    y = text_counts(texts)[:, 0] + np.random.default_rng(1).normal(size=60)
    task = f"responses:{table('t.csv', text=texts, bold=y)}"
    output = cli(
        "--model", "random:", "--tasks", task, "--task-arg", "independent=true", "--resamples", 0
    ).stdout
    assert f"surface form alone {encoding_r(text_counts(texts), y):.3f}" in output


def test_each_region_has_a_score_an_interval_and_a_ceiling_in_the_table_and_a_figure():
    rng, words, regions = np.random.default_rng(2), [f"w{i}" for i in range(80)], ["IFG", "MFG", "PostTemp"]
    x = rng.normal(size=(80, 6)).astype(np.float32)
    bold = x[:, :3] + rng.normal(size=(2, 80, 3)) * [0.3, 1, 2]
    np.savez("bold.npz", words=words, responses=bold, channels=regions)
    model = npz("m.npz", words, np.stack([rng.normal(size=x.shape), x]))
    flags = "--tasks responses:bold.npz --task-arg brain=true --resamples 4 --output-path out"
    output, records = cli("--model", model, *flags.split()).stdout, read_folder("out")
    for at, region in enumerate(regions):
        layer, peak = (one(records, layer=layer, params={"channel": region}) for layer in (1, "peak"))
        assert layer["value"] == pytest.approx(encoding_r(x, bold.mean(axis=0)[:, at]), abs=1e-4)
        r = pearsonr(*bold[:, :, at]).statistic
        assert peak["details"]["noise_ceiling"] == pytest.approx(np.sqrt(2 * r / (1 + r)))
        numbers = [peak["value"], peak["ci_low"], peak["ci_high"], peak["details"]["noise_ceiling"]]
        assert re.search(
            ".*".join([f"brain +encoding_r channel={region}", *(f"{n:.3f}" for n in numbers)]), output
        )
    cli("leaderboard", "out", "--format", "figures", "--output-path", "figures")
    figure = Path("figures/scores_by_channel_fair.svg").read_text()
    assert all(name in figure for name in (*regions, "noise ceiling"))


def test_an_earlier_encoding_r_is_not_comparable():
    STORIES.to_csv("t.csv", index=False)
    new = one(run("t.csv"), main=True)
    old = new | {"provenance": new["provenance"] | {"versions": {"align-eval": "0.1.0"}}}
    before, after = (record.comparison for record in Record.read_all([old, new]))
    assert [difference.what for difference in before.differences(after)] == ["the metric's definition"]


@pytest.mark.data
def test_the_manuals_commands_take_natural_stories_to_a_figure():
    page = (Path(__file__).parents[3] / "docs" / "reading-times.md").read_text(encoding="utf-8")
    Path("processed_wordinfo.tsv").write_bytes(fetch("natural_stories/processed_wordinfo.tsv").read_bytes())
    words = pd.read_csv("processed_wordinfo.tsv", sep="\t", quoting=3).word.unique().tolist()
    model = npz("m.npz", words, np.random.default_rng(0).normal(size=(2, len(words), 4)))
    scoring, drawing = (
        shlex.split(line)[1:] for line in re.findall(r"(?m)^align-eval .*", page.replace("\\\n", ""))
    )
    scoring[scoring.index("--model") + 1] = model
    assert cli(*scoring, "--limit", 500, "--resamples", 0).exit_code == cli(*drawing).exit_code == 0
    main = one(read_folder("results"), main=True, model=model)
    assert (main["n"], main["details"]["beyond"]) == (500, "surface form")
    assert "beyond surface form" in Path(re.search(r"`(figures/\S+svg)`", page)[1]).read_text()
