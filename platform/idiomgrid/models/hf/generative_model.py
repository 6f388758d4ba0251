"""A backbone with its variant's trainable parts: the model of one generative cell."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad
from transformers import PreTrainedModel

from idiomgrid.api.model import Reply
from idiomgrid.compute.device import default_device
from idiomgrid.errors import StepError
from idiomgrid.models.hf.attention import choose_attention, layout_inputs, sliding_window
from idiomgrid.models.hf.backbones.families import Family, family_of
from idiomgrid.models.hf.backbones.inserts import decoder_inputs, pictures_at, soft_tokens_at
from idiomgrid.models.hf.backbones.pictures import picture_features
from idiomgrid.models.hf.backbones.prompter import Prompter
from idiomgrid.models.hf.batches import Batch, collate
from idiomgrid.models.hf.decoding import Decoding, Hypothesis
from idiomgrid.models.hf.examples import Example, answer_tokens
from idiomgrid.models.hf.fusion import fuse
from idiomgrid.models.hf.generation import Steps, decode, read_into_own_cache, read_into_static_cache
from idiomgrid.models.hf.lora import merge_lora
from idiomgrid.models.hf.lora_layers import add_in_place
from idiomgrid.models.hf.lora_targets import merge_experts
from idiomgrid.models.hf.packed_rows import KeepStates, PackedRows
from idiomgrid.models.hf.tree_attention import LAYER_KINDS, shared_answer_logits

_DROPOUT_RATES = ("p", "dropout", "attention_dropout")
_SUMMED = partial(cross_entropy, reduction="sum")


class GenerativeModel(nn.Module):
    takes_pixels = False
    """Its examples must bring their pixels, as it cannot read cached features."""

    def __init__(
        self,
        backbone: PreTrainedModel,
        prompter: Prompter,
        soft_tokens: Any = None,
        loss: Callable[[Tensor, Tensor], Tensor] = _SUMMED,
        shortcuts: frozenset[str] = frozenset(),
    ) -> None:
        super().__init__()
        self.backbone, self.prompter, self.soft_tokens = backbone, prompter, soft_tokens
        self.family, self._loss = family_of(backbone.config), loss
        self.has_own_layers = False
        """The method has changed the backbone, so its layers are neither merged nor shared among prompts."""
        self.shortcuts = shortcuts
        """Those that agreed with the model's own forward pass, in `checks.py`."""
        self._decoder_path = self.family.decoder(backbone)
        self.two_way_layers = self._find_two_way_layers()
        """The kinds of layer in which the tokens of a picture, or of a prompt, see those that follow them."""
        choose_attention(backbone.config.get_text_config(), takes_layouts="layouts" in shortcuts)

    answer_tokens = staticmethod(answer_tokens)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def soft_token_count(self) -> int:
        return 0 if self.soft_tokens is None else self.soft_tokens.count

    @property
    def language_model(self) -> PreTrainedModel:
        return self.backbone.get_submodule(self.family.language_model)

    @property
    def decoder(self) -> Any:
        """The stack of decoder layers, with its embeddings."""
        return self.backbone.get_submodule(self._decoder_path)

    @property
    def scores_prompts(self) -> bool:
        """Whether a prompt's text has a probability. It has none where the model reads it in both directions."""
        return not self.family.reads_prompt_both_ways

    @property
    def reads_trees(self) -> bool:
        """A method may have hung something on the layers that takes a row for one text."""
        return "trees" in self.shortcuts and not self.has_own_layers

    def can_pack(self, examples: Sequence[Example]) -> bool:
        """Whether these may go through the model in one row without padding, and be decoded with a static cache."""
        if "layouts" not in self.shortcuts or self.has_own_layers:
            return False
        window = sliding_window(self.backbone.config.get_text_config())
        if not (window and self.two_way_layers):
            return True
        # Families disagree on how a window cuts a run of tokens that all see each other.
        return all(self._two_way_tokens(example) <= window for example in examples)

    def _two_way_tokens(self, example: Example) -> int:
        if self.family.reads_prompt_both_ways:
            return int(example["prompt_length"]) + self.soft_token_count
        return int((example["input_ids"] == self.prompter.picture_token).sum())

    def looks_ahead(self, batch: Batch) -> Tensor:
        """The tokens that, in the two-way layers, also see the rest of their run."""
        if not self.two_way_layers:
            return torch.zeros_like(batch.is_token)
        return batch.is_prompt if self.family.reads_prompt_both_ways else batch.is_picture

    @cached_property
    def _drops_out(self) -> bool:
        """Examples that shared a prefix would share its dropout."""
        rates = (getattr(module, name, 0) for module in self.language_model.modules() for name in _DROPOUT_RATES)
        return any(isinstance(rate, float) and rate for rate in rates)

    def train(self, mode: bool = True) -> Self:
        """The vision tower never drops out, so its features are the same whether cached or not."""
        super().train(mode)
        for name, module in self.backbone.named_modules():
            if name in self.family.tower:
                module.eval()
        return self

    def forward(self, examples: Sequence[Example]) -> Tensor:
        """The method's loss: by default the sum of the answer tokens' cross-entropies."""
        answers = torch.cat([example["input_ids"][int(example["prompt_length"]) :] for example in examples])
        # Moved first, since a copy to a GPU waits for all that was launched before it.
        answers = answers.to(self.device)
        return self._loss(self.answer_logits(examples).float(), answers)

    def answer_logits(self, examples: Sequence[Example]) -> Tensor:
        """The logits that predict each answer token, example after example: [answer tokens, vocabulary]."""
        text_only = self.soft_tokens is None and not self.family.sees_pictures
        shares = text_only and self.reads_trees and not (self.training and self._drops_out)
        if shares and (logits := shared_answer_logits(self.language_model, examples)) is not None:
            return logits
        # A stop token predicts nothing, so it is not fed in.
        batch = self.collate([example | {"input_ids": example["input_ids"][:-1]} for example in examples], "right")
        predicts_answer = batch.is_token & ~pad(batch.is_prompt[:, 1:], (0, 1))
        if self.can_pack(examples):
            return self.read_packed(examples, batch, predicts_answer)
        # No token looks ahead at padding on its right, and without a mask attention takes its fastest path.
        positions = {"position_ids": batch.positions} if batch.positions.ndim == 3 else {}
        return self.read(examples, batch, predicts_answer, use_cache=False, **positions).logits[0]

    @torch.no_grad()
    def generate(self, examples: Sequence[Example], decoding: Decoding, seeds: Sequence[int] = ()) -> list[Reply]:
        """`seeds`, one for each example, decide the samples at a temperature above 0."""
        stops, extra = self._stop_tokens(), self.soft_token_count
        rooms = [self.prompter.context - extra - int(example["prompt_length"]) for example in examples]
        hypotheses = [
            Hypothesis(decoding, self.prompter, stops, room, seed)
            for room, seed in zip(rooms, seeds or range(len(rooms)), strict=True)
        ]
        if examples:
            self._decode(examples, hypotheses)
        return [hypothesis.reply() for hypothesis in hypotheses]

    def _decode(self, examples: Sequence[Example], hypotheses: list[Hypothesis]) -> None:
        steps, logits = self.read_prompts(examples, hypotheses[0].decoding.max_new_tokens)
        decode(steps, logits, hypotheses)

    def read_prompts(self, examples: Sequence[Example], new_tokens: int) -> tuple[Steps, Tensor]:
        """Gives what takes the next tokens, of which about `new_tokens` are expected, and the logits for the first."""
        prompts = [example | {"input_ids": example["input_ids"][: example["prompt_length"]]} for example in examples]
        if self.can_pack(prompts):
            return read_into_static_cache(self, prompts, new_tokens)
        return read_into_own_cache(self, prompts)

    def merge_lora(self) -> None:
        """Makes generation faster. The model can then be neither trained nor exported."""
        if not self.has_own_layers:
            merge_experts(self.backbone)
            merge_lora(self.backbone)
            add_in_place(self.backbone)

    def speed_up_training(self) -> None:
        """Not under ZeRO-3, whose hooks need each module to be called."""
        if self.has_own_layers:
            return
        add_in_place(self.backbone)
        if default_device().type == "cuda":
            fuse(self.decoder)

    def collate(
        self, examples: Sequence[Example], side: str, family: Family | None = None, device: torch.device | None = None
    ) -> Batch:
        """By default with this model's family, and on its device."""
        return collate(
            examples,
            self.backbone,
            family or self.family,
            picture_token=self.prompter.picture_token,
            soft_tokens=self.soft_token_count,
            side=side,
            device=device or self.device,
        )

    def read(self, examples: Sequence[Example], batch: Batch, wanted: Tensor, **inputs: Any) -> Any:
        """Runs the model, with logits at the wanted tokens only, as [1, wanted, vocabulary]."""
        pictures, soft_tokens = self.inserts(examples)
        if "layout" not in inputs:
            inputs |= self.family.attention_inputs(batch.is_picture, batch.is_prompt)
        # Found now, since indexing by a mask would wait for the GPU at the end of the pass.
        places = wanted.flatten().nonzero()[:, 0]
        # A hook, so that what a model does after its head, such as capping logits, still happens.
        head = self.language_model.get_output_embeddings()
        with (
            self.inserting(batch.is_picture, pictures, batch.is_soft, soft_tokens),
            head.register_forward_pre_hook(lambda _, arguments: arguments[0].flatten(0, 1)[None, places]),
        ):
            return self.language_model(input_ids=batch.ids, **inputs)

    def inserts(self, examples: Sequence[Example]) -> tuple[Tensor | None, Tensor | None]:
        """The examples' picture features and their soft tokens, each as [tokens, width], or None if there are none."""
        device = self.language_model.get_input_embeddings().weight.device
        pictures = [self._features(example).to(device) for example in examples if self._shows_picture(example)]
        soft_tokens = None if self.soft_tokens is None else self.soft_tokens(examples).flatten(0, 1)
        return torch.cat(pictures) if pictures else None, soft_tokens

    @contextmanager
    def inserting(
        self, is_picture: Tensor, pictures: Tensor | None, is_soft: Tensor, soft_tokens: Tensor | None
    ) -> Iterator[None]:
        """Within this, the model reads the picture features and the soft tokens at the marked tokens."""
        with ExitStack() as hooks:
            if pictures is not None:
                hooks.enter_context(pictures_at(self.decoder, is_picture, pictures))
            if soft_tokens is not None:
                hooks.enter_context(soft_tokens_at(self.language_model.get_input_embeddings(), is_soft, soft_tokens))
            yield

    @torch.no_grad()
    def _find_two_way_layers(self) -> frozenset[str]:
        """Read from the masks that the model makes for two tokens of a picture and one of an answer."""
        if self.takes_pixels or not self.family.sees_pictures:
            return frozenset()
        is_picture = torch.tensor([[True, True, False]], device=self.backbone.device)
        inputs = {"input_ids": is_picture * self.prompter.picture_token, "use_cache": False}
        inputs |= self.family.attention_inputs(is_picture, is_picture)
        masks = decoder_inputs(self.language_model, self.decoder, inputs).get("attention_mask")
        kinds = set()
        for kind, mask in (masks if isinstance(masks, dict) else dict.fromkeys(LAYER_KINDS, masks)).items():
            # The first token's entry for the second is then the same as that for itself.
            if isinstance(mask, Tensor) and mask.ndim == 4 and mask[0, 0, 0, 1] == mask[0, 0, 0, 0]:
                kinds.add(kind)
        return frozenset(kinds)

    def read_packed(
        self, examples: Sequence[Example], batch: Batch, wanted: Tensor, keep: KeepStates | None = None
    ) -> Tensor:
        """The logits at the wanted tokens of a batch that is padded on the right, computed without the padding."""
        layout = PackedRows(batch.is_token, self.looks_ahead(batch), self.two_way_layers, keep)
        packed = batch.packed()
        inputs = layout_inputs(layout, self.device)
        return self.read(examples, packed, wanted[batch.is_token], position_ids=packed.positions, **inputs).logits[0]

    def _shows_picture(self, example: Example) -> bool:
        return bool((example["input_ids"] == self.prompter.picture_token).any())

    def _features(self, example: Example) -> Tensor:
        cached = example.get("picture_features")
        features = picture_features(self.backbone, example) if cached is None else cached
        places = int((example["input_ids"] == self.prompter.picture_token).sum())
        if len(features) != places:
            raise StepError(f"a picture has {len(features)} features, but its prompt has {places} places for them")
        return features

    def _stop_tokens(self) -> set[int]:
        configured = self.language_model.generation_config.eos_token_id
        others = {self.prompter.tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])}
        # BLIP-2 is configured to stop at a newline, which an answer may hold.
        return {self.prompter.stop_token} | others & set(self.prompter.control_tokens.values())
