"""A vLLM server as a child process, spoken to like any other endpoint."""

import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from copy import copy
from pathlib import Path

import httpx
import psutil

from idiomgrid.errors import StepError
from idiomgrid.judges.engines.endpoint import EndpointEngine
from idiomgrid.judges.verdicts import UnavailableError, Verdict
from idiomgrid.spec.judges import ChatJudge, EndpointJudge, Role, VllmJudge

SERVED_NAME = "judge"


def server_arguments(judge: VllmJudge, port: int) -> list[str]:
    """What follows `vllm serve`."""
    options = {
        "host": "127.0.0.1",
        "port": port,
        "served-model-name": SERVED_NAME,
        "revision": judge.model.loading["revision"],
        "tokenizer-revision": judge.model.loading["revision"],
        "tensor-parallel-size": judge.tensor_parallel,
        "distributed-executor-backend": "mp" if judge.tensor_parallel > 1 else None,
        "gpu-memory-utilization": round(0.9 * judge.replica_gpus, 3) if 0 < judge.replica_gpus < 1 else None,
        "max-model-len": judge.max_model_len,
        "reasoning-parser": judge.reasoning_parser,
        # Or the model's own file adds sampling settings that no signature records.
        "generation-config": "vllm",
    }
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    return [judge.model.id, *flags, *["--trust-remote-code"] * judge.model.trust_remote_code, *judge.arguments]


class VllmEngine:
    def __init__(self, role: Role, judge: VllmJudge) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        key, python = secrets.token_hex(16), judge.python or sys.executable
        environment = {
            "VLLM_API_KEY": key,
            "VLLM_NO_USAGE_STATS": "1",
            "VLLM_HOST_IP": "127.0.0.1",
            "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
        }
        self._last_lines: deque[str] = deque(maxlen=40)
        self._server = psutil.Popen(
            [python, "-m", "vllm.entrypoints.cli.main", "serve", *server_arguments(judge, port)],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        self._relay = threading.Thread(target=self._relay_output, daemon=True)
        self._relay.start()
        self._wait_for(f"http://127.0.0.1:{port}/health")
        self._url, self._key = f"http://127.0.0.1:{port}/v1", key
        self._engine = self._endpoint(role, judge)

    def sibling(self, role: Role, judge: VllmJudge) -> "VllmEngine":
        """Another judge on the same server."""
        other = copy(self)
        other._engine = self._endpoint(role, judge)
        return other

    async def judge(self, *case: str) -> Verdict:
        verdict = await self._engine.judge(*case)
        if verdict.error:
            self.check()
        return verdict

    def check(self) -> None:
        if self._server.poll() is not None:
            raise UnavailableError(f"vLLM ended with status {self._server.returncode}")

    def close(self) -> None:
        """Returns once the GPU's memory is free."""
        with suppress(psutil.NoSuchProcess):
            family = [self._server, *self._server.children(recursive=True)]
            self._server.terminate()
            for survivor in psutil.wait_procs(family, timeout=10)[1]:
                survivor.kill()

    def _endpoint(self, role: Role, judge: VllmJudge) -> EndpointEngine:
        shared = judge.model_dump(include=set(ChatJudge.model_fields))
        return EndpointEngine(role, EndpointJudge(base_url=self._url, model=SERVED_NAME, **shared), self._key)

    def _relay_output(self) -> None:
        for line in self._server.stdout:
            self._last_lines.append(line)
            sys.stderr.write(line)

    def _wait_for(self, health: str) -> None:
        while self._server.poll() is None:
            with suppress(httpx.TransportError):
                if httpx.get(health, trust_env=False).is_success:
                    return
            time.sleep(1)
        self._relay.join(5)
        raise StepError(
            "vLLM did not start. It comes with `pip install 'idiomgrid[vllm]'`. Its last output:\n"
            + "".join(self._last_lines)
        )
