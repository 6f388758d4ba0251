"""A DeepSpeed engine that takes whole batches, on one CPU worker or many GPUs."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from idiomgrid.compute.device import DTYPES, default_device
from idiomgrid.compute.out_of_memory import ShrinkingBatches
from idiomgrid.spec.training import Precision, Training
from idiomgrid.training.batches import MicroBatch, micro_batches
from idiomgrid.training.flat_parameters import FlatParameters, flatten
from idiomgrid.training.library import deepspeed, zero
from idiomgrid.training.objective import Objective
from idiomgrid.training.weights import check_names, trainable

E = TypeVar("E")
Tensors = dict[str, Tensor]
Measure = Callable[[nn.Module, Sequence[E]], Tensor]
"""Runs a model on examples, and gives the sum of their terms: one number, or a vector of several such sums."""
MOMENTS = ("exp_avg", "exp_avg_sq")
# DeepSpeed's default buckets take gigabytes, far more than LoRA's gradients.
_LARGEST_BUCKET = 50_000_000


def _config(settings: Training, precision: Precision, parameters: int) -> dict[str, Any]:
    bucket = min(parameters + 1, _LARGEST_BUCKET)
    return {
        "train_micro_batch_size_per_gpu": settings.micro_batch_size,
        "managed_gradient_accumulation": False,
        "gradient_clipping": settings.max_grad_norm,
        "bf16": {"enabled": precision == "bf16"},
        "data_types": {"grad_accum_dtype": "fp32"},
        "zero_optimization": {"stage": settings.zero_stage, "reduce_bucket_size": bucket, "overlap_comm": False},
    }


def first_micro_batch_size(settings: Training, device: torch.device) -> int:
    """On a GPU, training starts with the whole batch, which is halved until it fits. ZeRO-3 cannot try again."""
    is_open = "micro_batch_size" not in settings.model_fields_set
    if is_open and device.type == "cuda" and settings.zero_stage == 2:
        return settings.batch_size
    return settings.micro_batch_size


class Engine(ABC, Generic[E]):
    """Every method is collective: all workers call it, with the same arguments. `start_engine` makes one."""

    def __init__(self, model: nn.Module, objective: Objective[E], settings: Training, precision: Precision) -> None:
        if not dist.is_initialized():
            backend = "nccl" if torch.cuda.is_available() else "gloo"
            dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
            os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
        self.rank, self.workers = dist.get_rank(), dist.get_world_size()
        self._model, self._objective = model, objective
        self._parameters = trainable(model)
        self.size = sum(parameter.numel() for parameter in self._parameters.values())
        self._share_size = first_micro_batch_size(settings, default_device())
        self.batches = ShrinkingBatches(self._share_size)
        module = self._module_to_train(precision)
        self._adam = torch.optim.AdamW(
            trainable(module).values(), lr=settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        config = _config(settings, precision, self.size)
        self._engine = deepspeed.initialize(model=module, optimizer=self._adam, config=config)[0]

    @abstractmethod
    def _module_to_train(self, precision: Precision) -> nn.Module:
        """What DeepSpeed is given."""

    @abstractmethod
    def _backward(self, parts: Sequence[MicroBatch[E]], terms: int) -> Tensor:
        """Hands DeepSpeed the gradient of this worker's share of the mean loss, and returns that share."""

    @abstractmethod
    def _measure(self, measure: Measure[E], examples: Sequence[E]) -> Tensor:
        """The sum of one micro-batch's terms."""

    @abstractmethod
    def _gather(self, whole: Callable[[nn.Parameter], Tensor]) -> Tensors:
        """Copies on the CPU, by the model's names. `whole` reads one of DeepSpeed's parameters."""

    @abstractmethod
    def _scatter(self, tensors: Tensors, moment: str | None) -> None:
        """Sets one of Adam's moments or, without one, the weights."""

    def close(self) -> None:
        """DeepSpeed's hooks would keep the model in memory for as long as the worker lives."""
        self._engine.destroy()

    def _set_training(self, mode: bool) -> None:
        """DeepSpeed does not set its own flag, which is the one that an objective may read."""
        self._model.train(mode)
        self._engine.training = mode

    def _share(self, batch: Sequence[E]) -> list[MicroBatch[E]]:
        # Longest first, so that a batch that cannot fit fails at once.
        ordered = sorted(batch, key=self._objective.length, reverse=True)
        return micro_batches(ordered, self._share_size, self.rank, self.workers)

    def _terms(self, batch: Sequence[E]) -> int:
        return sum(map(self._objective.terms, batch))

    def total(self, value: float | Tensor) -> float:
        """The sum over workers."""
        if self.workers == 1:
            return float(value)
        summed = torch.as_tensor(value, dtype=torch.float64, device=self._engine.device).clone()
        dist.all_reduce(summed)
        return summed.item()

    def step(self, batch: Sequence[E], learning_rate: float) -> float:
        """One optimiser step on the mean of the whole batch's terms. Gives that mean, or NaN if the step went wrong."""
        self._set_training(True)
        loss = self._backward(self._share(batch), self._terms(batch))
        for group in self._adam.param_groups:
            group["lr"] = learning_rate
        self._engine.step()
        return self.total(loss) if math.isfinite(self._engine.get_global_grad_norm() or 0) else math.nan

    def evaluate(self, examples: Sequence[E]) -> float:
        """The mean loss of the examples' terms."""
        return self.means(self._objective.loss, examples)[0]

    @torch.no_grad()
    def means(self, measure: Measure[E], examples: Sequence[E]) -> list[float]:
        """The mean over the examples' terms of each number that the measure gives."""
        self._set_training(False)
        parts = [part.weight * self._measure(measure, part.examples) for part in self._share(examples)]
        sums = torch.stack(parts).sum(0).flatten()
        return [self.total(one) / self._terms(examples) for one in sums]

    def weights(self) -> Tensors:
        """The trained parameters, whole and in fp32, however they are sharded."""
        return self._gather(zero.safe_get_full_fp32_param)

    def moments(self) -> dict[str, Tensors]:
        """Adam's, for each trained parameter."""
        read = zero.safe_get_full_optimizer_state
        return {moment: self._gather(partial(read, optim_state_key=moment)) for moment in MOMENTS}

    def restore(self, weights: Tensors, moments: dict[str, Tensors], steps_taken: int, example: E) -> None:
        """Continues from whole tensors, which any number of workers and either ZeRO stage may have saved."""
        check_names(self._model, weights)
        self._scatter(weights, None)
        # A step that moves nothing makes Adam allocate its state, and DeepSpeed copy the weights into the model.
        self.step([example], learning_rate=0.0)
        for moment in MOMENTS:
            self._scatter(moments[moment], moment)
        for state in self._adam.state.values():
            state["step"].fill_(steps_taken)


