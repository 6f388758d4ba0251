"""Times TRL's training step on the same examples, with Liger's kernels, at its best batch."""

from functools import partial
from itertools import pairwise
from statistics import median
from typing import Any

import datasets
import torch
from peft import get_peft_model
from tokenizers import Tokenizer, models
from transformers import PreTrainedConfig, TokenizersBackend, Trainer
from trl import SFTTrainer

from benchmarks.speed.baseline import EachStep, sft_settings
from benchmarks.speed.gpu.checkpoints import config_of, random_model
from benchmarks.speed.gpu.examples import pictured_examples, training_settings
from benchmarks.speed.gpu.workspace import Workspace, now
from idiomgrid.models.hf.backbones.families import family_of
from idiomgrid.models.hf.examples import Example, grid_of, pixels_of
from idiomgrid.models.hf.lora import lora_config
from idiomgrid.spec.training import Lora

_STEPS = 3


def _collate(config: PreTrainedConfig, examples: list[Example], rows: list[dict[str, int]]) -> Example:
    chosen = [examples[row["index"]] for row in rows]
    ids = torch.stack([example["input_ids"] for example in chosen])
    is_picture = ids == config.image_token_id
    is_prompt = (torch.arange(ids.shape[1]) < chosen[0]["prompt_length"]).expand_as(ids)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids.masked_fill(is_prompt, -100)}
    inputs |= {
        key: torch.cat([example[key] for example in chosen]) for key in pixels_of(chosen[0]) | grid_of(chosen[0])
    }
    return inputs | family_of(config).attention_inputs(is_picture, is_prompt)


def _time_steps(config: PreTrainedConfig, at_once: int, workspace: Workspace) -> dict[str, Any]:
    training = training_settings(workspace).model_copy(update={"micro_batch_size": at_once})
    examples = pictured_examples(config, training.batch_size)
    model, times = random_model(config), []
    settings = sft_settings(
        training,
        "bf16",
        workspace.folder,
        num_train_epochs=_STEPS,
        use_liger_kernel=torch.cuda.is_available(),
        dataset_kwargs={"skip_prepare_dataset": True},
        train_sampling_strategy="sequential",
        dataloader_num_workers=0,
        dataloader_persistent_workers=False,
    )
    shared = {
        "data_collator": partial(_collate, config, examples),
        "train_dataset": datasets.Dataset.from_dict({"index": list(range(len(examples)))}),
        "callbacks": [EachStep(lambda: times.append(now()))],
    }
    lora = lora_config(model, Lora())
    if family_of(config).language_model:
        # TRL cannot reach the hidden states of BLIP-2's inner language model, so its base class stands in.
        trainer = Trainer(get_peft_model(model, lora), settings, **shared)
        trainer.model_accepts_loss_kwargs = False
    else:
        words = Tokenizer(models.WordLevel({"<pad>": 0, "<end>": 1}, "<pad>"))
        tokenizer = TokenizersBackend(tokenizer_object=words, pad_token="<pad>", eos_token="<end>")
        trainer = SFTTrainer(model, settings, processing_class=tokenizer, peft_config=lora, **shared)
    trainer.train()
    return {
        "losses": [entry["loss"] for entry in trainer.state.log_history if "loss" in entry],
        "step_seconds": median(end - start for start, end in pairwise(times)),
        "at_once": at_once,
    }


def _best_batch(config: PreTrainedConfig, workspace: Workspace) -> dict[str, Any]:
    """The faster of the two largest micro-batches that fit."""
    fitting = []
    at_once = training_settings(workspace).batch_size
    while at_once and len(fitting) < workspace.sized(2, 1):
        try:
            fitting.append(_time_steps(config, at_once, workspace))
        except torch.OutOfMemoryError:
            if at_once == 1:
                raise
        at_once //= 2
    return min(fitting, key=lambda found: found["step_seconds"])


def each_family(workspace: Workspace) -> dict[str, Any]:
    return {name: _best_batch(config_of(name, workspace), workspace) for name in workspace.families}
