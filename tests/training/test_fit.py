import pytest
import torch
from safetensors.torch import load_file

from idiomgrid.errors import StepError
from idiomgrid.spec.training import Training
from idiomgrid.store.artifacts import Store
from idiomgrid.store.curves import checkpoint_key, read_curve, request_stop, withdraw_stop
from idiomgrid.store.steps import run_step
from idiomgrid.training import engine
from idiomgrid.training.batches import epoch_batches
from idiomgrid.training.fit import has_stalled
from idiomgrid.training.weights import load_weights
from tests.training import toy


def outcome(step, folder):
    store = Store(folder)
    losses = [point["loss"] for point in read_curve(store, step.key)]
    return load_file(store.open(step.key) / "weights.safetensors"), losses


def trained(step, folder):
    run_step(step, Store(folder))
    return outcome(step, folder)


def interrupt(step, folder, steps):
    store = Store(folder)
    request_stop(store, step.key)
    for _ in range(steps):
        with pytest.raises(StepError, match="stopped on request"):
            run_step(step, store)
    withdraw_stop(store, step.key)


def by_plain_torch():
    """Whole batches, with no DeepSpeed."""
    net, losses = toy.model(), []
    parameters = {name: parameter for name, parameter in net.named_parameters() if parameter.requires_grad}
    optimiser = torch.optim.AdamW(parameters.values(), lr=0.05, weight_decay=0.1)
    for epoch in (1, 2, 3):
        for batch in epoch_batches(toy.TRAIN, 16, 7, epoch):
            rows = torch.cat(batch)
            loss = torch.nn.functional.mse_loss(net(rows[:, :3])[:, 0], rows[:, 3])
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters.values(), 1.0)
            optimiser.step()
            losses.append(loss.item())
    return {name: parameter.detach() for name, parameter in parameters.items()}, losses


