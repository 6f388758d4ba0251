"""Settings of the generative variants."""

from typing import Annotated, Any, Literal

from pydantic import Field

from idiomgrid.spec.base import UNHASHED, Checkpoint, Settings
from idiomgrid.spec.endpoint import REASONING_TOKENS
from idiomgrid.spec.sections import WithSections
from idiomgrid.spec.training import Lora, Precision


class Pictures(Settings):
    """How much of a picture a vision-language model gets to see."""

    tiling: bool = False
    """Also show enlarged parts of the picture, in SmolVLM, SmolVLM2 and Gemma 3. Other families tile as their
    processors do."""
    max_pixels: int | None = Field(default=None, gt=0)
    """Larger pictures are first shrunk to this area. Default: 401,408, which is 512 tokens, for a model such as
    Qwen2.5-VL, in which the area decides the number of tokens; otherwise none."""


class SignalEncoders(Settings):
    """The frozen encoders whose token states a method with `signals` reads."""

    image: Checkpoint = Checkpoint(id="google/vit-base-patch16-224")
    """A ViT."""
    text: Checkpoint = Checkpoint(id="google-bert/bert-base-multilingual-cased")
    """A BERT-like encoder."""


class Generation(Settings):
    max_new_tokens: int = Field(default=128, gt=0)
    """For the answer. Reasoning does not count."""
    reasoning_tokens: int | None = Field(default=None, gt=0)
    """For a model that reasons before it answers. Default: 8,192."""
    batch_size: Annotated[int | None, UNHASHED] = Field(default=None, gt=0)
    """Prompts that are answered together. In bf16 rounding depends on it, so there it is shown beside a row that sets
    it. Default: 16 on a CPU, and on a GPU as many as fit, up to 512."""

    @property
    def reasoning_allowance(self) -> int:
        return self.reasoning_tokens or REASONING_TOKENS


class PromptLayout(Settings):
    """How a prompt and its answer become one text."""

    chat: bool = True
    """Use the model's chat template, if it has one."""
    continues_prompt: bool = False
    """Without a template, prompt and answer are joined as they are, and the answer has no line of its own."""
    reasoning: bool | None = None
    """True where the chat template opens a block of reasoning."""
    correction: int | None = None
    """Set for the models that an earlier release fed wrongly, so that their work is done again."""


class Architecture(WithSections):
    """All that is needed to build a cell's model. The parts that its variant does not use are None."""

    backbone: Checkpoint
    pictures: Pictures
    precision: Precision
    quantization: Literal["nf4"] | None = None
    variant: str
    """The method's name."""
    lora: Lora | None = None
    lora_on_experts: bool | None = None
    """True where LoRA reaches the experts of a mixture of experts, besides the linear layers."""
    signal_encoders: SignalEncoders | None = None
    layout: PromptLayout | None = None
    """None stands for the default."""
    options: dict[str, Any] | None = None
    """The method's own settings."""
    method_source: str | None = None
    """A digest of the method's code, if it is a user's."""
    exported: bool | None = None
    """True where the backbone is an exported cell, whose soft tokens are read from its folder."""
