"""Compares each shortcut with the model's own forward pass, on a few short examples.

A shortcut that disagrees, or that fails, is not used. So a family that nobody has seen is slow at worst, never wrong.
"""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import PreTrainedModel

from idiomgrid.compute.out_of_memory import is_out_of_memory
from idiomgrid.errors import InputError, StepError
from idiomgrid.models.hf.agreement import TOLERANCES, relative_error
from idiomgrid.models.hf.attention import can_take_layouts
from idiomgrid.models.hf.backbones.families import is_encoder_decoder
from idiomgrid.models.hf.backbones.inserts import DecoderInputs, changing_inputs, decoder_inputs
from idiomgrid.models.hf.backbones.pictures import picture_features
from idiomgrid.models.hf.backbones.prompter import Prompter
from idiomgrid.models.hf.examples import Example, pixels_of, with_features
from idiomgrid.models.hf.generative_model import GenerativeModel
from idiomgrid.models.hf.likelihood import token_log_probabilities
from idiomgrid.models.hf.plain import PlainModel
from idiomgrid.models.hf.tree_attention import takes_trees
from idiomgrid.spec.base import digest
from idiomgrid.spec.generative import Architecture
from idiomgrid.store.artifacts import Store

logger = logging.getLogger(__name__)

_VERSION = 1
"""Raise it when a shortcut or a check changes, so that stores check their models again."""
# Of unequal lengths, so that a batch is padded, and beginning alike, so that a tree branches.
_TEXTS = (("Why so?", "an owl at night"), ("Why so?", "an old hat"))
_PICTURED = ("What?", "a red sky")
_DECODED_TOKENS = 3
_MOST_FROM_LATER_TOKENS = 0.01
"""Not 0, since experts round differently when a later token joins their batch."""


