"""One item as a model reads it: unpadded CPU tensors that a safetensors file can hold as they are.

| key | holds |
| --- | --- |
| `input_ids` | The prompt and then, for training, the answer with its stop token |
| `prompt_length` | How many of those tokens are the prompt |
| `soft_tokens_at` | Where in the prompt the soft tokens go, in the variants that have them |
| `aligned.NAME` | A field of the processor's that has a value for each token of the prompt |
| `image_grid_thw` | The pictures' sizes in patches, for a model with M-RoPE |
| `pixel_values`, and any other key | The processor's fields for pictures, until `picture_features` takes their place |
| `picture_features` | What the decoder reads at each of the pictures' tokens |
| `text_states`, `picture_states` | The signal encoders' token states |
"""

from torch import Tensor

Example = dict[str, Tensor]

TOKEN_KEYS = ("input_ids", "prompt_length", "soft_tokens_at")
GRID = "image_grid_thw"
ALIGNED = "aligned."
SOFT_TOKENS = 4
"""The room that every prompt leaves for soft tokens, so that all variants are asked the same items."""

_NOT_PIXELS = (*TOKEN_KEYS, GRID, "picture_features", "text_states", "picture_states")


def filler_token(picture_token: int) -> int:
    """The id that stands where a soft token or padding is. Any will do that a model does not take for a picture."""
    return int(picture_token == 0)


def answer_tokens(example: Example) -> int:
    return len(example["input_ids"]) - int(example["prompt_length"])


def pixels_of(example: Example) -> Example:
    """The fields that only the vision tower reads."""
    return {key: tensor for key, tensor in example.items() if key not in _NOT_PIXELS and not key.startswith(ALIGNED)}


def grid_of(example: Example) -> Example:
    return {GRID: example[GRID]} if GRID in example else {}


def without_pixels(example: Example) -> Example:
    return {key: example[key] for key in example.keys() - pixels_of(example).keys()}


def with_features(example: Example, features: dict[str, Tensor]) -> Example:
    return without_pixels(example) | features
