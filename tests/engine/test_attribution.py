"""A method's calls are listed with the item that they are about, however the method goes through its items."""

from types import SimpleNamespace

import pytest

from idiomgrid import Call, Generate, Likelihood, Prompt
from idiomgrid.engine.attribution import calls_of_each

NUMBERS = [1, 12, 2, 21, 3]
ITEMS = [SimpleNamespace(text=f"cat {n}", prompt=Prompt((f"Explain cat {n}",)), options=("x", "y")) for n in NUMBERS]


def written(number, prompt):
    return Call(Generate(prompt), f"<reply {number}>")


def scored(number, prompt):
    return [Call(Likelihood(prompt, option), number) for option in "xy"]


WAYS = {
    "all at once": [[written(n, f"Say cat {n}.") for n in NUMBERS]],
    "sorted, and only some": [[written(n, f"Say cat {n}.") for n in (21, 12, 1)]],
    "without its words, at once": [[written(n, f"Say CAT {n}") for n in NUMBERS]],
    "without its words, one by one": [
        batch for n in NUMBERS for batch in ([written(n, f"CAT {n}")], scored(n, f"CAT {n}"))
    ],
    "each wording in turn": [[written(n, f"{verb} cat {n}.") for verb in ("Say", "Tell") for n in NUMBERS]],
    "through an earlier reply": [
        [written(n, f"Say cat {n}.") for n in NUMBERS],
        [call for n in reversed(NUMBERS) for call in scored(n, f"So <reply {n}>")],
    ],
}


@pytest.mark.parametrize("way", WAYS)
def test_each_call_is_listed_once_with_its_own_item(way):
    calls = [call for batch in WAYS[way] for call in batch]
    expected = [[call for call in calls if call.response in (n, f"<reply {n}>")] for n in NUMBERS]
    assert calls_of_each(ITEMS, WAYS[way]) == expected


def test_a_call_about_no_item_is_listed_with_each():
    calibration = scored(0, "N/A")
    assert calls_of_each(ITEMS, [calibration]) == [calibration] * 5
