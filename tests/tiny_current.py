"""Tiny checkpoints of current families, as `tiny.py` makes them of the older ones. TRL ships their real templates."""

from importlib.resources import files

import transformers as hf

from tests.tiny import _LAYERS, _SQUARE, _VISION, WIDTH, _chat, _chatml, _decoder, _save, _tokenizer

_SIGLIP = {"model_type": "siglip_vision_model", "vision_use_head": False, **_VISION}
_CHATML_TOKENS = {"eos_token": "<|im_end|>", "pad_token": "<pad>"}
_EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 16}


def real_template(name):
    return (files("trl") / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8")


def _vision_model(folder, config, processor):
    return _save(folder, hf.AutoModelForImageTextToText.from_config, config, processor)


def qwen3_vl(folder, model_type="qwen3_vl", template="qwen3_vl", **text):
    """It has M-RoPE, and adds a second level of the picture's features to its first layer's states."""
    names = {
        "vision_start_token_id": "<|vision_start|>",
        "vision_end_token_id": "<|vision_end|>",
        "image_token_id": "<|image_pad|>",
        "video_token_id": "<|video_pad|>",
    }
    tokenizer = _tokenizer("<|im_start|>", "<think>", "</think>", *names.values(), **_CHATML_TOKENS)
    pictures = hf.Qwen2VLImageProcessor(patch_size=8, size={"shortest_edge": 32 * 32, "longest_edge": 80 * 80})
    processor = hf.Qwen3VLProcessor(pictures, tokenizer, hf.Qwen3VLVideoProcessor(), real_template(template))
    rope = {"rope_type": "default", "rope_theta": 50.0, "mrope_section": [4, 2, 2], "partial_rotary_factor": 1.0}
    vision = {"depth": 2, "num_heads": 2, "patch_size": 8, "num_position_embeddings": 16, "initializer_range": 0.1}
    widths = dict.fromkeys(("hidden_size", "intermediate_size", "out_hidden_size"), WIDTH)
    config = hf.AutoConfig.for_model(
        model_type,
        text_config=_decoder(tokenizer, head_dim=16, rope_parameters=rope, **text),
        vision_config=vision | widths | {"deepstack_visual_indexes": [0]},
        **{name: tokenizer.convert_tokens_to_ids(token) for name, token in names.items()},
    )
    return _vision_model(folder, config, processor)


def qwen3_5(folder):
    """Its first layer is recurrent."""
    heads = {f"linear_num_{part}_heads": 2 for part in ("key", "value")}
    sizes = {f"linear_{part}_head_dim": 8 for part in ("key", "value")}
    kinds = ["linear_attention", "full_attention"]
    return qwen3_vl(folder, "qwen3_5", "qwen3_5_think", layer_types=kinds, **heads, **sizes)


def gemma4(folder, looks_ahead=None, adds_bos=True):
    """Each layer has embeddings of its own. With `looks_ahead="vision"`, a picture sees itself in sliding layers."""
    tokenizer = _tokenizer(
        *("<|turn>", "<turn|>", "<|channel>", "<channel|>", "<|video|>"),
        first="<bos>" if adds_bos else None,
        **{f"{name}_token": f"<{name}>" for name in ("pad", "eos", "bos")},
        **{"boi_token": "<|image>", "image_token": "<|image|>", "eoi_token": "<image|>"},
        **{"boa_token": "<|audio>", "audio_token": "<|audio|>", "eoa_token": "<audio|>"},
    )
    parts = hf.Gemma4AudioFeatureExtractor(), hf.Gemma4ImageProcessor(max_soft_tokens=70)
    processor = hf.Gemma4Processor(*parts, tokenizer, hf.Gemma4VideoProcessor(), real_template("gemma4_v10"))
    layers = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 96}
    per_layer = {"vocab_size_per_layer_input": len(tokenizer), "hidden_size_per_layer_input": 8}
    heads = {"head_dim": 16, "global_head_dim": 16}
    config = hf.Gemma4Config(
        text_config=_decoder(tokenizer, use_bidirectional_attention=looks_ahead, **layers, **per_layer, **heads),
        vision_config={**_LAYERS, "num_key_value_heads": 2, "head_dim": 16, "position_embedding_size": 128},
        audio_config=None,
        video_token_id=processor.video_token_id,
        **{f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("boi", "image", "eoi", "audio")},
    )
    return _vision_model(folder, config, processor)


