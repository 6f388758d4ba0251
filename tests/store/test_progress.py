import pytest

from idiomgrid.spec.base import Settings
from idiomgrid.store import progress
from idiomgrid.store.artifacts import Store
from idiomgrid.store.progress import in_parts, read_statuses, track
from idiomgrid.store.steps import Job, Step

SOURCE = Step("train", "source", "", Settings())
STEP = Step("predict", "squares", "", Settings(), {"source": SOURCE})
NUMBERS = {f"n{number}": number for number in range(7)}


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(progress, "SAVE_SECONDS", 0)
    monkeypatch.setattr(progress, "REPORT_SECONDS", 0)


def squares(store, dies_at=None, batch_size=2):
    """Gives the results, and the batches that were worked on."""
    batches = []
    with store.create(STEP.key, {}) as draft:

        def work(batch):
            if dies_at in batch:
                raise KeyboardInterrupt
            batches.append(batch)
            for number in batch:
                (draft.folder / f"{number}.txt").write_text(str(number))
            return [(number, number**2) for number in batch]

        return in_parts(Job(STEP, STEP.settings, store, draft), NUMBERS, work, "numbers", batch_size), batches


@pytest.fixture
def killed(tmp_path):
    store = Store(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        squares(store, dies_at=5)
    return store


def test_a_killed_step_goes_on_from_its_parts_and_leaves_none_behind(killed, tmp_path):
    status = read_statuses(killed, [STEP.key])[STEP.key]
    assert (status.done, status.total, status.unit) == (4, 7, "numbers")
    results, batches = squares(killed)
    assert batches == [[4, 5], [6]]
    assert results == {name: [number, number**2] for name, number in NUMBERS.items()}
    files = {path.name: path.read_text() for path in killed.open(STEP.key).iterdir()}
    assert files == {f"{number}.txt": str(number) for number in range(7)}
    assert not list((tmp_path / "progress").iterdir())


def test_a_resumed_step_has_the_batches_of_an_undisturbed_one(killed):
    assert squares(killed, batch_size=3)[1] == [[3, 4, 5], [6]]


def test_a_damaged_part_is_done_again(killed, tmp_path):
    next(tmp_path.glob("progress/**/2.txt")).write_text("9")
    assert squares(killed)[1] == [[2, 3], [4, 5], [6]]
    assert (killed.open(STEP.key) / "2.txt").read_text() == "2"


def test_parts_that_rest_on_an_input_since_made_again_are_not_used(killed):
    with killed.create(SOURCE.key, {}):
        pass
    assert len(squares(killed)[1]) == 4


def test_time_left_follows_from_the_rate_so_far(tmp_path, monkeypatch):
    store, now = Store(tmp_path), [100.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    for number in track(Job(STEP, STEP.settings, store, None), range(10), "numbers"):
        if number == 4:
            break
        now[0] += 3
    assert read_statuses(store, [STEP.key])[STEP.key].seconds_left == 18


def test_progress_that_cannot_be_written_fails_nothing(tmp_path):
    (tmp_path / "progress").write_text("a file where the folder should be")
    assert list(track(Job(STEP, STEP.settings, Store(tmp_path), None), range(3), "numbers")) == [0, 1, 2]
