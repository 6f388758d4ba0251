"""A vLLM server as a child process, for judges and cells alike."""

import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from idiomgrid.errors import StepError
from idiomgrid.models.endpoint.http import UnavailableError
from idiomgrid.models.endpoint.model import EndpointModel
from idiomgrid.spec.base import Checkpoint
from idiomgrid.spec.endpoint import Chat, Endpoint, Vllm

SERVED_NAME = "model"


def server_arguments(model: Checkpoint, settings: Vllm, port: int, extra: Sequence[str] = ()) -> list[str]:
    """What follows `vllm serve`."""
    options = {
        "host": "127.0.0.1",
        "port": port,
        "served-model-name": SERVED_NAME,
        "revision": model.loading["revision"],
        "tokenizer-revision": model.loading["revision"],
        "tensor-parallel-size": settings.tensor_parallel,
        "distributed-executor-backend": "mp" if settings.tensor_parallel > 1 else None,
        "gpu-memory-utilization": round(0.9 * settings.replica_gpus, 3) if 0 < settings.replica_gpus < 1 else None,
        "max-model-len": settings.max_model_len,
        "reasoning-parser": settings.reasoning_parser,
        # Or the model's own file adds sampling settings that no recipe records.
        "generation-config": "vllm",
    }
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    flags.append("--disable-uvicorn-access-log")
    return [model.id, *flags, *["--trust-remote-code"] * model.trust_remote_code, *extra, *settings.arguments]


class VllmServer:
    def __init__(self, model: Checkpoint, settings: Vllm, extra_arguments: Sequence[str] = ()) -> None:
        """Returns once the server answers."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url, self.key, python = f"http://127.0.0.1:{port}/v1", secrets.token_hex(16), settings.python
        environment = {
            "VLLM_API_KEY": self.key,
            "VLLM_NO_USAGE_STATS": "1",
            "VLLM_HOST_IP": "127.0.0.1",
            "VLLM_ALLOW_RUNTIME_LORA_UPDATING": str(int("--enable-lora" in extra_arguments)),
            "PATH": f"{Path(python or sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }
        command = [python or sys.executable, "-m", "vllm.entrypoints.cli.main", "serve"]
        self._last_lines: deque[str] = deque(maxlen=40)
        self._process = psutil.Popen(
            [*command, *server_arguments(model, settings, port, extra_arguments)],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        self._relay = threading.Thread(target=self._relay_output, daemon=True)
        self._relay.start()
        self._wait_for(f"http://127.0.0.1:{port}/health")

    def model(self, chat: Chat) -> EndpointModel:
        settings = {name: getattr(chat, name) for name in Chat.model_fields}
        return EndpointModel(Endpoint(base_url=self.url, model=SERVED_NAME, **settings), key=self.key)

    def check(self) -> None:
        if self._process.poll() is not None:
            raise UnavailableError(f"vLLM ended with status {self._process.returncode}")

    def close(self) -> None:
        """Returns once the GPU's memory is free."""
        with suppress(psutil.NoSuchProcess):
            family = [self._process, *self._process.children(recursive=True)]
            self._process.terminate()
            for survivor in psutil.wait_procs(family, timeout=10)[1]:
                survivor.kill()

    def _relay_output(self) -> None:
        for line in self._process.stdout:
            self._last_lines.append(line)
            sys.stderr.write(line)

    def _wait_for(self, health: str) -> None:
        while self._process.poll() is None:
            with suppress(httpx.TransportError):
                if httpx.get(health, trust_env=False).is_success:
                    return
            time.sleep(1)
        self._relay.join(5)
        raise StepError(
            "vLLM did not start. It comes with `pip install 'idiomgrid[vllm]'`. Its last output:\n"
            + "".join(self._last_lines)
        )
