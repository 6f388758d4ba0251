"""A server on this machine that speaks the Hub's protocol for data sets."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants

ROUTES = {
    "tree": r"/api/datasets/(?P<name>[^/]+/[^/]+)/tree/(?P<revision>[^/]+)/?",
    "info": r"/api/datasets/(?P<name>[^/]+/[^/]+)(/revision/(?P<revision>.+))?",
    "file": r"/datasets/(?P<name>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<path>.+)",
}


class Hub:
    def __init__(self):
        self.revisions = {}
        """A set's name, then a commit or a branch, to the commit and its files."""
        self.gated = set()
        self.requests = []

    def push(self, name, folder):
        """Commits the folder's files to the main branch, and gives the commit."""
        files = {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self.revisions.setdefault(name, {}).update(dict.fromkeys(["main", commit], (commit, files)))
        return commit

    def answer(self, path):
        """The status, the headers and the body."""
        found = [(kind, match) for kind, route in ROUTES.items() if (match := re.fullmatch(route, path))]
        if not found or found[0][1]["name"] not in self.revisions:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        kind, match = found[0]
        name, revision = match["name"], match["revision"] or "main"
        if revision not in self.revisions[name]:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        commit, files = self.revisions[name][revision]
        etags = {file: hashlib.sha1(content).hexdigest() for file, content in files.items()}
        if kind == "info":
            return 200, {}, json.dumps({"id": name, "sha": commit}).encode()
        if kind == "tree":
            tree = [{"type": "file", "path": file, "size": len(files[file]), "oid": etags[file]} for file in files]
            return 200, {}, json.dumps(tree).encode()
        if name in self.gated and match["path"] != "README.md":
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        if match["path"] not in files:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        return 200, {"X-Repo-Commit": commit, "ETag": f'"{etags[match["path"]]}"'}, files[match["path"]]


@contextmanager
def serving_hub(monkeypatch, cache):
    """This process asks the server, and no other host, until the block ends."""
    hub = Hub()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = unquote(urlsplit(self.path).path)
            hub.requests.append(path)
            status, headers, body = hub.answer(path)
            self.send_response(status)
            for header in (headers | {"Content-Length": str(len(body))}).items():
                self.send_header(*header)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield hub
        server.shutdown()
