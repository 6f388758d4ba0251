"""Fine-tunes an encoder to pick the right one of a task's options. Importing this loads no torch."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from idiomgrid.api.tasks.base import task_named
from idiomgrid.api.tasks.inputs import partition_of
from idiomgrid.api.tasks.prompts import Prompts, seeded_order
from idiomgrid.api.tasks.settings import Prompting
from idiomgrid.models.encoders.cross_settings import CrossEncoderSettings
from idiomgrid.spec.training import Precision, Training
from idiomgrid.store.steps import Job

TRAINING = {"epochs": 4, "batch_size": 8, "micro_batch_size": 8, "schedule": "linear", "warmup": 0.1}
"""Where the benchmark does not say. A language model's defaults give a new head too few steps."""
LORA_RATE, FULL_RATE = 2e-4, 2e-5
"""At 5e-4, XLM-R base begins to learn Fig-QA and then falls back for good to one score for every option."""


class EncoderTraining(Prompting):
    encoder: CrossEncoderSettings
    training: Training
    precision: Precision
    seed: int


def training_settings(given: Training, encoder: CrossEncoderSettings) -> Training:
    """The benchmark's `training`, with an encoder's defaults for what it leaves open."""
    defaults = TRAINING | {"learning_rate": LORA_RATE if encoder.lora else FULL_RATE}
    return Training(**defaults | given.model_dump(exclude_unset=True))


def finetune(job: Job[EncoderTraining]) -> None:
    """The work of the training."""
    import torch

    from idiomgrid.models.encoders.cross import CrossEncoder, RankedExample, SoftmaxObjective
    from idiomgrid.training.fit import fit

    settings = job.settings
    task: Any = task_named(settings.task)
    prompts = Prompts(settings, ())
    partition = partition_of(job.data.records, "test", settings.fold)

    def examples(records: Sequence[Any]) -> list[RankedExample]:
        """Twins are one example: a liking for an option then cancels within the step, and the context must decide."""
        twins = defaultdict(list)
        for record in records:
            pairs = [(prompts.text(record), option) for option in task.ranked_options(record)]
            twins[record.sample_key].append(pairs)
        return [RankedExample(items, len("".join(items[0][0]))) for items in twins.values()]

    taught = examples(seeded_order(partition.train, settings.seed)[: settings.training.examples])
    validation = examples(partition.validation)

    torch.manual_seed(settings.seed)
    model = CrossEncoder(settings.encoder, activation_checkpointing=settings.training.activation_checkpointing)
    if task.continues_prompt:
        model.tokenizer.truncation_side = "left"  # The options follow from a story's end.
    # Dropout's noise does not cancel between twins, and drowns what little the context adds at first.
    model.remove_dropout()
    fit(job, model, SoftmaxObjective(), taught, validation, settings.training, settings.precision, settings.seed)
