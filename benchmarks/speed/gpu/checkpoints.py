"""Models of the real sizes with random weights, in memory or as folders. Nothing is downloaded."""

import gc
import json
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from benchmarks.speed.architectures import CONFIGS, tiny
from benchmarks.speed.gpu.corpus import all_text
from benchmarks.speed.gpu.workspace import QWEN, Workspace
from idiomgrid.compute.device import default_device
from idiomgrid.models.hf.attention import caps_scores

_MARKS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>")
_CHAT = (
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\n' }}"
    "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}"
    "{{ '<|vision_start|><|image_pad|><|vision_end|>' if part.type == 'image' else part.text }}"
    "{% endfor %}{% endif %}{{ '<|im_end|>\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
# As Qwen's own checkpoints are cut.
_SHARD_SIZE = "4GB"


def config_of(name: str, workspace: Workspace) -> hf.PreTrainedConfig:
    return tiny(CONFIGS[name]()) if workspace.small else CONFIGS[name]()


def random_model(config: hf.PreTrainedConfig, loader: Any = hf.AutoModelForImageTextToText) -> hf.PreTrainedModel:
    """Frozen, in bf16, on this machine's device, and with the same weights every time."""
    gc.collect()
    torch.cuda.empty_cache()
    torch.manual_seed(0)
    attention = "eager" if caps_scores(config) else None
    with default_device():
        model = loader.from_config(config, dtype=torch.bfloat16, attn_implementation=attention)
    model.requires_grad_(False).eval()
    if config.model_type == "gemma3":
        # Its projector starts as zeros, and the gradient of a norm of zeros is not a number.
        model.model.multi_modal_projector.mm_input_projection_weight.normal_(std=0.02)
    return model


@cache
def _tokenizer(workspace: Workspace) -> hf.TokenizersBackend:
    """With as many tokens as the model has, so that loading it takes as long and every answer is a text."""
    size = config_of(QWEN, workspace).text_config.vocab_size
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=[*_MARKS, "<|video_pad|>"], initial_alphabet=alphabet, show_progress=False
    )
    core.train_from_iterator(all_text(workspace), trainer)
    learned = json.loads(core.to_str())
    vocabulary = learned["model"]["vocab"]
    vocabulary |= {f"Ġword{number}": number for number in range(len(vocabulary), size)}
    core = Tokenizer.from_str(json.dumps(learned))
    core.decoder = decoders.ByteLevel()
    return hf.TokenizersBackend(tokenizer_object=core, eos_token="<|im_end|>", pad_token="<|endoftext|>")


def qwen_vl(workspace: Workspace) -> Path:
    """Qwen2.5-VL 7B."""
    folder = workspace.folder / "qwen-vl"
    if not folder.exists():
        tokenizer, config = _tokenizer(workspace), config_of(QWEN, workspace)
        marks = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
        names = ["vision_start_token_id", "vision_end_token_id", "image_token_id", "video_token_id"]
        config.update(dict(zip(names, tokenizer.convert_tokens_to_ids(marks), strict=True)))
        config.text_config.update({"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id})
        pictures, videos = hf.Qwen2VLImageProcessor(), hf.Qwen2VLVideoProcessor()
        hf.Qwen2_5_VLProcessor(pictures, tokenizer, videos, chat_template=_CHAT).save_pretrained(folder)
        random_model(config).save_pretrained(folder, max_shard_size=_SHARD_SIZE)
    return folder


def qwen_text(workspace: Workspace) -> Path:
    """Qwen2.5 7B, which is that model's decoder."""
    folder = workspace.folder / "qwen-text"
    if not folder.exists():
        tokenizer, decoder = _tokenizer(workspace), config_of(QWEN, workspace).text_config
        names = ["vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "initializer_range"]
        sizes = {name: getattr(decoder, name) for name in [*names, "num_attention_heads", "num_key_value_heads"]}
        config = hf.Qwen2Config(**sizes, eos_token_id=tokenizer.eos_token_id)
        tokenizer.save_pretrained(folder)
        random_model(config, hf.AutoModelForCausalLM).save_pretrained(folder, max_shard_size=_SHARD_SIZE)
    return folder


def signal_encoders(workspace: Workspace) -> dict[str, str]:
    """ViT-B/16 and multilingual BERT, as the setting `signal_encoders` takes them."""
    folders = {"image": workspace.folder / "vit", "text": workspace.folder / "bert"}
    if not folders["text"].exists():
        tokenizer = _tokenizer(workspace)
        shrunk = tiny if workspace.small else lambda config: config
        random_model(shrunk(hf.ViTConfig()), hf.AutoModel).float().save_pretrained(folders["image"])
        hf.ViTImageProcessor().save_pretrained(folders["image"])
        bert = shrunk(hf.BertConfig(vocab_size=len(tokenizer)))
        random_model(bert, hf.AutoModel).float().save_pretrained(folders["text"])
        tokenizer.save_pretrained(folders["text"])
    return {role: str(folder) for role, folder in folders.items()}
