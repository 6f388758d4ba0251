from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idiomgrid.data.links import linked_groups
from idiomgrid.data.splits import divide, grouped_folds
from idiomgrid.errors import InputError

SHARES = {"train": 0.7, "test": 0.1, "validation": 0.2}
ROWS = st.lists(st.tuples(st.integers(0, 30).map(str), st.sampled_from(["hi", "th"])), min_size=1, max_size=60)


@given(rows=ROWS, seed=st.integers(0, 9), random=st.randoms())
def test_a_group_has_one_part_whatever_the_order_of_rows(rows, seed, random):
    def placed(rows):
        groups, strata = zip(*rows, strict=True)
        return set(zip(groups, divide(groups, strata, SHARES, seed), strict=True))

    assert placed(rows) == placed(random.sample(rows, len(rows)))
    assert len(placed(rows)) == len(dict(rows))


@given(st.integers(3, 300))
def test_parts_are_within_a_row_or_two_of_their_shares_and_never_empty(count):
    sizes = Counter(divide([str(row) for row in range(count)], [""] * count, SHARES, 0))
    assert all(sizes[part] and abs(sizes[part] - share * count) < 1.5 for part, share in SHARES.items())


def test_rows_are_linked_through_other_rows():
    first, second, other, bridge = linked_groups([["a", "b"], ["c", "d"], ["e"], ["d", "b"]])
    assert first == second == bridge != other


@given(groups=st.lists(st.integers(0, 20).map(str), max_size=50), seed=st.integers(0, 9))
def test_folds_keep_groups_whole_and_are_even(groups, seed):
    if len(set(groups)) < 3:
        with pytest.raises(InputError, match="3 folds need"):
            grouped_folds(groups, 3, seed)
        return
    folds = grouped_folds(groups, 3, seed)
    assert folds == grouped_folds(groups[::-1], 3, seed)[::-1]
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    sizes = [folds.count(fold) for fold in range(3)]
    assert min(sizes) > 0 and max(sizes) - min(sizes) <= max(Counter(groups).values())


def test_the_seed_changes_the_folds():
    groups = [str(row) for row in range(20)]
    assert grouped_folds(groups, 5, 0) != grouped_folds(groups, 5, 1)
