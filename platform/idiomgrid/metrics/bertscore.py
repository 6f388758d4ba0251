"""BERTScore F1, not rescaled and without idf weights."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from bert_score.utils import bert_cos_score_idf, model2layers
from transformers import AutoConfig, AutoModel, AutoTokenizer

from idiomgrid.errors import InputError
from idiomgrid.spec.scoring import BertScore

BATCH_SIZE = 32
PAIRS_AT_ONCE = 1024
"""The library keeps every token's embedding of one call in memory."""


def f1(
    candidates: Sequence[str], references: Sequence[str], settings: BertScore, device: torch.device | str = "cpu"
) -> list[float]:
    """One score for each pair; 0 where either text is empty. Text beyond the model's length is cut."""
    pairs = list(zip(candidates, references, strict=True))
    filled = [pair for pair in dict.fromkeys(pairs) if all(text.strip() for text in pair)]
    scores = {pair: 1.0 for pair in filled if pair[0] == pair[1]}
    wanted = [pair for pair in filled if pair not in scores]
    for start in range(0, len(wanted), PAIRS_AT_ONCE):
        model, tokenizer = _load(settings, str(device))
        chunk = wanted[start : start + PAIRS_AT_ONCE]
        weights = defaultdict(lambda: 1.0, {tokenizer.cls_token_id: 0.0, tokenizer.sep_token_id: 0.0})
        texts, golds = map(list, zip(*chunk, strict=True))
        found = bert_cos_score_idf(model, golds, texts, tokenizer, weights, batch_size=BATCH_SIZE, device=device)
        scores.update(zip(chunk, found[:, 2].tolist(), strict=True))
    return [scores.get(pair, 0.0) for pair in pairs]


@lru_cache(maxsize=1)
def _load(settings: BertScore, device: str) -> tuple[Any, Any]:
    """Not through the library's loader, which takes no revision."""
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
    tokenizer = AutoTokenizer.from_pretrained(checkpoint.id, **checkpoint.loading)
    if tokenizer.model_max_length > config.max_position_embeddings:
        tokenizer.model_max_length = config.max_position_embeddings - 2  # RoBERTa's first two positions are unused.
    return model.to(device).eval(), tokenizer
