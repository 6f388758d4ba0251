"""Verdicts kept in the store, by judge and text."""

import hashlib
import uuid
from collections.abc import Mapping
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from idiomgrid.judges.verdicts import VERDICTS, Verdict
from idiomgrid.spec.base import digest
from idiomgrid.spec.judges import Role
from idiomgrid.store.files import Files


class VerdictCache:
    """Each batch is a whole file with a name of its own, so jobs cannot clash and a killed run loses little."""

    def __init__(self, files: Files, role: Role, signature: str) -> None:
        self._files = files
        self._folder = f"verdicts/{role}-{digest(signature)}"
        self._batch = TypeAdapter(dict[str, VERDICTS[role]])  # type: ignore[valid-type]

    def find(self, texts: list[str]) -> dict[str, Verdict]:
        stored: dict[str, Verdict] = {}
        for name in self._files.names(self._folder):
            # The texts of a damaged batch are judged again.
            with suppress(ValidationError):
                stored |= self._batch.validate_json(self._files.read(f"{self._folder}/{name}") or b"")
        return {text: stored[_key(text)] for text in texts if _key(text) in stored}

    def add(self, verdicts: Mapping[str, Verdict]) -> None:
        """Failures are left out, so that the next run asks again."""
        batch = {_key(text): verdict for text, verdict in verdicts.items() if verdict.error is None}
        if batch:
            self._files.write(f"{self._folder}/{uuid.uuid4().hex}.json", self._batch.dump_json(batch))


def _key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
