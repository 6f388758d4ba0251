"""Tries the paper's six families in bf16, with random weights and tokens, and needs neither Ray nor the network.

On a GPU the models have their real sizes; without one they are tiny. The last line is JSON.
"""

import argparse
import gc
import json
import math
import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import datasets
import torch
from peft import get_peft_model
from safetensors.torch import save_file
from tokenizers import Tokenizer, models
from torch.nn.functional import cross_entropy
from transformers import AutoModelForImageTextToText, PreTrainedConfig, PreTrainedModel, TokenizersBackend, Trainer
from trl import SFTTrainer

from benchmarks.speed.architectures import CONFIGS, tiny
from benchmarks.speed.baseline import EachStep, sft_settings
from benchmarks.speed.vision_share import ANSWER_TOKENS, TEXT_TOKENS
from idiomgrid.models.backbones.families import family_of
from idiomgrid.models.backbones.weights import free, load_quantized, picture_features
from idiomgrid.models.decoding import Decoding
from idiomgrid.models.device import default_device
from idiomgrid.models.examples import PICTURE_KEYS, Example, answer_tokens, with_features
from idiomgrid.models.generative_model import GenerativeModel
from idiomgrid.models.kernels import use_fastest_kernels
from idiomgrid.models.lora import attach_lora, lora_config
from idiomgrid.models.memory import PAPERS_MODELS, training_gib
from idiomgrid.pipeline.hardware import DEFAULT_MAX_PIXELS, local_gpu
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.generative import Pictures
from idiomgrid.spec.training import Lora, Training
from idiomgrid.training.engine import start_engine
from idiomgrid.training.weights import WEIGHTS_FILE, load_weights, trainable

STEPS, NEW_TOKENS = 3, 16
_OBJECTIVE = SimpleNamespace(
    terms=answer_tokens, length=lambda example: len(example["input_ids"]), loss=lambda model, examples: model(examples)
)


def _now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def _backbone(config: PreTrainedConfig) -> PreTrainedModel:
    """The same weights every time."""
    gc.collect()
    torch.cuda.empty_cache()
    torch.manual_seed(0)
    capped = getattr(config.text_config, "attn_logit_softcapping", None)
    with default_device():
        model = AutoModelForImageTextToText.from_config(
            config, dtype=torch.bfloat16, attn_implementation="eager" if capped else None
        )
    return model.requires_grad_(False).eval()


def _picture(config: PreTrainedConfig) -> Example:
    """As the family's processor would give one of 512 × 512."""
    vision = config.vision_config
    if config.model_type == "qwen2_5_vl":
        values = 3 * vision.temporal_patch_size * vision.patch_size**2
        return {"pixel_values": torch.randn(36 * 36, values), "image_grid_thw": torch.tensor([[1, 36, 36]])}
    tiles = (1, 1) if config.model_type == "idefics3" else (1,)
    return {"pixel_values": torch.randn(*tiles, 3, vision.image_size, vision.image_size)}


def _examples(backbone: PreTrainedModel, count: int) -> list[Example]:
    examples = []
    for _ in range(count):
        picture = _picture(backbone.config)
        features = picture_features(backbone, picture).cpu()
        ids = torch.cat(
            [torch.full((len(features),), backbone.config.image_token_id), torch.randint(10, 300, (TEXT_TOKENS,))]
        )
        prompt = torch.tensor(len(ids) - ANSWER_TOKENS)
        tokens = {"input_ids": ids, "prompt_length": prompt, "soft_tokens_at": prompt - 1}
        examples.append(tokens | picture | {"picture_features": features})
    return examples


def _quantized(config: PreTrainedConfig, folder: Path) -> PreTrainedModel:
    _backbone(config).save_pretrained(folder)
    gc.collect()
    torch.cuda.empty_cache()
    return load_quantized(Checkpoint(id=str(folder)), "bf16")