class _Zero2Engine(Engine[E]):
    """Each worker has the whole model. It sums its gradients alone, in micro-batches that fit it."""

    def __init__(self, model: nn.Module, objective: Objective[E], settings: Training, precision: Precision) -> None:
        super().__init__(model, objective, settings, precision)
        self._flat.share_memory_with_model()

    def _module_to_train(self, precision: Precision) -> nn.Module:
        self._model.to(default_device())
        # Not `model.to(dtype)`, which would also round buffers such as rotary frequencies.
        for parameter in self._model.parameters():
            if parameter.dtype == torch.float32:
                parameter.data = parameter.data.to(DTYPES[precision])
        self._flat = FlatParameters(self._parameters)
        return self._flat

    def _backward(self, parts: Sequence[MicroBatch[E]], terms: int) -> Tensor:
        loss = torch.zeros((), device=self._engine.device)
        summed = torch.zeros_like(self._flat.vector, dtype=torch.float32)
        for part in parts:
            for share, gradient in self.batches.map(partial(self._gradient, part.weight / terms), part.examples):
                loss += share
                summed += gradient
        # DeepSpeed wants a loss. The gradient of this one is the sum that is at hand.
        self._engine.backward(torch.dot(self._flat.vector.float(), summed), scale_wrt_gas=False)
        return loss

    def _gradient(self, weight: float, examples: Sequence[E]) -> tuple[Tensor, Tensor]:
        share = self._objective.loss(self._model, examples) * weight
        parameters = list(self._parameters.values())
        # DeepSpeed averages gradients over workers, where we want their sum.
        gradients = torch.autograd.grad(share * self.workers, parameters, materialize_grads=True)
        return share.detach(), flatten(gradients)

    def _measure(self, measure: Measure[E], examples: Sequence[E]) -> Tensor:
        sums = list(self.batches.map(partial(measure, self._model), examples))
        return torch.stack(sums).double().sum(0)

    def _gather(self, whole: Callable[[nn.Parameter], Tensor]) -> Tensors:
        views = self._flat.split(whole(self._flat.vector).detach().cpu())
        return {name: view.clone() for name, view in views.items()}

    def _scatter(self, tensors: Tensors, moment: str | None) -> None:
        if moment is None:
            zero.safe_set_full_fp32_param(self._flat.vector, self._flat.join(tensors))
        else:
            zero.safe_set_full_optimizer_state(self._flat.vector, self._flat.join(tensors), moment)


class _Zero3Engine(Engine[E]):
    """The frozen weights are sharded too, so every pass through the model is collective."""

    def _module_to_train(self, precision: Precision) -> nn.Module:
        return self._model

    def _backward(self, parts: Sequence[MicroBatch[E]], terms: int) -> Tensor:
        loss = torch.zeros((), device=self._engine.device)
        for part in parts:
            share = self._objective.loss(self._engine, part.examples) * (part.weight / terms)
            loss += share.detach()
            self._engine.backward(share * self.workers, scale_wrt_gas=False)
        return loss

    def _measure(self, measure: Measure[E], examples: Sequence[E]) -> Tensor:
        return measure(self._engine, examples).double()

    def _gather(self, whole: Callable[[nn.Parameter], Tensor]) -> Tensors:
        return {
            name: whole(shard).detach().to("cpu", copy=True).contiguous() for name, shard in self._parameters.items()
        }

    def _scatter(self, tensors: Tensors, moment: str | None) -> None:
        for name, shard in self._parameters.items():
            # ZeRO-3's own setter overruns a tensor whose size the workers do not divide.
            whole = tensors[name].flatten()
            padded = nn.functional.pad(whole, (0, -len(whole) % self.workers))
            own = padded.chunk(self.workers)[self.rank]
            if moment is None:
                zero.safe_set_local_fp32_param(shard, own)
            else:
                zero.safe_set_local_optimizer_state(shard, own, moment)


def start_engine(model: nn.Module, objective: Objective[E], settings: Training, precision: Precision) -> Engine[E]:
    """The engine of `settings.zero_stage`. It moves the model to this worker's device."""
    if settings.zero_stage == 2:
        return _Zero2Engine(model, objective, settings, precision)
    return _Zero3Engine(model, objective, settings, precision)
