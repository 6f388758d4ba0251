import pytest

from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.engine.scoring.stored import read_items, read_summary, statistics_column
from idiomgrid.store.artifacts import Store
from tests.scoring import plan, run

IDIOMS = [Idiom(id=id_, language="en", idiom=f"idiom {id_}", meaning=f"sense {id_}", split="test") for id_ in "abcd"]


def judge(role, text):
    if text == "baffling":
        return {"same": None, "score": None, "error": "no luck"}
    return {"same": text == "right", "score": 0.95 if text == "right" else 0.6}


def test_the_score_is_the_share_of_verdicts_that_say_so_and_a_failure_is_missing(tmp_path):
    store, predictions = Store(tmp_path), {"a": "right", "b": "wrong", "c": "baffling", "d": "right"}
    key = run(store, IDIOMS, predictions, judge=judge, scoring={"metrics": ["same_meaning"]}).key
    summary, items = read_summary(store, key), read_items(store, key).to_pylist()
    assert summary.scores["same_meaning"] == pytest.approx(2 / 3)
    assert [item[statistics_column("same_meaning")] for item in items] == [[1], [0], None, [1]]
    assert (
        items[0]["verdict"] == "The same meaning: its score for sameness is 0.95" and "no luck" in items[2]["verdict"]
    )
    assert items[1]["verdict"] == "Not the same meaning: its score for sameness, 0.60, is below the judge's threshold"
    assert summary.baselines["shuffled"].scores["same_meaning"] == 0


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"judges": {"url": "http://127.0.0.1"}}, "judges.meaning is not set"),
        ({"unavailable": {"joeddav/xlm-roberta-large-xnli": "offline"}}, "offline"),
    ],
)
def test_a_file_that_does_not_name_it_runs_without_its_judge(settings, reason):
    step = plan(IDIOMS, **settings)
    assert step.settings.omitted["same_meaning"] == reason
    assert "meaning verdicts" not in {each.name for each in step.chain()}
    assert "meaning verdicts" in {each.name for each in plan(IDIOMS).chain()}