class Probes:
    """A few short examples, and what the model's own forward pass makes of them."""

    def __init__(self, reference: PlainModel) -> None:
        self.reference, prompter = reference, reference.prompter.for_probes()
        self.originals = [prompter.example(prompt, answer) for prompt, answer in _TEXTS]
        """With pixels. The last has the pictures, if the model sees any."""
        self._picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 96, 3), dtype=np.uint8))
        self._prompter, self._pictures = prompter, 0
        if prompter.sees_pictures:
            try:
                self._add_pictured(2)
            except InputError:
                self._add_pictured(1)
        self.decoder_inputs: DecoderInputs = {}
        """What the decoder was given for the last example."""
        with _noting(reference, self.decoder_inputs):
            self.answer_logits = [reference.answer_logits([example]) for example in self.originals]
        """For each example: [answer tokens, vocabulary]."""

    def _add_pictured(self, count: int) -> None:
        self.originals.append(self._prompter.example(*_PICTURED, [self._picture] * count))
        self._pictures = count

    @cached_property
    def examples(self) -> list[Example]:
        """With features in place of pixels, computed as for a cache: apart from the prompt."""
        if not self._pictures:
            return self.originals
        together = 2 if self._pictures == 2 and self._prompter.joins_pictures else 1
        alone = self._prompter.example("?", None, [self._picture] * together)
        features = picture_features(self.reference.backbone, alone).repeat(self._pictures // together, 1)
        return [*self.originals[:-1], with_features(self.originals[-1], {"picture_features": features})]

    @property
    def answers(self) -> list[Tensor]:
        return [example["input_ids"][int(example["prompt_length"]) :] for example in self.originals]

    def worst(self, found: Sequence[Tensor]) -> float:
        """The largest relative error of these logits, each of which predict the first tokens of an example's answer."""
        pairs = zip(found, self.answer_logits, strict=True)
        return float(np.max([relative_error(ours, theirs[: len(ours)].to(ours.device)) for ours, theirs in pairs]))


def _batches(network: GenerativeModel, probes: Probes) -> float:
    """Padded batches on cached features, for the loss and for generating. Every other shortcut builds on this one."""
    examples, handed = probes.examples, DecoderInputs()
    with _without_encoders(network):
        with _noting(network, handed):
            logits = network.answer_logits(examples).split([len(answer) for answer in probes.answers])
        # A lost input is found exactly, even where its effect would hide among rounding errors.
        if pixels_of(probes.originals[-1]):
            _check_decoder_inputs(network, probes, handed)
        return float(np.max([probes.worst(logits), probes.worst(decoded_logits(network, probes))]))


def _trees(network: GenerativeModel, probes: Probes) -> float | None:
    """Likelihoods of texts that share their beginnings, in two passes so that the cache is used too."""
    if not takes_trees(network.language_model):
        return None
    size = max(len(example["input_ids"]) for example in probes.examples) - 1
    found = token_log_probabilities(network, probes.examples, tokens_at_once=size)
    errors = []
    for ours, logits, answer in zip(found, probes.answer_logits, probes.answers, strict=True):
        theirs = logits.float().log_softmax(-1).cpu()[torch.arange(len(answer)), answer]
        errors.append(np.sqrt(np.mean((ours - theirs.numpy()) ** 2) / float(logits.float().var(-1).mean())))
    return float(np.max(errors))


def _layouts(network: GenerativeModel, probes: Probes) -> float | None:
    """Packed rows for the loss and for prompts, and decoding with a static cache."""
    config = network.backbone.config.get_text_config()
    if not (takes_trees(network.language_model) and can_take_layouts(config) and network.can_pack(probes.examples)):
        return None
    return _batches(network, probes)


SHORTCUTS: dict[str, Callable[[GenerativeModel, Probes], float | None]] = {
    "batches": _batches,
    "layouts": _layouts,
    "trees": _trees,
}
"""Each gives its relative error, or None where it does not apply to the model.

Its network takes that shortcut and those before it that have passed.
"""


def checked_shortcuts(
    backbone: PreTrainedModel, prompter: Prompter, architecture: Architecture, store: Store | None = None
) -> frozenset[str]:
    """The names of the shortcuts that agree with the model's own forward pass. A store remembers them.

    The backbone must be as it was loaded: with its vision tower, and without LoRA. Where it can take no shortcut, the
    result holds `left_to_right` if no token of a prompt sees a later one.
    """
    if is_encoder_decoder(backbone.config):
        return frozenset()
    model = [architecture.backbone, architecture.precision, architecture.quantization, backbone.device.type]
    code = [_VERSION, list(SHORTCUTS), version("torch"), version("transformers")]
    path = f"checks/{digest([model, code])}"
    stored = store.files.read(path) if store else None
    if stored:
        verdicts = json.loads(stored)
    else:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            verdicts = _check(backbone, prompter)
        if store:
            store.files.write_if_possible(path, json.dumps(verdicts).encode())
    for name, fault in verdicts.items():
        if fault:
            logger.warning(
                "%s runs more slowly, without the shortcut %r, which does not give what its own forward pass gives: %s",
                *(architecture.backbone.id, name, fault),
            )
    return frozenset(name for name, fault in verdicts.items() if not fault)


def _check(backbone: PreTrainedModel, prompter: Prompter) -> dict[str, str | None]:
    """Each shortcut that was tried, to what is wrong with it, or to None."""
    verdicts: dict[str, str | None] = {}
    reference, probes = PlainModel(backbone, prompter).eval(), None
    tolerance = TOLERANCES[backbone.get_input_embeddings().weight.dtype]
    with _recording_failure(verdicts, "batches"):
        probes = Probes(reference)
    if probes is None:
        return verdicts
    for name, check in {} if reference.family.plain else SHORTCUTS.items():
        passed = frozenset(name for name, fault in verdicts.items() if not fault)
        with _recording_failure(verdicts, name):
            error = check(GenerativeModel(backbone, prompter, shortcuts=passed | {name}).eval(), probes)
            logger.debug("%s: the shortcut %r has the relative error %s", backbone.name_or_path, name, error)
            if error is not None:
                verdicts[name] = None if error <= tolerance else f"its logits are {error:.1%} off"
        if verdicts["batches"]:
            break
    if verdicts.get("batches", "not tried") and _reads_left_to_right(probes):
        verdicts["left_to_right"] = None
    return verdicts


def _reads_left_to_right(probes: Probes) -> bool:
    """Whether the logits before the prompt's last token stay the same when that token changes."""
    example = probes.originals[-1]
    last = int(example["prompt_length"]) - 1
    changed = example["input_ids"].clone()
    changed[last] = changed[last + 1]
    before, after = (probes.reference.token_logits(one) for one in (example, example | {"input_ids": changed}))
    return relative_error(after[:last], before[:last]) <= _MOST_FROM_LATER_TOKENS


@contextmanager
def _recording_failure(verdicts: dict[str, str | None], name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # That says nothing about the shortcut, and must not be remembered.
        if is_out_of_memory(error):
            raise
        logger.debug("the shortcut %r failed", name, exc_info=True)
        verdicts[name] = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


@contextmanager
def _noting(network: GenerativeModel, noted: DecoderInputs) -> Iterator[None]:
    """Keeps what the decoder was last called with, after every insert."""

    def note(_: Any, __: Any, inputs: DecoderInputs, ___: Any) -> None:
        noted.clear()
        noted.update(inputs)

    with changing_inputs(network.decoder, dict), network.decoder.register_forward_hook(note, with_kwargs=True):
        yield


def _check_decoder_inputs(network: GenerativeModel, probes: Probes, ours: DecoderInputs) -> None:
    """Raises StepError if a picture gives the decoder anything besides the features at its own tokens."""
    theirs = probes.decoder_inputs
    for name, value in theirs.items():
        is_made_by_us = name in ("attention_mask", "position_ids")
        if isinstance(value, Tensor | list | tuple | dict) and not is_made_by_us and ours.get(name) is None:
            raise StepError(f"its decoder reads {name}, which cached features do not give")
    ids = probes.originals[-1]["input_ids"][None, :-1].to(network.backbone.device)
    blind = decoder_inputs(network.language_model, network.decoder, {"input_ids": ids}).get("inputs_embeds")
    is_text = ids != network.prompter.picture_token
    if blind is not None and not torch.equal(blind[is_text], theirs["inputs_embeds"][is_text]):
        raise StepError("a picture changes the embeddings of the tokens around it")


@contextmanager
def _without_encoders(network: GenerativeModel) -> Iterator[None]:
    """As the model will run once its features are cached."""
    encoders = {path: network.backbone.get_submodule(path) for path in network.family.encoders}

    def put(modules: dict[str, Any]) -> None:
        for path, module in modules.items():
            parent, _, name = path.rpartition(".")
            setattr(network.backbone.get_submodule(parent), name, module)

    put(dict.fromkeys(encoders))
    try:
        yield
    finally:
        put(encoders)


def decoded_logits(network: GenerativeModel, probes: Probes) -> list[Tensor]:
    """For each example, the logits that decoding computes for the first tokens of its answer."""
    # The first row ends early, so that the batch shrinks.
    answers = [answer[: _DECODED_TOKENS - (row == 0)] for row, answer in enumerate(probes.answers)]
    offered: list[list[Tensor]] = [[] for _ in answers]
    rows = list(range(len(answers)))
    steps, logits = network.read_prompts(probes.examples, _DECODED_TOKENS)
    for place in range(_DECODED_TOKENS):
        for row, own_logits in zip(rows, logits.clone(), strict=True):
            offered[row].append(own_logits)
        going = [index for index, row in enumerate(rows) if place + 1 < len(answers[row])]
        if not going:
            break
        if len(going) < len(rows):
            steps.keep_rows(going)
            rows = [rows[index] for index in going]
        logits = steps.step(torch.stack([answers[row][place] for row in rows]).to(logits.device))
    return [torch.stack(own) for own in offered]
