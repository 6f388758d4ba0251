"""A cell's Model on a vLLM server of our own. It lays out prompts itself, so that a LoRA sees the text it learnt on."""

import time
from contextlib import aclosing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from idiomgrid.api.model import Prompt, PromptLike
from idiomgrid.data.replies import without_reasoning
from idiomgrid.errors import StepError
from idiomgrid.models.endpoint.completions import EMPTY, Completion
from idiomgrid.models.endpoint.http import Connection, RequestError, wait_for
from idiomgrid.models.endpoint.likelihood import Likelihoods
from idiomgrid.models.endpoint.messages import messages_of
from idiomgrid.models.endpoint.model import Answer, EndpointModel
from idiomgrid.models.hf.adapters import write_peft_adapter
from idiomgrid.models.hf.backbones import Prompter
from idiomgrid.models.vllm.server import SERVED_NAME
from idiomgrid.spec.base import digest
from idiomgrid.spec.endpoint import Endpoint
from idiomgrid.store.artifacts import progress_folder
from idiomgrid.store.steps import Job

_TRIAL = Prompt(("What does it mean?",)), "It means that something is easy to do, and takes no time at all."


class VllmModel(EndpointModel):
    def __init__(self, job: Job[Any]) -> None:
        """`job.service` is a VllmServer on this machine."""
        self._job, self._architecture, server = job, job.settings.architecture, job.service
        self._prompter = Prompter(self._architecture.backbone, self._architecture.pictures, self._architecture.layout)
        training = job.step.inputs.get("weights")
        trained = training and job.store.manifest(training.key)
        # Weights that were trained again need not be what they were.
        name = f"lora-{trained.attempt}" if trained else SERVED_NAME
        super().__init__(
            Endpoint(base_url=server.url, model=name, **dict(job.settings.sampling)),
            job.store,
            key=server.key,
            max_pixels=self._architecture.pictures.max_pixels,
            sees_pictures=self._prompter.sees_pictures,
            step=job.step.key,
        )
        # A model that was trained to answer at once is not left to reason.
        self._reasons = self._opened = self._prompter.opens_reasoning and not training
        self._plain, self._adapter = not self._opened, TemporaryDirectory() if training else None
        if self._adapter:
            write_peft_adapter(job.input("weights"), self._architecture, Path(self._adapter.name))
            wait_for(self._load_adapter)

    def close(self) -> None:
        gpus = self._job.settings.vllm.replica_gpus
        self._job.output.meta["gpu_hours"] = gpus * (time.monotonic() - self._job.started) / 3600
        if self._adapter:
            self._adapter.cleanup()

    def text(self, prompt: PromptLike, continuation: str | None = None) -> str:
        return self._prompter.text(prompt, continuation, may_reason=continuation is None and self._adapter is None)

    def laid_out(self, prompt: Prompt) -> dict[str, Any]:
        """Text goes as token ids. Some models' chats have a renderer of their own, which would not read our layout."""
        prompter, may_reason = self._prompter, self._adapter is None
        if prompt.all_pictures:
            request = self.as_chat(prompt, self.text(prompt))
        else:
            request = {"prompt": prompter.example(prompt, None, may_reason=may_reason)["input_ids"].tolist()}
        # The marks around reasoning may be special tokens. `_within` drops the others.
        keeping = {"skip_special_tokens": False, "spaces_between_special_tokens": False}
        return request | {"stop_token_ids": [prompter.stop_token]} | (keeping if prompter.has_reasoning_tokens else {})

    def as_chat(self, prompt: Prompt, text: str) -> dict[str, Any]:
        """Only a chat takes pictures. The request's template writes our text, and its message brings the pictures."""
        return {
            "messages": messages_of([("user", prompt.all_pictures)], self._max_pixels),
            "chat_template": "{{ text }}",
            "chat_template_kwargs": {"text": text},
            "add_special_tokens": self._prompter.adds_special_tokens(text),
            "mm_processor_kwargs": self._prompter.family.picture_options(self._architecture.pictures.tiling),
        }

    async def _load_adapter(self) -> None:
        """vLLM passes over the weights whose names it does not know, so the adapter must be seen to act."""
        assert self._adapter
        adapter = {"lora_name": self.endpoint.model, "lora_path": self._adapter.name, "load_inplace": True}
        async with aclosing(self._connect()) as connection:
            try:
                await connection.send("/load_lora_adapter", adapter)
                base, own = [await _Likelihoods(self, connection, name).of(*_TRIAL) for name in (SERVED_NAME, None)]
            except RequestError as error:
                raise StepError(f"vLLM did not load the cell's LoRA: {error}") from None
        if base == own:
            raise StepError("the cell's LoRA changes nothing in vLLM; run this model on the engine transformers")

    def _folder(self, settings: dict[str, Any]) -> str:
        """The answers go when the step is done, and outlast a server's port until then."""
        return f"{progress_folder(self._job.step.key)}/answers/{digest(settings | {'base_url': None})}"

    def _likelihoods(self, connection: Connection) -> Likelihoods:
        return _Likelihoods(self, connection)

    def _within(self, completion: Completion, limit: int) -> tuple[str, bool]:
        text = without_reasoning(completion.content) or ""
        ids = self._prompter.tokenizer.encode(text, add_special_tokens=False)
        if self._prompter.has_reasoning_tokens:
            text = self._prompter.decode(ids).strip()
        if completion.had_room and len(ids) > limit:
            return self._prompter.decode(ids[:limit]), True
        return text, completion.cut_off

    def _withheld(self, why: str, every_time: bool) -> Answer:
        """No filter stands before this model, so its silence is its answer."""
        return Answer() if why == EMPTY else Answer(error=why, refused=True)


class _Likelihoods(Likelihoods):
    def __init__(self, owner: VllmModel, connection: Connection, name: str | None = None) -> None:
        super().__init__(connection, name or owner.endpoint.model, owner._layout, None)
        self._owner, self._prompter = owner, owner._prompter

    async def prompt_ids(self, prompt: Prompt) -> list[int]:
        return self._prompter.example(prompt, None)["input_ids"].tolist()

    async def joined_ids(self, prompt: Prompt, continuation: str) -> tuple[int, list[int]]:
        if self._owner._adapter or prompt.all_pictures:
            return 0, self._prompter.answer_ids(prompt, continuation)
        return self._prompter.joined_ids(prompt, continuation)

    def with_pictures(self, prompt: Prompt, continuation: str | None) -> dict[str, Any]:
        return self._owner.as_chat(prompt, self._prompter.text(prompt, continuation))