def internvl(folder):
    """The sizes in its configuration are lists."""
    marks = {"start_image_token": "<img>", "end_image_token": "</img>", "context_image_token": "<IMG_CONTEXT>"}
    tokenizer = _tokenizer("<|im_start|>", video_token="<video>", **marks, **_CHATML_TOKENS)
    pictures, template = hf.GotOcr2ImageProcessor(size=_SQUARE, max_patches=3), _chatml("<IMG_CONTEXT>\n")
    processor = hf.InternVLProcessor(pictures, tokenizer, hf.InternVLVideoProcessor(), 4, template)
    config = hf.InternVLConfig(
        text_config=_decoder(tokenizer, model_type="qwen2"),
        vision_config={**_LAYERS, "image_size": [32, 32], "patch_size": [8, 8]},
        image_token_id=processor.image_token_id,
        image_seq_length=4,
    )
    return _vision_model(folder, config, processor)


def aya_vision(folder):
    marks = ("<image>", "<|START_OF_IMG|>", "<|END_OF_IMG|>", "<|IMG_PATCH|>", "<|IMG_LINE_BREAK|>")
    tokenizer = _tokenizer("<|im_start|>", *marks, **_CHATML_TOKENS)
    pictures = hf.GotOcr2ImageProcessor(size=_SQUARE, max_patches=3)
    processor = hf.AyaVisionProcessor(pictures, tokenizer, patch_size=16, img_size=32, chat_template=_chatml("<image>"))
    config = hf.AyaVisionConfig(
        text_config=_decoder(tokenizer, model_type="cohere2"),
        vision_config=_SIGLIP,
        image_token_index=tokenizer.convert_tokens_to_ids("<|IMG_PATCH|>"),
    )
    return _vision_model(folder, config, processor)


def onevision(folder):
    """It tiles a picture that is alone, but not one among others."""
    tokenizer = _tokenizer("<|im_start|>", "<image>", "<video>", **_CHATML_TOKENS)
    tiles = {"image_grid_pinpoints": [[32, 64], [64, 32], [64, 64]]}
    processor = hf.LlavaOnevisionProcessor(
        hf.LlavaOnevisionImageProcessor(size=_SQUARE, **tiles),
        tokenizer,
        hf.LlavaOnevisionVideoProcessor(),
        num_image_tokens=16,
        vision_feature_select_strategy="full",
        chat_template=_chatml("<image>"),
    )
    config = hf.LlavaOnevisionConfig(
        text_config=_decoder(tokenizer, model_type="qwen2"),
        vision_config=_SIGLIP,
        image_token_index=processor.image_token_id,
        video_token_index=processor.video_token_id,
        **tiles,
    )
    return _vision_model(folder, config, processor)


