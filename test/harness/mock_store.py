"""Just enough of S3 to read files from, on loopback, with delays and faults that a test chooses."""

import contextlib
import hashlib
import http.server
import ssl
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from harness.object_store import BUCKET


class MockStore(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Request)
        self.objects: dict[str, bytes] = {}
        self.delay = 0.0  # of each ranged read
        self.fault: tuple[int, str, str] | None = None  # each GET's status, code and message
        self.refusals = 0
        self.access_key: str | None = None  # that each GET must carry
        self.ignores_ranges = False
        self.reads: list[tuple[str, int]] = []  # the key and size of each
        self.waiting: list[str] = []
        self.most_waiting = 0

    def handle_error(self, request: object, client_address: object) -> None:
        """Clients hang up when they like."""


class Request(http.server.BaseHTTPRequestHandler):
    server: MockStore
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def reply(self, status: int, body: bytes, **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content_Length": str(len(body)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    @property
    def key(self) -> str:
        return unquote(urlsplit(self.path).path).removeprefix(f"/{BUCKET}/")

    def do_HEAD(self) -> None:
        body = self.server.objects.get(self.key)
        tag = hashlib.md5(body or b"").hexdigest()
        self.reply(404 if body is None else 200, body or b"", ETag=f'"{tag}"')

    def do_GET(self) -> None:
        if self.server.fault is not None:
            self.server.refusals += 1
            status, code, message = self.server.fault
            error = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
            return self.reply(status, error.encode())
        key = self.server.access_key
        if key is not None and f"={key}/" not in self.headers.get("Authorization", ""):
            return self.reply(403, b"")
        if "Range" in self.headers:
            return self.read()
        prefix = parse_qs(urlsplit(self.path).query).get("prefix", [""])[0]
        entries = (
            f"<Contents><Key>{key}</Key><Size>{len(body)}</Size></Contents>"
            for key, body in self.server.objects.items()
            if key.startswith(prefix)
        )
        self.reply(200, f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode())

    def read(self) -> None:
        store = self.server
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        store.reads.append((self.key, last + 1 - first))
        store.waiting.append(self.key)
        store.most_waiting = max(store.most_waiting, len(store.waiting))
        time.sleep(store.delay)
        store.waiting.remove(self.key)
        body = store.objects[self.key]
        if store.ignores_ranges:
            return self.reply(200, body)
        self.reply(206, body[first : last + 1], Content_Range=f"bytes {first}-{last}/{len(body)}")


@contextlib.contextmanager
def mock_store(certificate: Path | None = None) -> Iterator[MockStore]:
    """With a file that has a certificate and its key, it speaks HTTPS."""
    with MockStore() as store:
        if certificate is not None:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            store.socket = context.wrap_socket(store.socket, server_side=True)
        threading.Thread(target=store.serve_forever, args=[0.01]).start()
        try:
            yield store
        finally:
            store.shutdown()
