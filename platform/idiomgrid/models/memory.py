"""An estimate of the GPU memory that a model takes, from its configuration, without torch or the network."""

from dataclasses import dataclass
from typing import Any

from idiomgrid.models.folders import read_config
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Pictures
from idiomgrid.spec.training import Precision, Training

GIB = 2**30
RESERVE_GIB = 2
"""For CUDA's context and the allocator's slack."""
PIXELS_A_TOKEN = 28 * 28
_TEXT_TOKENS, _ANSWER_TOKENS = 256, 128
_SOFT_TOKEN_PARAMETERS = 35e6
_NF4_BYTES = 0.52


@dataclass(frozen=True)
class Decoder:
    """The sizes of a model's text part. Training and predicting hold no vision tower."""

    width: int
    inner: int
    layers: int
    vocabulary: int
    key_share: float = 1.0
    """The width of the keys, over that of the queries."""
    tied: bool = False
    gated: bool = True
    experts: int = 1
    picture_tokens: int | None = 0
    """None where a picture's area decides."""
    query_width: int | None = None

    @property
    def linear_parameters(self) -> float:
        attention = 2 * self.width * (self.query_width or self.width) * (1 + self.key_share)
        return self.layers * (attention + self.experts * (2 + self.gated) * self.width * self.inner)

    @property
    def parameters(self) -> float:
        return self.linear_parameters + (2 - self.tied) * self.vocabulary * self.width


# Some of these are gated, and the files of others leave sizes to their classes' defaults.
PAPERS_MODELS = {
    "Salesforce/blip2-opt-6.7b": Decoder(4096, 16384, 32, 50304, tied=True, gated=False, picture_tokens=32),
    "google/paligemma2-10b-pt-224": Decoder(3584, 14336, 42, 257216, 0.5, True, picture_tokens=256, query_width=4096),
    "llava-hf/llava-1.5-7b-hf": Decoder(4096, 11008, 32, 32064, picture_tokens=576),
    "HuggingFaceTB/SmolVLM-Instruct": Decoder(2048, 8192, 24, 49155, picture_tokens=81),
    "google/gemma-3-12b-pt": Decoder(3840, 15360, 48, 262208, 0.5, True, picture_tokens=256, query_width=4096),
    "Qwen/Qwen2.5-VL-7B-Instruct": Decoder(3584, 18944, 28, 152064, 1 / 7, picture_tokens=None),
    "deepseek-ai/DeepSeek-R1-Distill-Qwen-14B": Decoder(5120, 13824, 48, 152064, 0.2),
    # These three are taken to be as large as Mistral 7B and Llama 3.2 1B.
    "scb10x/typhoon-7b": Decoder(4096, 14336, 32, 32000, 0.25),
    "hishab/titulm-llama-3.2-1b-v2.0": Decoder(2048, 8192, 16, 128256, 0.25, tied=True),
    "LingoIITGN/Ganga-2-1B": Decoder(2048, 8192, 16, 128256, 0.25, tied=True),
}
_DEFAULT_VOCABULARIES = {"gemma3_text": 262208}


def decoder_of(checkpoint: Checkpoint) -> Decoder | None:
    """None for a model that is not on this machine, or whose configuration does not give its sizes."""
    return PAPERS_MODELS.get(checkpoint.id) or from_config(read_config(checkpoint) or {})


def from_config(whole: dict[str, Any]) -> Decoder | None:
    config = whole.get("text_config") or whole

    def size(*names: str) -> Any:
        return next((config[name] for name in names if config.get(name)), None)

    width, layers = size("hidden_size", "n_embd", "d_model"), size("num_hidden_layers", "n_layer", "num_layers")
    if not (width and layers):
        return None
    heads = size("num_attention_heads", "n_head", "num_heads") or 1
    vision = whole.get("vision_config")
    patches = (vision.get("image_size", 336) // vision.get("patch_size", 14)) ** 2 if vision else 0
    merged = (
        whole.get("num_query_tokens")
        or whole.get("mm_tokens_per_image")
        or patches // whole.get("scale_factor", 1) ** 2
    )
    return Decoder(
        width,
        size("moe_intermediate_size", "ffn_dim", "intermediate_size", "d_ff", "n_inner") or 4 * width,
        layers + (size("num_decoder_layers") or 0),
        size("vocab_size") or _DEFAULT_VOCABULARIES.get(config.get("model_type", ""), 32000),
        (size("num_key_value_heads") or heads) / heads,
        tied=whole.get("tie_word_embeddings", config.get("tie_word_embeddings", True)),
        gated=bool(size("rms_norm_eps", "is_gated_act")),
        experts=size("num_local_experts", "num_experts", "n_routed_experts") or 1,
        picture_tokens=None if vision and "spatial_merge_size" in vision else merged,
        query_width=heads * (size("head_dim", "d_kv") or width // heads),
    )


def weights_gib(decoder: Decoder, precision: Precision, quantization: str | None = None) -> float:
    size, linear = 2 if precision == "bf16" else 4, decoder.linear_parameters
    return ((_NF4_BYTES if quantization else size) * linear + size * (decoder.parameters - linear)) / GIB


def training_gib(
    decoder: Decoder,
    precision: Precision,
    quantization: str | None,
    training: Training,
    *,
    pictures: Pictures | None,
    rank: int = 16,
    workers: int = 1,
) -> float:
    """For each worker. Without `pictures` the examples are text alone, and twice as long."""
    size, shown = 2 if precision == "bf16" else 4, _TEXT_TOKENS
    if pictures and decoder.picture_tokens is None:
        shown = (pictures.max_pixels or 12_000_000) // PIXELS_A_TOKEN
    elif pictures and decoder.picture_tokens:
        shown = decoder.picture_tokens * (9 if pictures.tiling else 1)
    weights = weights_gib(decoder, precision, quantization) / (workers if training.zero_stage == 3 else 1)
    trained = rank * decoder.layers * (11 * decoder.width + 3 * decoder.inner) + _SOFT_TOKEN_PARAMETERS
    # Each worker has the weights and their summed gradients; the master copy and Adam's moments are shared out.
    optimiser = trained * (size + 4 + 16 / workers)
    layer = 10 * decoder.width + 4 * decoder.inner
    kept = decoder.layers * decoder.width + layer if training.activation_checkpointing else decoder.layers * layer
    example = size * (_TEXT_TOKENS + shown) * kept + 12 * _ANSWER_TOKENS * decoder.vocabulary
    return weights + (optimiser + training.micro_batch_size * example) / GIB + RESERVE_GIB
