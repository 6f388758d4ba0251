"""Times `idiomgrid run` on ten items, with a server on loopback that answers at once. The last line is JSON."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.speed.commands import idiomgrid_run, print_figures, timed

ITEMS, ROUNDS = 10, 3


class _AlwaysA(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200 if self.path.endswith("/chat/completions") else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": "A"}, "finish_reason": "stop"}]}).encode())

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    with (
        TemporaryDirectory(prefix="idiomgrid-speed-") as scratch,
        ThreadingHTTPServer(("127.0.0.1", 0), _AlwaysA) as server,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        rows = [f"Is {number} even?,yes,no,{'no' if number % 2 else 'yes'},test" for number in range(ITEMS)]
        Path(scratch, "items.csv").write_text("\n".join(["context,option1,option2,answer,split", *rows]))
        model = {"id": "always-a", "base_url": f"http://127.0.0.1:{server.server_port}/v1"}
        settings = {"task": "choice", "data": {"path": "items.csv"}, "models": [model], "variants": ["zero_shot"]}
        (benchmark := Path(scratch, "endpoint.yaml")).write_text(json.dumps(settings))
        command = idiomgrid_run(benchmark, {})
        seconds = [timed("idiomgrid", command(Path(scratch, f"store-{turn}"))).seconds for turn in range(ROUNDS)]
    print_figures({"command_seconds": median(seconds), "command_seconds_range": [min(seconds), max(seconds)]})


if __name__ == "__main__":
    main()
