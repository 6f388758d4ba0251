"""Pins each pretrained model to a revision. A store keeps its pins, so a hub's later commits change no result."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import BaseModel

from idiomgrid.errors import InputError
from idiomgrid.models.checkpoints import GGUF_ADVICE, name_problem, named_base
from idiomgrid.models.folders import ADAPTER_CONFIG, EXPORT_SETTINGS, fetch_description
from idiomgrid.spec.base import Checkpoint, Settings, digest
from idiomgrid.spec.folders import model_files
from idiomgrid.store.artifacts import Store

T = TypeVar("T")
_CONFIG_FILES = ("config.json", "open_clip_config.json", ADAPTER_CONFIG, EXPORT_SETTINGS)


def reach(checkpoint: Checkpoint) -> str:
    """Fetches the model's configuration, from the cache when offline, and gives its commit."""
    from huggingface_hub import errors, hf_hub_download

    name = checkpoint.id
    for config in _CONFIG_FILES:
        try:
            return Path(hf_hub_download(name, config, revision=checkpoint.revision)).parent.name
        except errors.GatedRepoError:
            raise InputError(
                f"{name} is gated: accept its terms at https://huggingface.co/{name}, then run `hf auth login` or set "
                "HF_TOKEN on every node"
            ) from None
        except errors.RevisionNotFoundError:
            raise InputError(f"{name} has no revision {checkpoint.revision!r}") from None
        except errors.EntryNotFoundError:
            continue
        except (errors.HfHubHTTPError, errors.HFValidationError):
            break
    if "gguf" in name.lower():
        raise InputError(f"{name} has no config.json. If it holds GGUF files, {GGUF_ADVICE}")
    raise InputError(
        f"{name} is neither a folder nor a model that the hub or the local cache gives. Check the name and the "
        "network, and set HF_TOKEN if it is private or gated"
    )


class Revisions:
    def __init__(self, store: Store, *, ask_hub: bool) -> None:
        """Without `ask_hub` nothing is written, and a model that the store has never seen stays as it is."""
        self._store, self.ask_hub = store, ask_hub
        self._known: dict[Checkpoint, str | None] = {}
        self.unavailable: dict[str, str] = {}
        """Each checkpoint that could not be pinned, to the reason."""

    def pin(self, value: T) -> T:
        """The same settings with every checkpoint pinned."""
        pinned: Any = value
        if isinstance(value, Checkpoint):
            pinned = self._pin_checkpoint(value)
        elif isinstance(value, BaseModel):
            pinned = value.model_copy(update={name: self.pin(entry) for name, entry in value})
            if isinstance(pinned, Settings):
                pinned = pinned.resolved(ask_hub=self.ask_hub)
        elif isinstance(value, Mapping):
            pinned = {key: self.pin(entry) for key, entry in value.items()}
        elif isinstance(value, list | tuple):
            pinned = type(value)(map(self.pin, value))
        return cast(T, pinned)

    def _pin_checkpoint(self, checkpoint: Checkpoint, adapters: tuple[str, ...] = ()) -> Checkpoint:
        """An adapter gets its base, which is pinned too. `adapters` are those that lie on this checkpoint."""
        if checkpoint.id in adapters:
            raise InputError(f"{checkpoint.id} is an adapter that names itself as its base; give the model as `base:`")
        plain = Checkpoint(id=checkpoint.id, revision=checkpoint.revision)
        if plain not in self._known:
            self._known[plain] = self._revision(plain)
            if self.ask_hub:
                fetch_description(Checkpoint(id=plain.id, revision=self._known[plain]))
        pinned = checkpoint.model_copy(update={"revision": self._known[plain]})
        base = checkpoint.base or named_base(pinned)
        if base is None:
            return pinned
        # An adapter may come from anyone, so only the user's own setting lets its base run code.
        is_users = checkpoint.base is not None and not adapters
        trusted = checkpoint.trust_remote_code or (is_users and base.trust_remote_code)
        base = self._pin_checkpoint(base.model_copy(update={"trust_remote_code": trusted}), (*adapters, checkpoint.id))
        if base.id in self.unavailable and "`base:`" not in self.unavailable[base.id]:
            self.unavailable[base.id] += f". It is the base of {checkpoint.id}; give another as `base:`"
        return pinned.model_copy(update={"base": base})

    def _revision(self, checkpoint: Checkpoint) -> str | None:
        problem = name_problem(checkpoint)
        if problem:
            self.unavailable[checkpoint.id] = problem
            return None
        files = model_files(Path(checkpoint.id)) if checkpoint.is_local else {}
        if checkpoint.is_local and not files:
            self.unavailable[checkpoint.id] = f"{checkpoint.id}: no such model folder, or it is empty"
            return None
        # A folder's pin spares hashing its gigabytes again until a file changes.
        state = {name: (file.stat().st_size, file.stat().st_ctime_ns) for name, file in files.items()}
        path = f"pins/{digest([checkpoint.id, checkpoint.revision, state])}"
        pinned = self._store.files.read(path)
        if pinned:
            return pinned.decode()
        if not self.ask_hub and not (files and self._store.exists):
            return checkpoint.revision
        try:
            revision = checkpoint.folder_revision() if files else reach(checkpoint)
            if files and checkpoint.revision not in (None, revision):
                raise InputError(f"{checkpoint.id} has the revision {revision}, and not {checkpoint.revision}")
        except InputError as error:
            self.unavailable[checkpoint.id] = str(error)
            return None
        if self.ask_hub:
            # Of two jobs that pin at once, the first decides.
            revision = self._store.files.write_once(path, revision.encode()).decode()
        return revision
