"""An S3 server on loopback that keeps its objects in memory and counts requests. It knows only what a store asks."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree
from xml.sax.saxutils import escape

_MODIFIED = "2026-01-01T00:00:00Z"


class Bucket(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects: dict[str, bytes] = {}
        self.uploads: dict[str, dict[int, bytes]] = {}
        self.requests: list[tuple[str, str]] = []
        self.received_bytes = 0
        self.dropped = 0
        """How many of the next requests lose their connection."""
        self.throttled = 0
        """How many of the next requests are told to slow down."""

    @property
    def environment(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_port}",
            "AWS_ACCESS_KEY_ID": "any",
            "AWS_SECRET_ACCESS_KEY": "any",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Workers that end drop their connections."""


@contextmanager
def serving_bucket() -> Iterator[Bucket]:
    with Bucket() as bucket:
        threading.Thread(target=bucket.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield bucket
        finally:
            bucket.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Bucket
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _answer(self) -> None:
        url = urlsplit(self.path)
        key, query = unquote(url.path)[1:].partition("/")[2], dict(parse_qsl(url.query, keep_blank_values=True))
        body = self._body()
        self.server.requests.append((self.command, key))
        self.server.received_bytes += len(body)
        if self.server.dropped:
            self.server.dropped -= 1
            self.close_connection = True
        elif source := self.headers.get("x-amz-copy-source"):
            self.server.objects[key] = self.server.objects[unquote(source).lstrip("/").partition("/")[2]]
            self._send(200, b"<CopyObjectResult><ETag>0</ETag></CopyObjectResult>")
        elif self.server.throttled:
            self.server.throttled -= 1
            self._send(503, b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>")
        elif self.command in ("GET", "HEAD"):
            self._read(key, query)
        else:
            self._change(key, query, body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _answer

    def _body(self) -> bytes:
        if "chunked" in self.headers.get("Transfer-Encoding", ""):
            body = _unchunked(self.rfile)
        else:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return _unchunked(BytesIO(body)) if "aws-chunked" in self.headers.get("Content-Encoding", "") else body

    def _read(self, key: str, query: dict[str, str]) -> None:
        content = self.server.objects.get(key)
        if not key:
            self._send(200, self._listing(query.get("prefix", ""), query.get("delimiter")))
        elif content is None:
            self._send(404, b"<Error><Code>NoSuchKey</Code></Error>")
        elif span := self.headers.get("Range"):
            first, last = map(int, span.removeprefix("bytes=").split("-"))
            self._send(206, content[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(content)}"})
        else:
            self._send(200, content)

    def _listing(self, prefix: str, delimiter: str | None) -> bytes:
        entries = set()
        for key, content in list(self.server.objects.items()):
            if key.startswith(prefix):
                folder, slash, _ = key.removeprefix(prefix).partition("/")
                if delimiter and slash:
                    entries.add(f"<CommonPrefixes><Prefix>{escape(prefix + folder)}/</Prefix></CommonPrefixes>")
                else:
                    fields = f"<Key>{escape(key)}</Key><Size>{len(content)}</Size>"
                    entries.add(f"<Contents>{fields}<LastModified>{_MODIFIED}</LastModified></Contents>")
        counted = f"<IsTruncated>false</IsTruncated><KeyCount>{len(entries)}</KeyCount>"
        return f"<ListBucketResult>{counted}{''.join(sorted(entries))}</ListBucketResult>".encode()

    def _change(self, key: str, query: dict[str, str], body: bytes) -> None:
        objects, uploads, reply = self.server.objects, self.server.uploads, b"<Result/>"
        if "delete" in query:
            for name in ElementTree.fromstring(body).findall(".//{*}Key"):
                objects.pop(name.text or "", None)
        elif "uploads" in query:
            uploads[upload := uuid.uuid4().hex] = {}
            reply = f"<Result><UploadId>{upload}</UploadId></Result>".encode()
        elif "partNumber" in query:
            uploads[query["uploadId"]][int(query["partNumber"])] = body
        elif self.command == "DELETE":
            objects.pop(key, None)
        elif "uploadId" in query:
            objects[key] = b"".join(part for _, part in sorted(uploads.pop(query["uploadId"]).items()))
            reply = b"<CompleteMultipartUploadResult><ETag>0</ETag></CompleteMultipartUploadResult>"
        elif key:
            objects[key] = body
        self._send(200, reply if self.command == "POST" else b"")

    def _send(self, status: int, content: bytes, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for header in {"Content-Length": str(len(content)), "ETag": '"0"', **(headers or {})}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_: Any) -> None:
        pass


def _unchunked(stream: Any) -> bytes:
    chunks = []
    while size := int(stream.readline().partition(b";")[0], 16):
        chunks.append(stream.read(size))
        stream.readline()
    while stream.readline().strip():
        pass
    return b"".join(chunks)
