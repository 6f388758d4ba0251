"""The two plain methods."""

from idiomgrid import GenerativeMethod, method


@method("zero_shot")
class ZeroShot(GenerativeMethod):
    """The pretrained model as it is, with no training."""

    trains = False


@method("finetune")
class Finetune(GenerativeMethod):
    """The model with LoRA adapters, trained on the training split."""
