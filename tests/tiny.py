"""Tiny checkpoints with random weights, from the real classes and processors.

Each function writes one into a folder, without the network, and returns its path. The weights are the same every time.
"""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

WIDTH = 32
_LAYERS = {"hidden_size": WIDTH, "intermediate_size": 2 * WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2}
_VISION = {**_LAYERS, "image_size": 32, "patch_size": 8}
_SQUARE = {"height": 32, "width": 32}


def _tokenizer(*extra, first=None, **named):
    """Byte-level, so that any script works. `first` is put before every text, as Llama's BOS is."""
    merges = [("Ġ", "t"), ("h", "e"), ("Ġt", "he"), ("Ġ", "a"), ("i", "n"), ("Ċ", "Ċ")]
    pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *(left + right for left, right in merges)]
    specials = list(dict.fromkeys([*named.values(), *extra]))
    core = Tokenizer(models.BPE({piece: i for i, piece in enumerate([*specials, *pieces])}, merges))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(specials)
    if first:
        core.post_processor = processors.TemplateProcessing(
            single=f"{first} $A", pair=f"{first} $A $B:1", special_tokens=[(first, specials.index(first))]
        )
    usual = {name: named.pop(name) for name in list(named) if name[:3] in ("bos", "eos", "pad", "unk")}
    own = {"extra_special_tokens": named} if named else {}
    return hf.TokenizersBackend(tokenizer_object=core, **usual, **own)


def _decoder(tokenizer, **changes):
    return {
        **_LAYERS,
        "vocab_size": len(tokenizer),
        "num_key_value_heads": 1,
        "max_position_embeddings": 4096,
        "initializer_range": 0.1,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
        **changes,
    }


def _chat(opening, turn_start, picture, turn_end, reply):
    """A template over messages whose content is a string or a list of parts."""
    return (
        opening + "{% for message in messages %}" + turn_start + "{% if message.content is string %}"
        "{{ message.content }}{% else %}{% for part in message.content %}{% if part.type == 'image' %}"
        "{{ '" + picture + "' }}{% else %}{{ part.text }}{% endif %}{% endfor %}{% endif %}" + turn_end + "{% endfor %}"
        "{% if add_generation_prompt %}{{ '" + reply + "' }}{% endif %}"
    )


def _chatml(picture=""):
    turn = "{{ '<|im_start|>' + message.role + '\n' }}"
    return _chat("", turn, picture, "{{ '<|im_end|>\n' }}", "<|im_start|>assistant\n")


def _save(folder, model_class, config, processor, adjust=None):
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model = model_class(config)
        if adjust:
            adjust(model)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def causal_lm(folder, chat_template=True, positions=4096):
    """A Llama with tied embeddings and, like many, no padding token."""
    if chat_template:
        tokenizer = _tokenizer(bos_token="<|im_start|>", eos_token="<|im_end|>")
        tokenizer.chat_template = _chatml()
    else:
        tokenizer = _tokenizer(first="<s>", bos_token="<s>", eos_token="</s>")
    config = hf.LlamaConfig(**_decoder(tokenizer, max_position_embeddings=positions), tie_word_embeddings=True)
    return _save(folder, hf.LlamaForCausalLM, config, tokenizer)


def smolvlm(folder):
    tiles = [f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2)]
    tokenizer = _tokenizer(
        *("<fake_token_around_image>", "<image>", "<global-img>", *tiles),
        bos_token="<|im_start|>",
        eos_token="<end_of_utterance>",
        pad_token="<|im_end|>",
    )
    turn = "{{ message.role | capitalize }}: "
    processor = hf.Idefics3Processor(
        hf.Idefics3ImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32}),
        tokenizer,
        image_seq_len=4,
        chat_template=_chat("<|im_start|>", turn, "<image>", "{{ '<end_of_utterance>\n' }}", "Assistant:"),
    )
    config = hf.Idefics3Config(
        text_config={"model_type": "llama", **_decoder(tokenizer)},
        vision_config=_VISION,
        scale_factor=2,
        image_token_id=processor.image_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    return _save(folder, hf.Idefics3ForConditionalGeneration, config, processor)


def llava(folder):
    """Its template, like LLaVA 1.5's, writes neither BOS nor EOS."""
    tokenizer = _tokenizer(first="<s>", bos_token="<s>", eos_token="</s>", pad_token="<pad>", image_token="<image>")
    processor = hf.LlavaProcessor(
        hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=_SQUARE),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_chat("", "{{ message.role | upper }}: ", "<image>\n", "{{ ' ' }}", "ASSISTANT:"),
    )
    config = hf.LlavaConfig(
        text_config={"model_type": "llama", **_decoder(tokenizer)},
        vision_config={"model_type": "clip_vision_model", **_VISION},
        image_token_index=tokenizer.image_token_id,
    )
    return _save(folder, hf.LlavaForConditionalGeneration, config, processor)


