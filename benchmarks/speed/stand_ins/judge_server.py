#!/usr/bin/env python3
"""The `python` of the rehearsal's vLLM judges. It gives every request its share of a GPU's time, and one verdict."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmarks.speed import waits

VERDICTS = {"tones": {"tones": ["Humor"]}, "literal": {"literal": "a", "meaning": "b"}, "same": {"same": True}}
_gpu = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        [field] = VERDICTS.keys() & body["response_format"]["json_schema"]["schema"]["properties"].keys()
        with _gpu:
            waits.work(waits.JUDGING[field] * json.loads(os.environ[waits.REQUEST_SHARES])[field])
        choice = {"message": {"content": json.dumps(VERDICTS[field])}, "finish_reason": "stop"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


# The preflight calls it without a port, and wants only that it runs.
for port in [int(argument.partition("=")[2]) for argument in sys.argv if argument.startswith("--port=")]:
    waits.wait(waits.VLLM_START)
    Server(("127.0.0.1", port), Handler).serve_forever()
