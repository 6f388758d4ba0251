"""MLflow's web interface on this machine, reachable from loopback only."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection

from idiomgrid.errors import InputError, StepError
from idiomgrid.report.tracking import app
from idiomgrid.report.tracking.backend import QUIET, TrackingBackend

HOST = "127.0.0.1"
START_SECONDS = 180


@contextmanager
def serving(backend: TrackingBackend, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Enters once the server answers, and ends all of its processes on leaving."""
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"port {port} cannot be used ({error}); pick another with --port") from error
    command = [sys.executable, "-m", "uvicorn", "--factory", f"{app.__name__}:{app.create_app.__name__}"]
    command += ["--host", HOST, "--port", str(port), "--no-access-log"]
    # The URI may hold a password, which a command line would show to every user.
    settings = {app.STORE_VARIABLE: backend.uri, app.ARTIFACTS_VARIABLE: backend.artifacts}
    settings["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(
            command,
            env=os.environ | QUIET | settings,
            cwd=backend.folder,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _answers(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    said = backend.redacted(log.read().decode(errors="replace"))
                    raise StepError(f"MLflow did not start:\n{said[-2000:]}")
                time.sleep(0.3)
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
            server.wait()


def _answers(port: int) -> bool:
    connection = HTTPConnection(HOST, port, timeout=2)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