def smolvlm2(folder):
    marks = ("<fake_token_around_image>", "<image>", "<global-img>", "<video>")
    tokenizer = _tokenizer(*marks, bos_token="<|im_start|>", eos_token="<end_of_utterance>", pad_token="<|im_end|>")
    pictures = hf.SmolVLMImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
    processor = hf.SmolVLMProcessor(pictures, tokenizer, hf.SmolVLMVideoProcessor(), 4, real_template("smolvlm_v2"))
    config = hf.SmolVLMConfig(
        text_config=_decoder(tokenizer, model_type="llama"),
        vision_config=_VISION,
        scale_factor=2,
        image_token_id=processor.image_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    return _vision_model(folder, config, processor)


def mistral3(folder):
    """Nothing in idiomgrid names it. Tokens of text end each row of a picture, whose own token has the id 0."""
    tokenizer = _tokenizer("<|im_start|>", "[IMG_BREAK]", "[IMG_END]", image_token="[IMG]", **_CHATML_TOKENS)
    pictures = hf.PixtralImageProcessor(size={"longest_edge": 48}, patch_size={"height": 16, "width": 16})
    processor = hf.PixtralProcessor(pictures, tokenizer, 8, spatial_merge_size=2, chat_template=_chatml("[IMG]"))
    config = hf.Mistral3Config(
        text_config=_decoder(tokenizer, model_type="mistral", head_dim=16, sliding_window=None),
        vision_config={**_VISION, "model_type": "pixtral", "image_size": 48, "head_dim": 16},
        image_token_index=tokenizer.convert_tokens_to_ids("[IMG]"),
    )
    return _vision_model(folder, config, processor)


def ovis2(folder):
    """A picture also gives the embeddings of the marks around it."""
    marks = ["<IMG_START>", "<IMG_GRID>", "<IMG_COL>", "<IMG_ROW>", "<IMG_END>"]
    tokenizer = _tokenizer("<|im_start|>", "<image>", "<IMG_ATOM>", *marks, **_CHATML_TOKENS)
    pictures = hf.Ovis2ImageProcessor(size=_SQUARE)
    processor = hf.Ovis2Processor(pictures, tokenizer, chat_template=_chatml("<image>"), image_seq_length=4)
    config = hf.Ovis2Config(
        text_config=_decoder(tokenizer, model_type="qwen2"),
        vision_config={**_VISION, "vocab_size": 32, "hidden_stride": 2},
        image_token_id=tokenizer.convert_tokens_to_ids("<IMG_ATOM>"),
        visual_indicator_token_ids=tokenizer.convert_tokens_to_ids(marks),
        vocab_size=len(tokenizer),
        hidden_size=WIDTH,
    )
    return _vision_model(folder, config, processor)


def mllama(folder):
    """Llama 3.2 Vision attends to its pictures in layers of their own, so their features have no place in a text."""
    tokenizer = _tokenizer("<|image|>", "<|python_tag|>", bos_token="<|begin_of_text|>", **_CHATML_TOKENS)
    template = _chat("<|begin_of_text|>", "{{ message.role }}: ", "<|image|>", "<|im_end|>", "assistant:")
    processor = hf.MllamaProcessor(hf.MllamaImageProcessor(size=_SQUARE, max_image_tiles=1), tokenizer, template)
    vision = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 2, "attention_heads": 2}
    tiles = {"image_size": 32, "patch_size": 8, "max_num_tiles": 1, "supported_aspect_ratios": [[1, 1]]}
    levels = {"num_global_layers": 1, "intermediate_layers_indices": [0], "vision_output_dim": 2 * WIDTH}
    config = hf.MllamaConfig(
        text_config=_decoder(tokenizer, cross_attention_layers=[1]),
        vision_config=vision | tiles | levels,
        image_token_index=processor.image_token_id,
    )

    def open_gates(model):  # They start closed, which would hide the picture.
        for name, weight in model.named_parameters():
            if name.endswith("_gate") and "cross_attn" in name:
                weight.fill_(1)

    return _save(folder, hf.MllamaForConditionalGeneration, config, processor, open_gates)


TEXT_MODELS = {
    # It scales embeddings that it has looked up itself, and no others.
    "falcon_h1": {"embedding_multiplier": 5.0, "mamba_d_ssm": WIDTH, "mamba_n_heads": 4, "mamba_d_state": 8}
    | {"mamba_chunk_size": 8},
    "gemma3n_text": {"hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 300, "head_dim": 16}
    | {"num_kv_shared_layers": 0, "laurel_rank": 4, "layer_types": ["sliding_attention", "full_attention"]},
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2, "head_dim": 16, "sliding_window": 8},
    "llama4_text": {"num_local_experts": 4, "intermediate_size_mlp": WIDTH, "head_dim": 16},
    "mamba": {"state_size": 4},
    "mixtral": {"num_local_experts": 4},
    "nemotron_h": {"layers_block_type": ["mamba", "attention", "moe"], "num_hidden_layers": 3, "head_dim": 16}
    | {"mamba_num_heads": 4, "mamba_head_dim": 8, "ssm_state_size": 8, "n_groups": 1, "chunk_size": 8}
    | {"n_routed_experts": 4, "moe_shared_expert_intermediate_size": 16, **_EXPERTS},
    "qwen3_moe": {"num_experts": 4, **_EXPERTS},
}


def text_model(folder, model_type):
    tokenizer = _tokenizer(bos_token="<|im_start|>", **_CHATML_TOKENS)
    tokenizer.chat_template = _chatml()
    config = hf.AutoConfig.for_model(model_type, **_decoder(tokenizer, **TEXT_MODELS[model_type]))

    def connect(model):  # Gemma 3n starts this at zero, which would hide its layers' own embeddings.
        for name, weight in model.named_parameters():
            if name.endswith("correct_output_scale"):
                weight.fill_(1)

    return _save(folder, hf.AutoModelForCausalLM.from_config, config, tokenizer, connect)
