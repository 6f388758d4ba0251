import pytest

from idiomgrid.builtin.explain.records import Idiom
from idiomgrid.data.records import Dataset, Record
from idiomgrid.data.sources import read_data
from idiomgrid.engine.data_steps import with_columns
from idiomgrid.errors import InputError
from idiomgrid.pipeline.importing import Source
from idiomgrid.spec.data import Data
from idiomgrid.store.artifacts import Store
from idiomgrid.store.records import StoredData
from tests.data.saving import save_text

TABLES = {
    "explain": [["idiom", "meaning"], *([f"idiom {at}", f"meaning {at}"] for at in range(12))],
    "entail": [
        ["id", "claim", "premise", "label", "explanation"],
        *([at, f"c{at}", f"p{at}", "entailment", "e"] for at in range(12)),
    ],
}


def source(folder, task, table, store):
    return Source(task, Data(path=save_text(folder / "t.csv", table), language="en"), store)


def reversed_rows(table):
    return [table[0], *table[:0:-1]]


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store")
    store.initialise()
    return store


@pytest.mark.parametrize("task", TABLES)
def test_the_order_of_rows_decides_neither_the_key_nor_the_order_of_records(tmp_path, store, task):
    first = source(tmp_path, task, TABLES[task], store)
    expected = first.step.key, first.dataset.records
    second = source(tmp_path, task, reversed_rows(TABLES[task]), store)
    assert (second.step.key, second.dataset.records) == expected


@pytest.mark.parametrize("task", TABLES)
def test_data_that_was_stored_in_its_files_order_keeps_that_order_and_key(tmp_path, store, task):
    header, *rows = TABLES[task]
    released = source(tmp_path, task, TABLES[task], None)
    released.import_into(store)
    for table in (TABLES[task], reversed_rows(TABLES[task])):
        later = source(tmp_path, task, table, store)
        assert (later.step.key, later.dataset.records) == (released.step.key, released.dataset.records)
    edited = [header, [*rows[0][:-1], "corrected"], *rows[1:]]
    assert not store.has(source(tmp_path, task, edited, store).step.key)


def test_a_cell_remembers_the_order_of_data_that_was_deleted(tmp_path, store):
    key = source(tmp_path, "explain", TABLES["explain"], None).step.key
    assert source(tmp_path, "explain", TABLES["explain"], store).step.key != key
    store.files.write("cells/one.json", f'{{"steps": {{"{key}": "data"}}}}'.encode())
    assert source(tmp_path, "explain", TABLES["explain"], store).step.key == key


def test_other_columns_and_line_breaks_reach_a_step_without_changing_the_datas_key(tmp_path, store):
    plain = source(tmp_path, "explain", [["idiom", "meaning"], ["a", "one two"]], store)
    assert with_columns(plain.step, plain.dataset) == {"data": plain.step}
    richer = source(tmp_path, "explain", [["idiom", "meaning", "Region"], ["a", "one\ntwo", "north"]], store)
    richer.import_into(store)
    assert richer.step.key == plain.step.key
    columns = with_columns(richer.step, richer.dataset)["columns"]
    [record] = StoredData(store.open(richer.step.key), Idiom, store.open(columns.key)).records
    assert (record.columns, record.references) == ({"Region": "north"}, ("one\ntwo",))


def test_a_run_needs_the_pictures(tmp_path, store):
    with pytest.raises(InputError, match=r"row 2: picture 'a\.png' is missing"):
        source(tmp_path, "explain", [["idiom", "meaning", "image"], ["a", "m", "a.png"]], store).import_into(store)


TWINS = [["idiom", "meaning", "language"], *([f"{at:02}", f"m{at // 2}", "th" * (at < 10)] for at in range(40))]


@pytest.mark.parametrize("settings", [{}, {"limit": 12}, {"cross_validation": 3}, {"held_out_language": "th"}])
def test_a_store_keeps_the_split_that_it_holds_until_asked(tmp_path, store, settings):
    def planned(into=store, **more):
        return Source(
            "explain", Data(path=save_text(tmp_path / "t.csv", TWINS), language="en", **settings, **more), into
        )

    new = planned()
    assert len({(one.meaning, one.split, one.fold) for one in new.unsampled.records}) == 20
    (released := planned(split_version=1)).import_into(store)
    assert planned().step.key == released.step.key != new.step.key == planned(split_version=2).step.key
    assert "--set data.split_version=3" in planned().dataset.warnings[-1]
    new.import_into(store)
    assert planned().step.key == new.step.key


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("explain", {"first_option": 0}, "data.first_option: has no effect"),
        ("entail", {"answers_are_gold": True}, "data.answers_are_gold: has no effect"),
        ("entail", {"sheets": ["one"]}, "data.sheets is set, but this is no workbook"),
        ("explain", {"columns": {"meaning": ["a", "b"]}}, "data.columns.meaning: takes one heading"),
        ("entail", {"split": {"test": 0.5}}, "data.split.test is 0.5, but the data has a split of its own"),
        ("entail", {"split": {"seed": 1}}, "data.split.seed: has no effect"),
    ],
)
def test_a_setting_that_a_reader_cannot_obey_is_refused(tmp_path, task, settings, message):
    data = Data(path=save_text(tmp_path / "test.csv", TABLES[task]), language="en", **settings)
    with pytest.raises(InputError, match=message):
        Source(task, data).read(decode_pictures=True)


@pytest.mark.parametrize("name", ["limit", "cross_validation"])
def test_a_plug_ins_own_reader_need_not_refuse_what_it_ignores(tmp_path, name):
    def read(path, settings, *, decode_pictures):
        return Dataset([Record(id="a", language=settings.language, split="test")])

    assert read_data(read, Data(path=tmp_path, language="th"), decode_pictures=True).records[0].language == "th"
    with pytest.raises(InputError, match=f"data.{name}: has no effect"):
        read_data(read, Data(path=tmp_path, language="th", **{name: 2}), decode_pictures=True)
