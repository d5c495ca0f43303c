"""The tasks that are scored beyond surface form by ridge regression, against a separate implementation."""

import numpy as np
import pytest
from running import one

from align_eval import evaluate
from align_eval.core import Request
from align_eval.tasks import align_eval_tasks
from align_eval.tasks._sources import read_frame

pytestmark = pytest.mark.data

TASKS = {task.name: task for task in align_eval_tasks()}


def scored(name, **options):
    return TASKS[name].load(Request(options=TASKS[name].options | options)).under("fair", None)


def test_each_n400_belongs_to_the_context_that_its_source_gives():
    data, table = scored("ucl_n400"), read_frame("ucl_reading/all_measures.csv")
    table = table[table["is_start_end"] == 0]
    shown = [data.items[i] for i in data.design.shown]
    found = zip([s.text for s in shown], [s.target for s in shown], data.design.responses[:, 0], strict=True)
    assert sorted(found) == sorted(
        zip(table["item"] + " " + table["word"], table["word"], table["N400"], strict=True)
    )
    assert (len(shown), data.units()) == (1521, 205)


def test_the_stories_are_in_reading_order_and_centred():
    data = scored("natural_stories", context=1)
    shown, blocks = [data.items[i] for i in data.design.shown], data.design.blocks
    assert (len(shown), data.units(), shown[3].text) == (10256, 10, "If you were to")
    assert np.bincount(blocks, data.design.responses[:, 0]) == pytest.approx(np.zeros(10), abs=1e-9)


def test_a_minimal_pair_shares_a_fold():
    fold = scored("dtfit").design.fold
    assert len(fold) == 790 and (fold[::2] == fold[1::2]).all()


@pytest.mark.slow
def test_minilm_scores_the_reference_values():
    expected = {"dtfit": [0.602, 0.500], "tuckute_fmri": [0.197, 0.087], "ucl_n400": [0.153, 0.085]}
    records = evaluate("hf:all-MiniLM-L6-v2", list(expected), layers=[3, 6], resamples=0)
    for task, values in expected.items():
        found = [one(records, task=task, layer=layer, params={})["value"] for layer in (3, 6)]
        assert found == pytest.approx(values, abs=0.015), task
    plain, alone = (
        one(records, task="tuckute_fmri", layer=3, params={"covariates": form})["value"]
        for form in ("ignored", "alone")
    )
    assert (plain, alone) == pytest.approx((0.332, 0.33), abs=0.02)
