"""Serves an application from a thread of this process."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from idiomgrid.errors import InputError, StepError


@contextmanager
def bound_socket(host: str, port: int) -> Iterator[socket.socket]:
    """Takes the port at once, so that a clash shows before any model is loaded, but accepts nothing yet."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, port))
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot listen on {host} port {port}: {error}") from None
        yield listener


@contextmanager
def running(app: ASGIApp, listener: socket.socket) -> Iterator[str]:
    host, port = listener.getsockname()[:2]
    # asyncio's loop, since uvloop would change the policy of the whole process.
    config = uvicorn.Config(app, loop="asyncio", log_config=None, access_log=False, timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise StepError(f"cannot listen on {host} port {port}")
            time.sleep(0.01)
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        server.should_exit = True
        thread.join()
