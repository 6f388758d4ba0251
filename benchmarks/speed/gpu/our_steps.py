"""Times our training step, with the default settings."""

from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise
from statistics import median
from typing import Any

import torch
from transformers import PreTrainedModel

from benchmarks.speed.gpu.checkpoints import config_of, qwen_vl, random_model
from benchmarks.speed.gpu.examples import cached, network_of, pictured_examples, training_settings
from benchmarks.speed.gpu.workspace import Workspace, now
from idiomgrid.models.hf.backbones.weights import load_quantized
from idiomgrid.models.hf.examples import Example, answer_tokens
from idiomgrid.spec.base import Checkpoint
from idiomgrid.store.cost import peak_memory_bytes
from idiomgrid.training.engine import start_engine

STEPS = 4
"""The first warms up."""


class _AnswerLoss:
    terms = staticmethod(answer_tokens)

    def length(self, example: Example) -> int:
        return len(example["input_ids"])

    def loss(self, model: torch.nn.Module, examples: Sequence[Example]) -> torch.Tensor:
        return model(examples)


def _time_steps(backbone: PreTrainedModel, workspace: Workspace) -> dict[str, Any]:
    training = training_settings(workspace)
    batch = cached(backbone, pictured_examples(backbone.config, training.batch_size))
    network = network_of(backbone)
    network.speed_up_training()
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    with closing(start_engine(network, _AnswerLoss(), training, "bf16")) as engine:
        losses, times = [], [now()]
        for _ in range(STEPS):
            losses.append(engine.step(batch, training.learning_rate))
            times.append(now())
    warm_up, *seconds = (end - start for start, end in pairwise(times))
    if not losses[-1] < losses[0]:
        raise SystemExit(f"the loss of {backbone.config.model_type} did not fall: {losses}")
    return {
        "losses": losses,
        "first_step_seconds": warm_up,
        "step_seconds": median(seconds),
        "tokens_per_second": sum(len(example["input_ids"]) for example in batch) / median(seconds),
        "at_once": min(engine.batches.size, training.batch_size),
        "peak_memory_gib": peak_memory_bytes() / 2**30,
    }


def each_family(workspace: Workspace) -> dict[str, Any]:
    return {name: _time_steps(random_model(config_of(name, workspace)), workspace) for name in workspace.families}


def in_nf4(workspace: Workspace) -> dict[str, Any]:
    return _time_steps(load_quantized(Checkpoint(id=str(qwen_vl(workspace))), "bf16"), workspace)
