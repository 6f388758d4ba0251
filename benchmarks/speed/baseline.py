"""TRL's side: SFTTrainer on the same tokens, set up to be as fast as it can be."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import datasets
import torch
from transformers import AutoProcessor, TrainerCallback
from trl import SFTConfig, SFTTrainer

from benchmarks.speed.ours import training_job
from benchmarks.speed.sides import Turns
from benchmarks.speed.workload import Workload, dataset_of
from idiomgrid.api.tasks.base import task_named
from idiomgrid.api.tasks.prompts import fill, prompt_fields
from idiomgrid.compute.kernels import use_fastest_kernels
from idiomgrid.data.pictures import open_picture, shrunk
from idiomgrid.errors import InputError
from idiomgrid.models.hf.backbones.families import family_of
from idiomgrid.models.hf.backbones.prompter import Prompter
from idiomgrid.models.hf.backbones.weights import load_backbone
from idiomgrid.models.hf.lora import lora_config
from idiomgrid.spec.benchmark import Cell
from idiomgrid.spec.training import Precision, Training
from idiomgrid.store.cost import peak_memory_bytes


class EachStep(TrainerCallback):
    """Loading a batch happens between steps, so a step lasts from the end of the one before."""

    def __init__(self, ended: Callable[[], object]) -> None:
        self._ended = ended

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._ended()


def sft_settings(training: Training, precision: Precision, scratch: Path, **changes: Any) -> SFTConfig:
    gpu = torch.cuda.is_available()
    settings = {
        "output_dir": str(scratch / "trl"),
        "per_device_train_batch_size": training.micro_batch_size,
        "per_device_eval_batch_size": training.micro_batch_size,
        "gradient_accumulation_steps": -(-training.batch_size // training.micro_batch_size),
        "learning_rate": training.learning_rate,
        "lr_scheduler_type": "constant",
        "weight_decay": training.weight_decay,
        "max_grad_norm": training.max_grad_norm,
        "optim": "adamw_torch_fused",
        "use_cpu": not gpu,
        "bf16": precision == "bf16",
        "gradient_checkpointing": training.activation_checkpointing,
        "max_length": None,
        "train_sampling_strategy": "group_by_length",
        "remove_unused_columns": False,
        # On a CPU, loader processes would only take cores from the model.
        "dataloader_num_workers": 4 * gpu,
        "dataloader_persistent_workers": gpu,
        "save_strategy": "no",
        "logging_steps": 1,
        "report_to": "none",
        "disable_tqdm": True,
    }
    return SFTConfig(**settings | changes)


class _Run:
    def __init__(self, workload: Workload, cell: Cell) -> None:
        use_fastest_kernels()
        self.workload, self.cell, self.dataset = workload, cell, dataset_of(cell)
        checkpoint, settings = cell.model.checkpoint, cell.settings
        self.prompter = Prompter(checkpoint, settings.pictures)
        self.processor = AutoProcessor.from_pretrained(checkpoint.id, **checkpoint.loading)
        if not (self.prompter.sees_pictures and self.processor.chat_template):
            raise InputError(f"{checkpoint.id}: the comparison takes a vision-language model with a chat template")
        self.model = load_backbone(checkpoint, settings.precision)
        for name, value in family_of(self.model.config).picture_options(settings.pictures.tiling).items():
            setattr(self.processor.image_processor, name, value)

    def rows(self, split: str) -> list[dict[str, Any]]:
        """As plain text: given messages, TRL would also supervise what the template writes after the stop token."""
        settings, rows = self.cell.settings, []
        for record in (record for record in self.dataset.records if record.split == split):
            question = fill(task_named(settings.task).prompt(self.cell, self.dataset), prompt_fields(record))
            message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}
            tokens = self.prompter.example(question, record.description, None)
            picture = open_picture(self.dataset.pictures[record.image])
            rows.append(
                {
                    "prompt": self.processor.apply_chat_template([message], add_generation_prompt=True),
                    "completion": self.prompter.show(tokens)[1][0],
                    "images": [shrunk(picture, settings.pictures.max_pixels)],
                    "length": len(tokens["input_ids"]),
                }
            )
        return rows

    def trainer(self, train: list[Any], validation: list[Any], epochs: int) -> SFTTrainer:
        settings = self.cell.settings
        own = {"seed": self.cell.seed, "num_train_epochs": epochs, "eval_strategy": "epoch" if validation else "no"}
        arguments = sft_settings(settings.training, settings.precision, self.workload.scratch, **own)
        return SFTTrainer(
            self.model,
            arguments,
            train_dataset=datasets.Dataset.from_list(train),
            eval_dataset=datasets.Dataset.from_list(validation) if validation else None,
            processing_class=self.processor,
            peft_config=lora_config(self.model, settings.lora),
        )


def steps(workload: Workload, turns: Turns, count: int) -> dict[str, Any]:
    """Optimiser steps on one batch, of which the first warms up."""
    run = _Run(workload, workload.cells()[0])
    trainer = run.trainer(run.rows("train")[: run.cell.settings.training.batch_size], [], epochs=1 + count)
    return _in_turns(trainer, turns)


def text_steps(workload: Workload, turns: Turns, count: int, way: str) -> dict[str, Any]:
    """On our own tokens. `packed` joins each micro-batch into one row without padding, which keeps the batch ours."""
    from idiomgrid.models.hf.tuning import training_examples

    job, cell = training_job(workload, "finetune"), workload.cells()[0]
    settings, rows = cell.settings, []
    for example in training_examples(job)[0][: settings.training.batch_size]:
        ids, start = example.tokens["input_ids"].tolist(), int(example.tokens["prompt_length"])
        rows.append({"input_ids": ids, "completion_mask": [int(at >= start) for at in range(len(ids))]})
    own = {"seed": cell.seed, "num_train_epochs": 1 + count, "completion_only_loss": True}
    own |= {"padding_free": way == "packed"}
    model = load_backbone(cell.model.checkpoint, settings.precision)
    model.config.use_cache = False  # With a cache, transformers lets packed examples see each other.
    trainer = SFTTrainer(
        model,
        sft_settings(settings.training, settings.precision, workload.scratch, **own),
        train_dataset=datasets.Dataset.from_list(rows),
        peft_config=lora_config(model, settings.lora),
    )
    return _in_turns(trainer, turns)


def _in_turns(trainer: SFTTrainer, turns: Turns) -> dict[str, Any]:
    trainer.add_callback(EachStep(turns.end))
    trainer.train()
    return {
        "losses": [entry["loss"] for entry in trainer.state.log_history if "loss" in entry],
        "peak_memory": peak_memory_bytes(),
    }


def grid(workload: Workload, runs: int) -> dict[str, Any]:
    """One process loops over the cells. Like ours, each validates after every epoch and saves its adapter."""
    seconds = []
    for cell in workload.cells()[:runs]:
        started = time.perf_counter()
        _train_and_predict(_Run(workload, cell))
        seconds.append(time.perf_counter() - started)
    return {"seconds": seconds}


def _train_and_predict(run: _Run) -> None:
    settings = run.cell.settings
    trainer = run.trainer(run.rows("train"), run.rows("validation"), settings.training.epochs)
    trainer.train()
    trainer.save_model()
    model, rows = trainer.model.merge_and_unload().eval(), run.rows(settings.evaluation.split)
    batch_size = settings.generation.batch_size or 16
    for start in range(0, len(rows), batch_size):
        batch = rows[start : start + batch_size]
        inputs = run.processor(
            text=[row["prompt"] for row in batch],
            images=[row["images"] for row in batch],
            padding=True,
            padding_side="left",
            add_special_tokens=False,
            return_tensors="pt",
        ).to(model.device)
        output = model.generate(
            **inputs,
            max_new_tokens=settings.generation.max_new_tokens,
            do_sample=False,
            repetition_penalty=1.0,
            use_cache=True,
        )
        run.processor.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
