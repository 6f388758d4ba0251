from benchmarks.semeval_sense import Usage, measure, read_dev
from tests import tiny
from tests.admire_files import release, row


def test_the_dev_sets_are_read_with_label_one_as_literal(real_data):
    usages = read_dev(real_data / "suite" / "semeval2022" / "SubTaskA" / "Data")
    assert [sum(usage.language == language for usage in usages) for language in ("EN", "PT")] == [466, 273]
    assert (usages[0].phrase, usages[0].literal) == ("high life", True)


def test_training_compounds_are_dropped_and_swapped_labels_mirror_the_score(cells, run, tmp_path):
    bert = tiny.bert(tmp_path / "bert")
    settings = {"models": [bert], "admire.sense_first.usage_encoder": bert}
    (cell,) = cells(release(tmp_path / "data"), "sense_first", settings, "admire-multilingual")
    store, record = run(cell, tmp_path / "store")

    def scores(parity):
        rows = {number: row(number) for number in (0, 30, 31, 32, 33, 34, 35)}
        usages = [Usage(one["compound"], one["sentence"], "EN", at % 2 == parity) for at, one in rows.items()]
        return measure(store, record, usages)

    even, odd = scores(0), scores(1)
    assert (even["dropped"], even["EN"]["rows"], even["EN"]["majority"]) == (1, 6, 1 / 3)
    assert round(even["EN"]["auc"] + odd["EN"]["auc"], 6) == 1
