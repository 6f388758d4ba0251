"""The questions that `inspection.py` can ask. As a program it answers one, on a last line of JSON."""

import json
import logging
import sys
from typing import Any

from PIL import Image
from transformers import AutoConfig, PreTrainedConfig
from transformers.utils.logging import set_verbosity_error

from idiomgrid.errors import InputError
from idiomgrid.models.hf.backbones.families import family_of
from idiomgrid.models.hf.backbones.parts import skeleton
from idiomgrid.models.hf.backbones.prompter import Prompter
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Pictures

logger = logging.getLogger(__name__)


def _config(folder: str, trust_remote_code: bool) -> PreTrainedConfig:
    try:
        return AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
    except ValueError as error:
        raise InputError(f"{folder}: {' '.join(str(error).split())}") from None


def is_backbone(folder: str) -> bool:
    return bool(family_of(_config(folder, trust_remote_code=False)))


def shapes(folder: str, trust_remote_code: bool) -> dict[str, list[int]]:
    """Of each weight, by its name."""
    config = _config(folder, trust_remote_code)
    return {name: list(weight.shape) for name, weight in skeleton(family_of(config).loader, config).named_parameters()}


def picture_tokens(folder: str, trust_remote_code: bool, pictures: dict[str, Any], sizes: list[list[int]]) -> int:
    """The most tokens that the model's processor makes of a picture of one of these sizes."""
    prompter = Prompter(Checkpoint(id=folder, trust_remote_code=trust_remote_code), Pictures(**pictures))
    shown = [prompter.example("?", None, Image.new("RGB", (width, height))) for width, height in sizes]
    return max(len(example["input_ids"]) for example in shown) - len(prompter.example("?", None)["input_ids"])


def reply_to(request: str) -> dict[str, Any]:
    question, folder, arguments = json.loads(request)
    answer: Any = {"is_backbone": is_backbone, "shapes": shapes, "picture_tokens": picture_tokens}[question]
    try:
        return {"answer": answer(folder, **arguments)}
    except InputError as error:
        return {"refusal": str(error)}
    except Exception:
        # Such as a file that is not on this machine yet. Planning goes on without the answer.
        logger.debug("%s cannot be told of %s", question, folder, exc_info=True)
        return {}


if __name__ == "__main__":
    set_verbosity_error()
    print(json.dumps(reply_to(sys.argv[1])))