def _ours(
    backbone: PreTrainedModel, training: Training, scratch: Path, examples: list[Example] | None = None
) -> tuple[dict[str, Any], list[Example]]:
    config, examples = backbone.config, examples or _examples(backbone, training.batch_size)
    batch = [with_features(example, {}) for example in examples]
    attach_lora(backbone, Lora())
    free(backbone, family_of(config).tower)
    prompter: Any = SimpleNamespace(
        picture_token=config.image_token_id,
        context=math.inf,
        stop_token=-1,
        tokenizer=SimpleNamespace(eos_token_id=None),
        control_tokens={},
        decode=lambda ids: " ".join(map(str, ids)),
    )
    model = GenerativeModel(
        backbone, prompter, None, lambda logits, answers: cross_entropy(logits, answers, reduction="sum")
    )
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    engine = start_engine(model, _OBJECTIVE, training, "bf16")
    losses, ends = [], []
    for _ in range(STEPS):
        losses.append(engine.step(batch, training.learning_rate))
        ends.append(_now())
    peak = torch.cuda.max_memory_allocated() / 2**30 if torch.cuda.is_available() else None
    save_file(engine.weights(), scratch / WEIGHTS_FILE)
    engine.close()

    with torch.no_grad():
        trained = model.eval().answer_logits(batch[:1])
        for parameter in trainable(model).values():
            parameter.zero_()
        untrained = model.answer_logits(batch[:1])
        load_weights(model, scratch)
        reloads = torch.equal(model.answer_logits(batch[:1]), trained) and not torch.equal(trained, untrained)
    started = _now()
    tokens = sum(len(answer.split()) for answer in model.generate(batch[:8], Decoding(NEW_TOKENS)))
    return {
        "losses": losses,
        "step_seconds": (ends[-1] - ends[0]) / (STEPS - 1),
        "peak_memory_gib": peak,
        "reloads": reloads,
        "tokens_per_second": tokens / (_now() - started),
    }, examples


@contextmanager
def _undistributed() -> Iterator[None]:
    """DeepSpeed's variables would make TRL wrap its model for several GPUs."""
    hidden = {name: os.environ.pop(name) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE") if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


@_undistributed()
def _trl(config: PreTrainedConfig, examples: list[Example], training: Training, scratch: Path) -> dict[str, Any]:
    def collate(rows: list[dict[str, int]]) -> Example:
        chosen = [examples[row["index"]] for row in rows]
        ids = torch.stack([example["input_ids"] for example in chosen])
        is_picture, is_prompt = ids == config.image_token_id, torch.arange(ids.shape[1]) < chosen[0]["prompt_length"]
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids.masked_fill(is_prompt, -100)}
        inputs |= {key: torch.cat([example[key] for example in chosen]) for key in PICTURE_KEYS if key in chosen[0]}
        inputs |= {"mm_token_type_ids": is_picture.long()} if "image_grid_thw" in inputs else {}
        return inputs | family_of(config).attention_inputs(is_picture, is_prompt.expand_as(ids))

    model, ends = _backbone(config), []
    loading = {
        "train_sampling_strategy": "sequential",
        "dataloader_num_workers": 0,
        "dataloader_persistent_workers": False,
    }
    settings = sft_settings(
        training, "bf16", scratch, num_train_epochs=STEPS, dataset_kwargs={"skip_prepare_dataset": True}, **loading
    )
    shared = {
        "data_collator": collate,
        "train_dataset": datasets.Dataset.from_dict({"index": list(range(len(examples)))}),
        "callbacks": [EachStep(lambda: ends.append(_now()))],
    }
    lora = lora_config(model, Lora())
    if family_of(config).language_model:
        # TRL cannot reach the hidden states of BLIP-2's inner language model, so its base class stands in.
        trainer = Trainer(get_peft_model(model, lora), settings, **shared)
        trainer.model_accepts_loss_kwargs = False
    else:
        words = Tokenizer(models.WordLevel({"<pad>": 0, "<end>": 1}, "<pad>"))
        tokenizer = TokenizersBackend(tokenizer_object=words, pad_token="<pad>", eos_token="<end>")
        trainer = SFTTrainer(model, settings, processing_class=tokenizer, peft_config=lora, **shared)
    trainer.train()
    return {
        "trl_losses": [entry["loss"] for entry in trainer.state.log_history if "loss" in entry],
        "trl_step_seconds": (ends[-1] - ends[0]) / (STEPS - 1),
    }


