"""What has learnt nothing earns next to nothing on `human`: in the published records, and in live runs."""

import pytest
from running import cli

from align_eval import evaluate
from align_eval._results import Record, ResultSet, read_file
from align_eval.leaderboard._published import FILE
from align_eval.registry import Registry

MOST_OVERALL, MOST_ON_A_TASK = 0.08, 0.12
WITH_COVARIATES = ["sts3k", "dtfit", "tuckute_fmri", "ucl_n400"]
CONTROLS = ["random:", "bow:", "surface:", "untrained:all-MiniLM-L6-v2", "untrained:distilgpt2"]


def on_human(records):
    return {score.model: score for score in ResultSet(records).suite_scores() if score.suite.name == "human"}


@pytest.fixture(scope="module")
def published():
    return on_human(read_file(FILE))


def test_the_published_scores_are_of_todays_suite_and_none_is_superseded(published):
    human = Registry().suites["human"]
    for score in published.values():
        assert (score.suite.version, score.suite.tasks, score.doubt) == (human.version, human.tasks, "")
        assert not any(record.provenance.superseded for record in score.mains)


@pytest.mark.parametrize("control", CONTROLS)
def test_a_published_control_stays_low_overall_and_beyond_covariates(published, control):
    score = published[control]
    beyond = [record for record in (*score.mains, *score.records) if record.details.beyond]
    assert sorted(record.task for record in beyond) == sorted(2 * WITH_COVARIATES)
    assert max(record.value for record in beyond) < MOST_ON_A_TASK
    assert score.value < MOST_OVERALL


def test_every_published_model_beats_every_control(published):
    models = [score for score in published.values() if not score.mains[0].is_control]
    assert len(models) == len(published) - len(CONTROLS) > 0
    assert all(lead > margin for s in models for lead, margin in (s.minus(published[c]) for c in CONTROLS))


@pytest.mark.data
@pytest.mark.slow
def test_another_bag_of_words_stays_low_on_the_published_data_and_ends_with_its_rank(published, tmp_path):
    last = cli("--model", "bow:1", "--tasks", "human", "--output-path", tmp_path).output.splitlines()[-1]
    live = on_human(ResultSet.merged([tmp_path]))["bow:1"]
    assert [r.comparison for r in live.mains] == [r.comparison for r in published["bow:"].mains]
    assert live.value < MOST_OVERALL
    assert max(record.value for record in live.mains if record.details.beyond) < MOST_ON_A_TASK
    best, count = len(published) - len(CONTROLS) + 1, len(published) + 1
    assert (
        last == f"Among the published models, bow:1 ranks {best}-{count} of {count} on human (protocol fair)."
    )


@pytest.mark.data
@pytest.mark.slow
def test_surface_form_earns_little_at_any_layer_beyond_covariates():
    records = Record.read_all(evaluate("surface:", [*WITH_COVARIATES, "stsb"], layers=[0, 1, 2], resamples=0))
    beyond = [
        r
        for r in records
        if r.details.beyond and r.condition is None and not r.params and r.value is not None
    ]
    assert {record.task for record in beyond} == {*WITH_COVARIATES, "stsb"}
    assert max(record.value for record in beyond) < MOST_ON_A_TASK
