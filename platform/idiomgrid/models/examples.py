"""One item as a model reads it: unpadded CPU tensors that a safetensors file can hold as they are.

| key | holds |
| --- | --- |
| `input_ids` | The prompt and then, for training, the answer with its stop token |
| `prompt_length` | How many of those tokens are the prompt |
| `soft_tokens_at` | Where in the prompt the soft tokens go, in the variants that have them |
| `pixel_values`, `pixel_attention_mask` | The picture, until `picture_features` takes their place |
| `image_grid_thw` | The picture's size in patches, for Qwen2.5-VL |
| `text_states`, `picture_states` | The signal encoders' token states |
| `pixels.NAME`, `aligned.NAME` | In a plain family: the processor's fields for the picture, and for each token |
"""

from torch import Tensor

Example = dict[str, Tensor]

PIXEL_KEYS = ("pixel_values", "pixel_attention_mask")
PICTURE_KEYS = (*PIXEL_KEYS, "image_grid_thw")
PIXELS, ALIGNED = "pixels.", "aligned."
SOFT_TOKENS = 4


def answer_tokens(example: Example) -> int:
    return len(example["input_ids"]) - int(example["prompt_length"])


def pixels_of(example: Example) -> Example:
    return {key: tensor for key, tensor in example.items() if key in PIXEL_KEYS or key.startswith(PIXELS)}


def without_pixels(example: Example) -> Example:
    return {key: example[key] for key in example.keys() - pixels_of(example).keys()}


def with_features(example: Example, features: dict[str, Tensor]) -> Example:
    return without_pixels(example) | features
