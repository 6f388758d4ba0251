import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from idiomgrid.cli import main
from idiomgrid.store import cache
from idiomgrid.store.artifacts import Store
from idiomgrid.store.cache import Cache
from idiomgrid.store.files import Files
from tests.store.test_bucket import bucket  # noqa: F401

FOLDER = "answers/model"


class Letter(BaseModel):
    letter: str
    attempt: int = 0


def opened(files):
    return Cache(files, FOLDER, Letter, rank=lambda entry: entry.attempt)


def add_singly(writer, keys):
    async def add():
        for key in keys:
            await writer.add({key: Letter(letter=key)})

    asyncio.run(add())


def test_answers_that_arrive_one_by_one_leave_few_files(tmp_path):
    files, keys = Files(str(tmp_path)), [str(number) for number in range(1000)]
    add_singly(opened(files), keys)
    assert len(files.names(FOLDER)) == 3 + 14 + 8  # 1000 is 3E8 in base 16.
    assert opened(files).find(keys) == {key: Letter(letter=key) for key in keys}


def test_a_bucket_is_packed_too(bucket):  # noqa: F811
    files, keys = Files("s3://bucket/store"), [str(number) for number in range(18)]
    add_singly(opened(files), keys)
    assert len(files.names(FOLDER)) == 1 + 2
    assert opened(files).find(keys).keys() == set(keys)


class Killed(Exception):
    pass


ACTIONS = st.tuples(st.sampled_from(["add"] * 6 + ["find", "pack", "die"]), st.integers(0, 2), st.integers(0, 12))


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(ACTIONS, min_size=20, max_size=60))
def test_no_order_of_writers_packers_and_kills_loses_an_answer(tmp_path_factory, actions):
    def die(path):
        raise Killed

    files, expected = Files(str(tmp_path_factory.mktemp("cache"))), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache, "MOST_SMALL_FILES", 3)
        writers = [opened(files) for _ in range(3)]
        for attempt, (action, writer, key) in enumerate(actions):
            if action == "find":
                assert writers[writer].find(expected) == expected
            elif action == "pack":
                cache.pack(files, FOLDER)
            else:
                expected[str(key)] = Letter(letter="ABC"[writer], attempt=attempt)
                with pytest.MonkeyPatch.context() as dying:
                    if action == "die":  # After it has written, and before it has removed what that replaces.
                        dying.setattr(files, "remove", die)
                    try:
                        asyncio.run(writers[writer].add({str(key): expected[str(key)]}))
                    except Killed:
                        writers[writer] = opened(files)
        assert opened(files).find(expected) == expected


def test_clean_packs_the_files_that_an_older_release_left(tmp_path):
    store, keys = Store(tmp_path), [str(number) for number in range(40)]
    store.initialise()
    for key in keys:
        store.files.write(f"{FOLDER}/{key}.json", json.dumps({key: {"letter": "ক"}}).encode())
    assert main(["store", "clean", "--dry-run", "--out", str(tmp_path)]) == 0
    assert len(store.files.names(FOLDER)) == 40
    assert main(["store", "clean", "--out", str(tmp_path)]) == 0
    assert len(store.files.names(FOLDER)) == 1
    assert opened(store.files).find(keys) == dict.fromkeys(keys, Letter(letter="ক"))
