"""Pretrained language and vision-language models, behind one interface."""

from idiomgrid.models.hf.backbones.pictures import PictureEncoder
from idiomgrid.models.hf.backbones.prompter import Prompter
from idiomgrid.models.hf.examples import Example, with_features, without_pixels

__all__ = ["Example", "PictureEncoder", "Prompter", "with_features", "without_pixels"]
