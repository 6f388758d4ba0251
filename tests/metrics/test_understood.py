import pytest

from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.engine.scoring.stored import read_items, read_summary, statistics_column
from idiomgrid.spec.judges import Judges
from idiomgrid.store.artifacts import Store
from tests.scoring import plan, run

IDIOMS = [
    Idiom(id=id_, language="en", idiom=f"idiom {id_}", literal=f"words {id_}", meaning=f"sense {id_}", split=split)
    for id_, split in zip("abcde", ["test"] * 4 + ["train"], strict=True)
]


def judge(role, text):
    if text == "baffling":
        return {"same": None, "mentioned": None, "reason": None, "error": "no luck"}
    is_right = text in ("right", "words a")
    return {"same": is_right, "mentioned": is_right or text == "x", "reason": None if is_right else "it is too vague"}


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    store, predictions = (
        Store(tmp_path_factory.mktemp("store")),
        {"a": "right", "b": "x", "c": "baffling", "d": "right"},
    )
    key = run(
        store, IDIOMS, predictions, judge=judge, scoring={"metrics": ["rougeL", "same_meaning", "understood"]}
    ).key
    return read_summary(store, key), read_items(store, key).to_pylist()


def test_the_headline_is_the_share_of_verdicts_that_say_so_and_a_failure_is_missing(scored):
    summary, items = scored
    assert (summary.headline, summary.scores["understood"]) == ("understood", pytest.approx(2 / 3))
    assert [item[statistics_column("understood")] for item in items] == [[1], [0], None, [1]]
    assert [item["verdict"] for item in items[:2]] == ["Understood", "Not understood: it is too vague"]
    assert "no luck" in items[2]["verdict"]


def test_same_meaning_also_counts_a_guess_among_others_and_needs_no_verdicts_of_its_own(scored):
    assert scored[0].scores["same_meaning"] == 1
    both, one = (plan(IDIOMS, scoring={"metrics": keys}) for keys in (["understood", "same_meaning"], ["understood"]))
    assert [step.key for step in both.chain() if step.kind == "judge"] == [
        step.key for step in one.chain() if step.kind == "judge"
    ]


def test_its_judge_reads_every_baseline_that_needs_no_model(scored):
    summary, _ = scored
    found = {name: baseline.scores["understood"] for name, baseline in summary.baselines.items()}
    assert found == {"constant": 0, "shuffled": 0, "echo": 0, "nearest": 0, "literal": 1 / 4, "form": 0}
    assert summary.descriptions["understood"].strict_floor


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"judges": {"meaning": None}}, "judges.meaning is not set"),
        ({"unavailable": {Judges().meaning.model.id: "offline"}}, "offline"),
    ],
)
def test_a_file_that_does_not_name_it_runs_without_its_judge(settings, reason):
    step = plan(IDIOMS, **settings)
    assert step.settings.omitted["understood"] == reason
    assert "meaning verdicts" not in {each.name for each in step.chain()}
    assert "meaning verdicts" in {each.name for each in plan(IDIOMS).chain()}
