"""A language model that is no cell's, for a plug-in's features. Importing this loads no torch."""

from idiomgrid.api.model import Model
from idiomgrid.models.folders import template_text
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Generation, PromptLayout
from idiomgrid.spec.training import Precision


def language_model(checkpoint: Checkpoint, precision: Precision = "fp32", batch_size: int | None = None) -> Model:
    """Loads a frozen language model into this process. Without a chat template, an answer continues its prompt.

    Args:
        precision: `fp32` or `bf16`.
        batch_size: How many prompts it answers together. Default: as `generation.batch_size`.
    """
    from idiomgrid.models.hf.model import LocalModel

    layout = PromptLayout(continues_prompt=True)
    model = LocalModel.pretrained(checkpoint, precision, layout, Generation(batch_size=batch_size))
    model.has_chat_template = "{" in template_text(checkpoint)
    return model