def check(name: str, small: bool) -> dict[str, Any]:
    """`problems` is empty if all is well."""
    config = tiny(CONFIGS[name]()) if small else CONFIGS[name]()
    training = Training(batch_size=2, micro_batch_size=1, learning_rate=1e-2) if small else Training()
    found: dict[str, Any] = {}
    try:
        with TemporaryDirectory(prefix="idiomgrid-gpu-check-") as scratch, redirect_stdout(sys.stderr):
            found, examples = _ours(_backbone(config), training, Path(scratch))
            nf4 = _ours(_quantized(config, Path(scratch, "model")), training, Path(scratch), examples)[0]
            found |= {f"nf4_{key}": nf4[key] for key in ("losses", "peak_memory_gib")}
            found |= _trl(config, examples, training, Path(scratch))
    except Exception:
        return found | {"problems": [traceback.format_exc()]}
    pictures = Pictures(max_pixels=DEFAULT_MAX_PIXELS)
    estimate, nf4_estimate = (
        None if small else training_gib(PAPERS_MODELS[name], "bf16", quantization, training, pictures=pictures)
        for quantization in (None, "nf4")
    )
    peaks = [(found["peak_memory_gib"], estimate), (found["nf4_peak_memory_gib"], nf4_estimate)]
    expectations = {
        "the loss did not fall": found["losses"][-1] < found["losses"][0],
        "the first loss is not TRL's": math.isclose(found["losses"][0], found["trl_losses"][0], rel_tol=0.03),
        "the loss did not fall in nf4": found["nf4_losses"][-1] < found["nf4_losses"][0],
        "the first loss in nf4 is far from bf16's": math.isclose(
            found["nf4_losses"][0], found["losses"][0], rel_tol=0.1
        ),
        "training took more memory than plan estimates": small or all(peak <= expected for peak, expected in peaks),
        "the saved weights do not give the trained logits": found["reloads"],
    }
    return found | {
        "estimated_memory_gib": estimate,
        "nf4_estimated_memory_gib": nf4_estimate,
        "train_step_ratio": found["trl_step_seconds"] / found["step_seconds"],
        "problems": [problem for problem, holds in expectations.items() if not holds],
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.gpu_check", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"default: {', '.join(CONFIGS)}")
    parser.add_argument("--small", action="store_true", help="tiny models, as without a GPU")
    args = parser.parse_args()
    if unknown := set(args.models) - CONFIGS.keys():
        parser.error(f"no architecture is known for {', '.join(unknown)}")
    use_fastest_kernels()
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
    small = args.small or device == "cpu"
    results = {name: check(name, small) for name in args.models or CONFIGS}
    columns = ["peak_memory_gib", "estimated_memory_gib", "step_seconds", "train_step_ratio", "tokens_per_second"]
    print(f"{f'{device}, tiny models' if small else device:32}", *columns, sep="  ")
    for name, found in results.items():
        cells = ["-" if found.get(column) is None else f"{found[column]:.2f}" for column in columns]
        print(f"{name:32}", *map(str.rjust, cells, map(len, columns)), "; ".join(found["problems"]) or "ok", sep="  ")
    planned = local_gpu()
    auto = "bf16" if planned and planned.has_bf16 else "fp32"
    auto_is_right = (auto == "bf16") == (device != "cpu" and torch.cuda.is_bf16_supported(including_emulation=False))
    print(f"precision: auto comes to {auto}", "" if auto_is_right else "WRONGLY, going by torch")
    print(json.dumps({"device": device, "small": small, "auto_precision": auto, "models": results}))
    sys.exit(not auto_is_right or any(found["problems"] for found in results.values()))


if __name__ == "__main__":
    main()
