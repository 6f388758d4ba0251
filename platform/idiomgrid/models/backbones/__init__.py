"""Pretrained language and vision-language models, behind one interface."""

from idiomgrid.models.backbones.pictures import PictureEncoder
from idiomgrid.models.backbones.prompter import Prompter
from idiomgrid.models.examples import Example, with_features, without_pixels

__all__ = ["Example", "PictureEncoder", "Prompter", "with_features", "without_pixels"]
