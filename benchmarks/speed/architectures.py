"""The paper's six vision-language models at full size, written from their published numbers, without weights."""

import transformers as hf


def _layers(width: int, inner: int, layers: int, heads: int, **more: object) -> dict[str, object]:
    sizes = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers}
    return {**sizes, "num_attention_heads": heads, **more}


def _siglip(side: int) -> dict[str, object]:
    return _layers(1152, 4304, 27, 16, image_size=side, patch_size=14, vision_use_head=False)


CONFIGS = {
    "Salesforce/blip2-opt-6.7b": lambda: hf.Blip2Config(
        vision_config=_layers(1408, 6144, 39, 16, image_size=224, patch_size=14),
        qformer_config=_layers(768, 3072, 12, 12, encoder_hidden_size=1408),
        text_config=_layers(4096, 16384, 32, 32, model_type="opt", ffn_dim=16384, vocab_size=50304),
        num_query_tokens=32,
        image_token_index=50265,
    ),
    "google/paligemma2-10b-pt-224": lambda: hf.PaliGemmaConfig(
        vision_config={"model_type": "siglip_vision_model", **_siglip(224)},
        text_config=_layers(
            3584, 14336, 42, 16, model_type="gemma2", num_key_value_heads=8, head_dim=256, vocab_size=257216
        ),
        projection_dim=3584,
        image_token_index=257152,
    ),
    "llava-hf/llava-1.5-7b-hf": lambda: hf.LlavaConfig(
        vision_config=_layers(1024, 4096, 24, 16, model_type="clip_vision_model", image_size=336, patch_size=14),
        text_config=_layers(4096, 11008, 32, 32, model_type="llama", vocab_size=32064),
    ),
    "HuggingFaceTB/SmolVLM-Instruct": lambda: hf.Idefics3Config(
        vision_config=_siglip(384),
        text_config=_layers(2048, 8192, 24, 32, model_type="llama", vocab_size=49155),
        scale_factor=3,
        image_token_id=49153,
        pad_token_id=2,
    ),
    "google/gemma-3-12b-pt": lambda: hf.Gemma3Config(
        vision_config=_siglip(896),
        text_config=_layers(
            3840, 15360, 48, 16, num_key_value_heads=8, head_dim=256, sliding_window=1024, vocab_size=262208
        ),
    ),
    "Qwen/Qwen2.5-VL-7B-Instruct": lambda: hf.Qwen2_5_VLConfig(
        vision_config={"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "out_hidden_size": 3584},
        text_config=_layers(
            3584,
            18944,
            28,
            28,
            num_key_value_heads=4,
            vocab_size=152064,
            rope_parameters={"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]},
        ),
    ),
}

_TINY = {
    **dict.fromkeys(["hidden_size", "out_hidden_size", "encoder_hidden_size"], 32),
    **dict.fromkeys(["projection_dim", "word_embed_proj_dim", "intermediate_size", "ffn_dim"], 32),
    **dict.fromkeys(["num_hidden_layers", "depth", "num_attention_heads", "num_key_value_heads", "num_heads"], 2),
    "head_dim": 16,
    "vocab_size": 512,
    "mrope_section": [2, 3, 3],
    "fullatt_block_indexes": [1],
    "initializer_range": 0.1,
}


def tiny(config: hf.PreTrainedConfig) -> hf.PreTrainedConfig:
    """The same architecture and picture size, with two narrow layers."""

    def shrunk(name: str, value: object) -> object:
        if isinstance(value, dict):
            return {key: shrunk(str(key), entry) for key, entry in value.items()}
        if name == "layer_types" and isinstance(value, list):
            return value[:2]
        if name.endswith(("token_id", "token_index")) and isinstance(value, int) and value >= 300:
            return 300 + value % 211
        return _TINY.get(name, value)

    return type(config).from_dict(shrunk("", config.to_dict()))
