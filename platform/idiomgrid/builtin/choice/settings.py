"""How the choice task asks."""

from typing import Annotated, Literal

from pydantic import Field

from idiomgrid import Settings, section


@section("choice")
class ChoiceSettings(Settings):
    format: Literal["continuation", "letters", "generate"] | None = None
    """How a language model picks: by the likelihood of each option's text, by that of its letter, or in a reply. A
    model that gives no likelihoods always replies. Default: `continuation`, or `letters` for pictures as options."""
    other_prompts: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    """Further wordings of `prompt`. An item's score is its mean over all of them, and a note gives each one's."""
    separator: str | None = None
    """What stands between the prompt and an option, for a language model without a chat template. Default: a space,
    but nothing after white space, or within a script that uses no spaces, such as Chinese or Thai."""
    encoder_lora: bool = True
    """A cross-encoder trains LoRA adapters and its head. Off, it trains every weight."""
