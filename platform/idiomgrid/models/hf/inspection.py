"""Asks what only transformers can tell about a model, without loading torch into this process."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from huggingface_hub import cached_assets_path

from idiomgrid.errors import InputError
from idiomgrid.spec.base import digest


def inspected(question: str, folder: Path, **arguments: Any) -> Any:
    """The answer of that function of `inspector.py` for a model's folder, or None where it has none.

    The answer is kept beside the hub's cache, under the content of the folder's settings. Raises InputError for a
    model that cannot be used.
    """
    settings = sorted(file for file in folder.glob("*config*.json") if file.is_file())
    content = digest([file.read_text(encoding="utf-8", errors="replace") for file in settings])
    reply = _reply(json.dumps([question, str(folder), arguments]), digest([question, arguments, content]))
    if "refusal" in reply:
        raise InputError(reply["refusal"])
    return reply.get("answer")


@cache
def _reply(request: str, key: str) -> dict[str, Any]:
    if "torch" in sys.modules:
        from idiomgrid.models.hf.inspector import reply_to

        return reply_to(request)
    with suppress(OSError, ValueError):
        return dict(json.loads(_kept(key).read_bytes()))
    source = str(Path(__file__).parents[3])
    paths = os.pathsep.join(filter(None, [source, os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths, "HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "idiomgrid.models.hf.inspector", request]
    printed = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=False).stdout
    reply = json.loads(printed.strip().rpartition("\n")[2] or "{}")
    if "answer" in reply:
        with suppress(OSError):
            _kept(key).write_text(json.dumps(reply))
    return dict(reply)


def _kept(key: str) -> Path:
    return cached_assets_path("idiomgrid", subfolder=version("transformers")) / f"{key}.json"
