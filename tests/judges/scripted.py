"""An OpenAI-compatible server on loopback whose replies a test writes."""

import json
import os
import re
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from idiomgrid.builtin.explain.records import TONES


def completion(content, finish_reason="stop", **message):
    return {"choices": [{"message": {"content": content, **message}, "finish_reason": finish_reason}]}


def judged_text(body):
    return json.loads(re.search(r'^(".*"|{".*})$', body["messages"][0]["content"], re.MULTILINE)[0])


def faithful(body):
    """Gives the tones that a text names, and reads "A | B" as a literal translation and a meaning.

    A prediction has the same meaning if it holds a gold one.
    """
    text = judged_text(body)
    if isinstance(text, dict):
        return completion(json.dumps({"same": any(gold in text["answer"] for gold in text["reference"].split("\n"))}))
    if "tones" in body["response_format"]["json_schema"]["schema"]["properties"]:
        return completion(json.dumps({"tones": [tone for tone in TONES if tone in text]}))
    literal, _, meaning = text.partition(" | ")
    return completion(json.dumps({"literal": literal, "meaning": meaning}))


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def scripted_endpoint(script, key=None, port=0, headers_seen=None, route="/v1/chat/completions"):
    """Gives the base URL. `script(body)` returns a JSON reply, or (status, JSON reply, headers)."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if headers_seen is not None:
                headers_seen.append(dict(self.headers))
            if self.path != route:
                reply = (404, {}, {})
            elif key and self.headers["Authorization"] != f"Bearer {key}":
                reply = (401, {"error": f"wrong key: {self.headers['Authorization']}"}, {})
            else:
                reply = script(body)
            status, content, headers = reply if isinstance(reply, tuple) else (200, reply, {})
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_):
            pass

    with _Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


if __name__ == "__main__" and "-c" not in sys.argv:  # Stands in for vLLM's command, and passes the preflight.
    [port] = [int(argument.partition("=")[2]) for argument in sys.argv if argument.startswith("--port=")]
    with scripted_endpoint(faithful, os.environ["VLLM_API_KEY"], port):
        threading.Event().wait()