def blip2(folder):
    """As in OPT, one token is both BOS and EOS."""
    tokenizer = _tokenizer("<image>", first="</s>", bos_token="</s>", eos_token="</s>", pad_token="<pad>")
    processor = hf.Blip2Processor(hf.BlipImageProcessor(size=_SQUARE), tokenizer, num_query_tokens=4)
    text = _decoder(
        tokenizer, model_type="opt", ffn_dim=2 * WIDTH, word_embed_proj_dim=WIDTH, init_std=0.1, dropout=0.0
    )
    config = hf.Blip2Config(
        text_config=text,
        vision_config={**_VISION, "initializer_range": 0.1},
        qformer_config={**_LAYERS, "encoder_hidden_size": WIDTH, "vocab_size": 8, "initializer_range": 0.1},
        num_query_tokens=4,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    return _save(folder, hf.Blip2ForConditionalGeneration, config, processor)


def paligemma(folder):
    tokenizer = _tokenizer(pad_token="<pad>", eos_token="<eos>", bos_token="<bos>", image_token="<image>")
    pictures = hf.SiglipImageProcessor(size=_SQUARE)
    pictures.image_seq_length = 16
    processor = hf.PaliGemmaProcessor(pictures, tokenizer)
    config = hf.PaliGemmaConfig(
        text_config=_decoder(tokenizer, model_type="gemma2", head_dim=16, query_pre_attn_scalar=16),
        vision_config={"model_type": "siglip_vision_model", **_VISION, "vision_use_head": False},
        image_token_index=tokenizer.image_token_id,
        projection_dim=WIDTH,
        hidden_size=WIDTH,
    )
    return _save(folder, hf.PaliGemmaForConditionalGeneration, config, processor)


def gemma3(folder, chat_template=False):
    """Its sliding window is shorter than a prompt."""
    tokenizer = _tokenizer(
        *("<start_of_turn>", "<end_of_turn>"),
        first="<bos>",
        pad_token="<pad>",
        eos_token="<eos>",
        bos_token="<bos>",
        boi_token="<start_of_image>",
        eoi_token="<end_of_image>",
        image_token="<image_soft_token>",
    )
    turn = "{{ '<start_of_turn>' + message.role | replace('assistant', 'model') + '\n' }}"
    chat = _chat("<bos>", turn, "<start_of_image>", "{{ '<end_of_turn>\n' }}", "<start_of_turn>model\n")
    processor = hf.Gemma3Processor(
        hf.Gemma3ImageProcessor(size=_SQUARE), tokenizer, chat if chat_template else None, image_seq_length=4
    )
    layers = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 16}
    config = hf.Gemma3Config(
        text_config=_decoder(tokenizer, head_dim=16, query_pre_attn_scalar=16, **layers),
        vision_config={**_VISION, "vision_use_head": False},
        mm_tokens_per_image=4,
        boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id,
        image_token_index=tokenizer.image_token_id,
    )

    def connect(model):  # The projection starts at zero, which would hide the picture.
        model.model.multi_modal_projector.mm_input_projection_weight.normal_(std=0.1)

    return _save(folder, hf.Gemma3ForConditionalGeneration, config, processor, connect)


