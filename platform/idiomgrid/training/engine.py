"""A DeepSpeed engine that takes whole batches, on one CPU worker or many GPUs."""

import math
import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from idiomgrid.models.out_of_memory import ShrinkingBatches
from idiomgrid.spec.training import Precision, Training
from idiomgrid.training.batches import MicroBatch, micro_batches
from idiomgrid.training.objective import Objective
from idiomgrid.training.weights import check_names, trainable

if not torch.cuda.is_available():
    os.environ["DS_ACCELERATOR"] = "cpu"

import deepspeed
from deepspeed import utils as zero

# Only inference uses this operator, and compiling it takes a minute on each new machine.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False

E = TypeVar("E")
Tensors = dict[str, Tensor]
MOMENTS = ("exp_avg", "exp_avg_sq")


def _config(settings: Training, precision: Precision, parameters: int) -> dict[str, Any]:
    # DeepSpeed's default buckets take gigabytes, far more than LoRA's gradients.
    bucket = min(parameters + 1, 50_000_000)
    return {
        "train_micro_batch_size_per_gpu": settings.micro_batch_size,
        "managed_gradient_accumulation": False,
        "gradient_clipping": settings.max_grad_norm,
        "bf16": {"enabled": precision == "bf16"},
        "data_types": {"grad_accum_dtype": "fp32"},
        "zero_optimization": {"stage": settings.zero_stage, "reduce_bucket_size": bucket, "overlap_comm": False},
    }