def assert_same(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(("micro_batch_size", "zero_stage"), [(1, 2), (4, 2), (16, 2), (3, 3)])
def test_any_accumulation_equals_plain_torch_on_whole_batches(tmp_path, micro_batch_size, zero_stage):
    assert_same(trained(toy.step(micro_batch_size=micro_batch_size, zero_stage=zero_stage), tmp_path), by_plain_torch())


@pytest.mark.parametrize(("precision", "zero_stage"), [("fp32", 2), ("fp32", 3), ("bf16", 2)])
def test_a_resumed_run_equals_an_undisturbed_one_exactly(tmp_path, precision, zero_stage):
    step = toy.step(precision, dropout=0.3, schedule="linear", warmup=0.2, keep="best", zero_stage=zero_stage)
    interrupt(step, tmp_path / "resumed", steps=4)
    store = Store(tmp_path / "resumed")
    assert len(store.files.names(f"artifacts/{checkpoint_key(step.key)}")) == 2, "one checkpoint and its manifest"

    assert_same(trained(step, tmp_path / "resumed"), trained(step, tmp_path / "whole"), tolerance=0)
    assert store.manifest(step.key).meta["resumed_at_step"] == 4
    assert store.files.names("artifacts") == [step.key]


def test_a_damaged_checkpoint_starts_training_afresh(tmp_path):
    interrupt(toy.step(), tmp_path, steps=2)
    next(tmp_path.glob("artifacts/checkpoint-*/*/exp_avg.safetensors")).write_bytes(b"junk")
    assert_same(trained(toy.step(), tmp_path), by_plain_torch())


@pytest.mark.slow
def test_two_workers_equal_one_in_both_stages_and_resume_its_checkpoint(tmp_path):
    runs = [
        (toy.step(zero_stage=stage), tmp_path / f"{start}{stage}") for stage in (2, 3) for start in ("fresh", "resumed")
    ]
    for _, folder in runs[1::2]:
        interrupt(toy.step(), folder, steps=2)
    torch.multiprocessing.spawn(toy.on_one_of_two, (tmp_path / "meeting", runs), nprocs=2)
    for step, folder in runs:
        assert Store(folder).manifest(step.key).meta["workers"] == 2
        assert_same(outcome(step, folder), by_plain_torch())


def test_best_keeps_the_epoch_with_the_lowest_validation_loss(tmp_path):
    step, store = toy.step(epochs=6, learning_rate=0.3, keep="best"), Store(tmp_path)
    run_step(step, store)
    validated = [point["validation_loss"] for point in read_curve(store, step.key) if "validation_loss" in point]
    net = toy.model()
    load_weights(net, store.open(step.key))
    rows = torch.cat(toy.VALIDATION)
    assert len(validated) == 6
    assert min(validated) < validated[-1]
    assert (net(rows[:, :3])[:, 0] - rows[:, 3]).square().mean().item() == pytest.approx(min(validated), rel=1e-5)


def test_bf16_leaves_buffers_such_as_rotary_frequencies_in_fp32(tmp_path):
    step = toy.step("bf16", epochs=1)
    run_step(step, Store(tmp_path))
    assert Store(tmp_path).manifest(step.key).meta["frequency"] == pytest.approx(1 / 3, abs=1e-7)


def test_a_nan_loss_fails_with_advice_and_publishes_nothing(tmp_path):
    step = toy.step(poisoned=True)
    with pytest.raises(StepError, match=r"Lower training\.learning_rate"):
        run_step(step, Store(tmp_path))
    assert not Store(tmp_path).has(step.key)


def test_weights_that_lack_a_trained_parameter_are_refused(tmp_path):
    step = toy.step(epochs=1)
    run_step(step, Store(tmp_path))
    with pytest.raises(StepError, match=r"0\.bias"):
        load_weights(toy.model().requires_grad_(True), Store(tmp_path).open(step.key))


@pytest.mark.parametrize("stage", ["forward", "backward"])
def test_after_running_out_of_memory_smaller_batches_give_the_same_weights(tmp_path, monkeypatch, stage):
    loss, sizes = toy.SquaredError.loss, []

    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    def limited(self, model, examples):
        sizes.append(len(examples))
        found = loss(self, model, examples)
        if len(sizes) > 2 and len(examples) > 2:
            fail() if stage == "forward" else found.register_hook(fail)
        return found

    monkeypatch.setattr(toy.SquaredError, "loss", limited)
    assert_same(trained(toy.step(micro_batch_size=8), tmp_path), by_plain_torch())
    assert sizes[:5] == [8, 8, 8, 4, 2]
    assert max(sizes[4:]) == 2


@pytest.mark.parametrize(("learning_rate", "stalled"), [(1e-9, True), (0.05, False)])
def test_training_that_does_not_lower_the_loss_says_so(tmp_path, learning_rate, stalled):
    step = toy.step(learning_rate=learning_rate, epochs=40, batch_size=33)
    run_step(step, store := Store(tmp_path))
    assert store.manifest(step.key).meta["stalled"] == stalled


@pytest.mark.parametrize(("end", "stalled"), [(0.49, True), (0.25, False)])
def test_a_ranker_whose_loss_falls_only_to_its_margin_has_stalled(end, stalled):
    assert has_stalled([1.0] * 20 + [end] * 20, blind_loss=0.5) == stalled


def test_parameters_that_outgrow_deepspeeds_bucket_train_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "_LARGEST_BUCKET", 10)
    assert_same(trained(toy.step(), tmp_path), by_plain_torch())


def test_a_gpu_starts_with_the_whole_batch_unless_it_is_told_otherwise():
    def first_size(device, **training):
        return engine.first_micro_batch_size(Training(batch_size=32, **training), torch.device(device))

    assert first_size("cuda") == 32
    assert [first_size("cpu"), first_size("cuda", micro_batch_size=4), first_size("cuda", zero_stage=3)] == [4, 4, 4]
