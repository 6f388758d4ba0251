import pytest
from hypothesis import given
from hypothesis import strategies as st

from idiomgrid.spec.training import Training
from idiomgrid.training.batches import epoch_batches, learning_rate, micro_batches


@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 9))
def test_workers_take_equally_many_turns_and_every_example_counts_once(count, size, workers):
    shares = [micro_batches(range(count), size, rank, workers) for rank in range(workers)]
    parts = [part for share in shares for part in share]
    assert len({len(share) for share in shares}) == 1
    assert all(0 < len(part.examples) <= size for part in parts)
    assert sorted(example for part in parts if part.weight for example in part.examples) == list(range(count))


def test_each_epoch_and_seed_has_an_order_of_its_own():
    orders = [epoch_batches(range(20), 8, seed, epoch) for seed, epoch in [(0, 1), (0, 2), (1, 1)]]
    assert len({str(order) for order in orders}) == 3
    assert [len(batch) for batch in orders[0]] == [8, 8, 4]


def test_the_rate_warms_up_and_then_falls():
    settings = Training(learning_rate=1, warmup=0.3, schedule="linear")
    assert [learning_rate(settings, step, 6) for step in range(6)] == pytest.approx([0.5, 1, 1, 0.75, 0.5, 0.25])
