"""BERTScore F1, not rescaled and without idf weights."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from pydantic import Field

import idiomgrid
from idiomgrid import Answers, Checkpoint, InputError, Metric, MetricRequest, Needs, Settings, Statistics, metric
from idiomgrid.text import is_english, unread_language

LIBRARIES = ("bert-score", "transformers")
MULTILINGUAL_ENCODER = Checkpoint(id="google-bert/bert-base-multilingual-cased")
BATCH_SIZE = 16
PAIRS_AT_ONCE = 512
"""The library keeps every token's embedding of one call in memory."""
UNSTATED_LENGTH = 512
"""For a model with relative positions, whose tokenizer names no limit either."""


class BertScore(Settings):
    model: Checkpoint = Checkpoint(id="FacebookAI/roberta-large")
    """The encoder. Default: RoBERTa-large or, where the gold is not English, multilingual BERT."""
    layer: int | None = Field(default=None, gt=0)
    """Whose embeddings are matched. Default: the one that BERTScore's authors tuned, or else the last."""

    def for_gold(self, golds: Iterable[str]) -> "BertScore":
        return self if self.model_fields_set or is_english(golds) else BertScore(model=MULTILINGUAL_ENCODER)


def f1(candidates: Sequence[str], references: Sequence[str], settings: BertScore, device: Any = "cpu") -> list[float]:
    """One score for each pair; 0 where either text is empty. Text beyond the model's length is cut."""
    from bert_score.utils import bert_cos_score_idf

    pairs = list(zip(references, candidates, strict=True))
    # Sorted, so that a reference's pairs share a call, in which the library encodes each text once.
    filled = sorted(pair for pair in set(pairs) if all(text.strip() for text in pair))
    scores = {pair: 1.0 for pair in filled if pair[0] == pair[1]}
    wanted = [pair for pair in filled if pair not in scores]
    for start in range(0, len(wanted), PAIRS_AT_ONCE):
        model, tokenizer = _load(settings, str(device))
        chunk = wanted[start : start + PAIRS_AT_ONCE]
        weights = defaultdict(lambda: 1.0, {tokenizer.cls_token_id: 0.0, tokenizer.sep_token_id: 0.0})
        golds, texts = map(list, zip(*chunk, strict=True))
        found = bert_cos_score_idf(model, golds, texts, tokenizer, weights, batch_size=BATCH_SIZE, device=device)
        scores.update(zip(chunk, found[:, 2].tolist(), strict=True))
    return [scores.get(pair, 0.0) for pair in pairs]


def best_f1(systems: Sequence[Sequence[str]], golds: Sequence[Sequence[str]], settings: BertScore) -> list[list[float]]:
    """Each system's texts, each against the best of its references."""
    candidates = [text for texts in systems for text, references in zip(texts, golds, strict=True) for _ in references]
    every_gold = [gold for references in golds for gold in references]
    scores = iter(f1(candidates, every_gold * len(systems), settings, idiomgrid.device()))
    return [[max(islice(scores, len(references))) for references in golds] for _ in systems]


def signature(settings: BertScore) -> str:
    return f"F1|{settings.model.signature}|layer:{settings.layer or 'default'}|references:best|{Answers.spelling}"


def caution(settings: BertScore, golds: Iterable[str]) -> str | None:
    unread = unread_language(settings.model, golds)
    if unread:
        return f"its encoder cannot read {unread}; set scoring.bertscore.model to {MULTILINGUAL_ENCODER.id} or the like"
    return None


@lru_cache(maxsize=1)
def _load(settings: BertScore, device: str) -> tuple[Any, Any]:
    """Not through the library's loader, which takes no revision."""
    import torch
    from bert_score.utils import model2layers
    from transformers import AutoConfig, AutoModel, AutoTokenizer, GPT2Tokenizer, RobertaTokenizer

    checkpoint = settings.model
    config = AutoConfig.from_pretrained(checkpoint.id, **checkpoint.loading)
    tuned = (
        None if checkpoint.is_local else model2layers.get(checkpoint.id, model2layers.get(checkpoint.id.split("/")[-1]))
    )
    layer = settings.layer or tuned or config.num_hidden_layers
    if layer > config.num_hidden_layers:
        raise InputError(f"scoring.bertscore.layer is {layer}, but {checkpoint.id} has {config.num_hidden_layers}")
    config.num_hidden_layers = layer
    model = AutoModel.from_pretrained(checkpoint.id, config=config, dtype=torch.float32, **checkpoint.loading)
    if hasattr(model, "encoder") and hasattr(model, "decoder"):
        model = model.encoder

    tokenizer = AutoTokenizer.from_pretrained(checkpoint.id, **checkpoint.loading)
    if isinstance(tokenizer, GPT2Tokenizer | RobertaTokenizer):
        # The metric puts a space before the first word. The library asks `encode` for it, which transformers 5 ignores.
        tokenizer = AutoTokenizer.from_pretrained(checkpoint.id, add_prefix_space=True, **checkpoint.loading)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    positions = getattr(config, "max_position_embeddings", UNSTATED_LENGTH + 2)
    if tokenizer.model_max_length > positions > 0:
        tokenizer.model_max_length = positions - 2  # RoBERTa's first two positions are unused.
    return model.to(device).eval(), tokenizer


@metric("bertscore", label="BERTScore", Options=BertScore, reads=("description",), libraries=LIBRARIES, version=2)
class BertScoreF1(Metric):
    """The mean F1 of matching the answer's tokens to the gold text's, by their embeddings."""

    smooth = True
    citation = "Zhang et al. (2020), BERTScore: Evaluating Text Generation with BERT"

    def plan(self, request: MetricRequest) -> Needs:
        return Needs(request.options.for_gold(record.gold_texts[0] for record in request.records), worker=True)

    def statistics_of_each(self, systems: Sequence[Answers]) -> list[list[Statistics]]:
        found = best_f1([answers.texts for answers in systems], systems[0].references, systems[0].settings)
        return [[[score] for score in scores] for scores in found]

    def signature(self, answers: Answers) -> str:
        return signature(answers.settings)

    def caution(self, answers: Answers) -> str | None:
        return caution(answers.settings, (golds[0] for golds in answers.references))