class _KnownGradients(torch.autograd.Function):
    """A stand-in for a loss whose gradients are at hand."""

    @staticmethod
    def forward(context: Any, gradients: list[Tensor | None], *parameters: Tensor) -> Tensor:
        context.gradients = gradients
        return parameters[0].new_zeros(())

    @staticmethod
    def backward(context: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        return None, *context.gradients


class Engine(Generic[E]):
    """Every method is collective: all workers call it, with the same arguments."""

    def __init__(self, model: nn.Module, objective: Objective[E], settings: Training, precision: Precision) -> None:
        if not dist.is_initialized():
            backend = "nccl" if torch.cuda.is_available() else "gloo"
            dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
            os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
        self.rank, self.workers = dist.get_rank(), dist.get_world_size()
        self._model, self._objective, self._settings = model, objective, settings
        self._parameters = trainable(model)
        self.size = sum(parameter.numel() for parameter in self._parameters.values())
        self._adam = torch.optim.AdamW(
            self._parameters.values(), lr=settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        # Under ZeRO-3 every pass is collective. Otherwise a worker sums its gradients alone, in batches that fit it.
        self._sums_locally = settings.zero_stage == 2
        self.batches = ShrinkingBatches(settings.micro_batch_size)
        config = _config(settings, precision, self.size)
        self._engine = deepspeed.initialize(model=model, optimizer=self._adam, config=config)[0]

    def close(self) -> None:
        """DeepSpeed's hooks would keep the model in memory for as long as the worker lives."""
        self._engine.destroy()

    def _set_training(self, mode: bool) -> None:
        """DeepSpeed sets the model's flag but not its own, which is the one that an objective may read."""
        self._engine.train(mode)
        self._engine.training = mode

    def _share(self, batch: Sequence[E]) -> Iterator[MicroBatch[E]]:
        # Longest first, so that a batch that cannot fit fails at once.
        ordered = sorted(batch, key=self._objective.length, reverse=True)
        return iter(micro_batches(ordered, self._settings.micro_batch_size, self.rank, self.workers))

    def _terms(self, batch: Sequence[E]) -> int:
        return sum(map(self._objective.terms, batch))

    def total(self, value: float | Tensor) -> float:
        """The sum over workers."""
        summed = torch.as_tensor(value, dtype=torch.float64, device=self._engine.device).clone()
        dist.all_reduce(summed)
        return summed.item()

    def step(self, batch: Sequence[E], learning_rate: float) -> float:
        """One optimiser step on the mean of the whole batch's terms. Gives that mean, or NaN if the step went wrong."""
        self._set_training(True)
        terms = self._terms(batch)
        loss = torch.zeros((), device=self._engine.device)
        parameters = list(self._parameters.values())
        sums: list[Tensor | None] = [None] * len(parameters)
        for part in self._share(batch):
            if self._sums_locally:
                for share, gradients in self.batches.map(partial(self._gradients, part.weight / terms), part.examples):
                    loss += share
                    _accumulate(sums, gradients)
            else:
                share = self._objective.loss(self._engine, part.examples) * (part.weight / terms)
                loss += share.detach()
                self._engine.backward(share * self.workers, scale_wrt_gas=False)
        if self._sums_locally:
            # ZeRO-2 copies and reduces every gradient on each backward pass, so it is given one for the whole batch.
            self._engine.backward(_KnownGradients.apply(sums, *parameters), scale_wrt_gas=False)
        for group in self._adam.param_groups:
            group["lr"] = learning_rate
        self._engine.step()
        return self.total(loss) if math.isfinite(self._engine.get_global_grad_norm() or 0) else math.nan

    def _gradients(self, weight: float, examples: Sequence[E]) -> tuple[Tensor, Sequence[Tensor | None]]:
        share = self._objective.loss(self._model, examples) * weight
        # DeepSpeed averages gradients over workers, where we want their sum.
        parameters = list(self._parameters.values())
        return share.detach(), torch.autograd.grad(share * self.workers, parameters, allow_unused=True)

    @torch.no_grad()
    def evaluate(self, examples: Sequence[E]) -> float:
        self._set_training(False)
        loss, work = 0.0, partial(self._objective.loss, self._engine)
        for part in self._share(examples):
            losses = self.batches.map(work, part.examples) if self._sums_locally else [work(part.examples)]
            loss += part.weight * sum(map(float, losses))
        return self.total(loss) / self._terms(examples)

    def weights(self) -> Tensors:
        """The trained parameters, whole and in fp32, however they are sharded."""
        return {name: _copy(zero.safe_get_full_fp32_param(shard)) for name, shard in self._parameters.items()}

    def moments(self) -> dict[str, Tensors]:
        return {
            moment: {
                name: _copy(zero.safe_get_full_optimizer_state(shard, moment))
                for name, shard in self._parameters.items()
            }
            for moment in MOMENTS
        }

    def restore(self, weights: Tensors, moments: dict[str, Tensors], steps_taken: int, example: E) -> None:
        """Continues from whole tensors, which any number of workers and either ZeRO stage may have saved."""
        check_names(self._model, weights)
        for name, shard in self._parameters.items():
            self._assign(shard, weights[name], None)
        # A step that moves nothing makes Adam allocate its state, and DeepSpeed copy the weights into the model.
        self.step([example], learning_rate=0.0)
        for moment in MOMENTS:
            for name, shard in self._parameters.items():
                self._assign(shard, moments[moment][name], moment)
        for state in self._adam.state.values():
            state["step"].fill_(steps_taken)

    def _assign(self, shard: nn.Parameter, whole: Tensor, moment: str | None) -> None:
        if self._settings.zero_stage == 2:
            value, set_weight, set_moment = whole, zero.safe_set_full_fp32_param, zero.safe_set_full_optimizer_state
        else:
            # ZeRO-3's own setter overruns a tensor whose size the workers do not divide.
            value = nn.functional.pad(whole.flatten(), (0, -whole.numel() % self.workers)).chunk(self.workers)[
                self.rank
            ]
            set_weight, set_moment = zero.safe_set_local_fp32_param, zero.safe_set_local_optimizer_state
        if moment is None:
            set_weight(shard, value)
        else:
            set_moment(shard, value, moment)


def _accumulate(sums: list[Tensor | None], gradients: Sequence[Tensor | None]) -> None:
    for index, (total, gradient) in enumerate(zip(sums, gradients, strict=True)):
        if gradient is not None:
            # A copy, since autograd may give two parameters one tensor, or a view that cannot be added to.
            sums[index] = (
                gradient.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
                if total is None
                else total.add_(gradient)
            )


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True).contiguous()
