"""How the choice task asks."""

from idiomgrid.spec.base import Settings
from idiomgrid.spec.sections import section


@section("choice")
class ChoiceSettings(Settings):
    separator: str | None = None
    """What stands between the prompt and an option, for a language model without a chat template. Default: a space,
    but nothing after white space, or within a script that uses no spaces, such as Chinese or Thai."""
    encoder_lora: bool = True
    """A cross-encoder trains LoRA adapters and its head. Off, it trains every weight."""