def qwen(folder):
    marks = ("<|im_start|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>")
    tokenizer = _tokenizer(*marks, eos_token="<|im_end|>", pad_token="<|endoftext|>")
    processor = hf.Qwen2_5_VLProcessor(
        hf.Qwen2VLImageProcessor(patch_size=8, size={"shortest_edge": 32 * 32, "longest_edge": 96 * 96}),
        tokenizer,
        hf.Qwen2VLVideoProcessor(),
        chat_template=_chatml("<|vision_start|><|image_pad|><|vision_end|>"),
    )
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    vision = {"depth": 2, "hidden_size": WIDTH, "intermediate_size": WIDTH, "num_heads": 2, "patch_size": 8}
    start, end, image, video = tokenizer.convert_tokens_to_ids(list(marks[1:]))
    config = hf.Qwen2_5_VLConfig(
        text_config=_decoder(tokenizer, rope_parameters=rope),
        vision_config={
            **vision,
            "out_hidden_size": WIDTH,
            "window_size": 32,
            "fullatt_block_indexes": [1],
            "initializer_range": 0.1,
        },
        vision_start_token_id=start,
        vision_end_token_id=end,
        image_token_id=image,
        video_token_id=video,
    )
    return _save(folder, hf.Qwen2_5_VLForConditionalGeneration, config, processor)


def vit(folder):
    return _save(folder, hf.ViTModel, hf.ViTConfig(**_VISION), hf.ViTImageProcessor(size=_SQUARE))


def _encoder(folder, model_class, **changes):
    core = _tokenizer("[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]").backend_tokenizer
    core.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    named = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "cls", "sep", "unk", "mask")}
    tokenizer = hf.TokenizersBackend(tokenizer_object=core, model_max_length=512, **named)
    config = hf.BertConfig(**_LAYERS, vocab_size=len(tokenizer), initializer_range=0.2, **changes)
    return _save(folder, model_class, config, tokenizer)


def bert(folder):
    return _encoder(folder, hf.BertModel)


def nli(folder):
    labels = dict(enumerate(["contradiction", "neutral", "entailment"]))
    label_ids = {label: i for i, label in labels.items()}
    return _encoder(folder, hf.BertForSequenceClassification, id2label=labels, label2id=label_ids)


def t5(folder):
    tokenizer = _tokenizer(pad_token="<pad>", eos_token="</s>")
    ending = [("</s>", tokenizer.eos_token_id)]
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=ending)
    sizes = {"d_model": WIDTH, "d_kv": 16, "d_ff": 2 * WIDTH, "num_layers": 2, "num_heads": 2, "dropout_rate": 0.0}
    config = hf.T5Config(**sizes, vocab_size=len(tokenizer), pad_token_id=0, eos_token_id=1, decoder_start_token_id=0)
    return _save(folder, hf.T5ForConditionalGeneration, config, tokenizer)


def llava_next(folder):
    """Of none of the six families: it cuts a picture into a number of tiles that depends on its shape."""
    tokenizer = _tokenizer(first="<s>", bos_token="<s>", eos_token="</s>", pad_token="<pad>", image_token="<image>")
    tiles = {"image_grid_pinpoints": [[32, 64], [64, 32]]}
    processor = hf.LlavaNextProcessor(
        hf.LlavaNextImageProcessor(size={"shortest_edge": 32}, crop_size=_SQUARE, **tiles),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_chat("", "{{ message.role | upper }}: ", "<image>\n", "{{ ' ' }}", "ASSISTANT:"),
    )
    config = hf.LlavaNextConfig(
        text_config={"model_type": "llama", **_decoder(tokenizer)},
        vision_config={"model_type": "clip_vision_model", **_VISION},
        image_token_index=tokenizer.image_token_id,
        **tiles,
    )
    return _save(folder, hf.LlavaNextForConditionalGeneration, config, processor)


def reasoning_lm(folder, idioms=("over the moon", "on cloud nine")):
    """Its template always opens a block of reasoning. It has learnt to think briefly, and then to say "very happy"."""
    causal_lm(folder)
    tokenizer, model = hf.AutoTokenizer.from_pretrained(folder), hf.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer.chat_template += "{% if add_generation_prompt %}{{ '<think>\n' }}{% endif %}"
    turns = ([{"role": "user", "content": idiom}] for idiom in idioms)
    prompts = [tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False) for turn in turns]
    reply = "Is it space? No.\n</think>\n\nvery happy<|im_end|>"
    texts = [torch.tensor([tokenizer.encode(prompt + reply)]) for prompt in prompts]
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    with torch.enable_grad():
        for _ in range(120):
            optimiser.zero_grad()
            sum(model(ids, labels=ids).loss for ids in texts).backward()
            optimiser.step()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
