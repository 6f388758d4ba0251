"""Lettered picture questions as one would ask them with transformers alone. It reads its job from a JSON file."""

import json
import sys
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from idiomgrid.compute.device import DTYPES, default_device
from idiomgrid.compute.kernels import use_fastest_kernels
from idiomgrid.models.hf.backbones.families import SmolVlm


@torch.inference_mode()
def choose(model: str, precision: str, batch_size: int, letters: str, rows: list[dict[str, str]]) -> list[str]:
    use_fastest_kernels()
    processor = AutoProcessor.from_pretrained(model, **SmolVlm().picture_options(tiling=False))
    network = AutoModelForImageTextToText.from_pretrained(model, dtype=DTYPES[precision]).to(default_device())
    tokens = [processor.tokenizer.encode(f" {letter}", add_special_tokens=False)[0] for letter in letters]
    chosen = []
    for start in range(0, len(rows), batch_size):
        batch = rows[start : start + batch_size]
        contents = ([{"type": "image"}, {"type": "text", "text": row["text"]}] for row in batch)
        chats = [[{"role": "user", "content": content}] for content in contents]
        inputs = processor(
            text=[f"{text} Answer:" for text in processor.apply_chat_template(chats, add_generation_prompt=True)],
            images=[[Image.open(row["picture"]).convert("RGB")] for row in batch],
            padding=True,
            padding_side="left",
            return_tensors="pt",
        ).to(network.device, network.dtype)
        logits = network(**inputs, logits_to_keep=1, use_cache=False).logits[:, -1, tokens]
        chosen += [letters[at] for at in logits.argmax(1).tolist()]
    return chosen


if __name__ == "__main__":
    job, result = map(Path, sys.argv[1:])
    result.write_text(json.dumps(choose(**json.loads(job.read_bytes()))))
