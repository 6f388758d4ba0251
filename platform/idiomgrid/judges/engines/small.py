"""What the CPU judges share."""

import asyncio
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from transformers import AutoTokenizer, BatchEncoding

from idiomgrid.judges.verdicts import Verdict
from idiomgrid.models.kernels import use_fastest_kernels
from idiomgrid.spec.base import Checkpoint


class SmallEngine(ABC):
    """Reads one text at a time, so that a verdict does not depend on what else was sent with it."""

    def __init__(self, auto_class: Any, checkpoint: Checkpoint) -> None:
        use_fastest_kernels()
        self.model = auto_class.from_pretrained(checkpoint.id, dtype=torch.float32, **checkpoint.loading).eval()
        # A text that spells a control token, such as the separator, stays text.
        self.tokenizer = AutoTokenizer.from_pretrained(checkpoint.id, split_special_tokens=True, **checkpoint.loading)
        self._length = min(self.tokenizer.model_max_length, self.model.config.max_position_embeddings - 2)
        self._thread = ThreadPoolExecutor(1)

    async def judge(self, *case: str) -> Verdict:
        return await asyncio.wrap_future(self._thread.submit(torch.inference_mode()(self.read), *case))

    def encode(self, firsts: list[str], seconds: list[str], **options: Any) -> BatchEncoding:
        return self.tokenizer(
            firsts, seconds, padding=True, truncation=True, max_length=self._length, return_tensors="pt", **options
        )

    @abstractmethod
    def read(self, *case: str) -> Verdict: ...
