"""A small project served by the reference, and a proxy for clients that send no credential."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

_REFERENCE = [sys.executable, "-m", "contextful_ref"]
_AUDIENCE = "contextful://interop"
# Two scenarios call tools by these names, and a template is a tool named by its id.
_TEMPLATES = """
[[query_templates]]
id = "test_simple_text"
sql = "SELECT name FROM orders"

[[query_templates]]
id = "test_error_handling"
sql = "SELECT name::INTEGER FROM orders"
"""


class Shop:
    """`orders` is granted and `payroll` is not."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._verb("init shop --authoring-posture per_request")
        self._verb(f"token policy init --audience {_AUDIENCE}")
        self._trust = ["--public-key", self._verb("token keygen"), "--audience", _AUDIENCE]
        (folder / "rows.csv").write_text("name\nŽižkov\n", encoding="utf-8")
        for table in ("orders", "payroll"):
            self._verb(f"context land {table} --rows rows.csv --run-id r1 --site-id hq")
        with (folder / "contextful.toml").open("a", encoding="utf-8") as manifest:
            manifest.write(_TEMPLATES)
        token = self._verb(
            "token mint --agent agent://interop --zone on-prem:hq --table orders "
            "--template test_simple_text --template test_error_handling"
        )
        self.headers = {"Authorization": f"Bearer {token}"}
        self.stdio: dict[str, Any] = {
            "command": _REFERENCE[0],
            "args": [*_REFERENCE[1:], "mcp", *self._trust],
            "env": {"CONTEXTFUL_TOKEN": token},
            "cwd": str(folder),
        }

    def _verb(self, words: str) -> str:
        command = [*_REFERENCE, *words.split()]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"interop: `{words}` failed: {done.stderr}")
        return done.stdout.strip()

    @contextmanager
    def listening(self) -> Iterator[tuple[str, str]]:
        """The server's URL, and that of a loopback proxy which adds the credential."""
        with _Proxy(("127.0.0.1", 0), _Forwarder) as proxy:
            origin = f"http://127.0.0.1:{proxy.server_port}"
            flags = ["--http", "127.0.0.1:0", "--max-in-flight", "16", "--trusted-origin", origin]
            command = [*_REFERENCE, "serve", *self._trust, *flags]
            with subprocess.Popen(
                command, cwd=self._folder, stderr=subprocess.PIPE, text=True
            ) as server:
                try:
                    url = _announced_url(server)
                    proxy.target, proxy.added = urlsplit(url).netloc, self.headers
                    threading.Thread(target=proxy.serve_forever, daemon=True).start()
                    try:
                        yield url, f"{origin}/mcp"
                    finally:
                        proxy.shutdown()
                finally:
                    server.terminate()
                    sys.stderr.write(server.communicate()[1])


def _announced_url(server: subprocess.Popen[str]) -> str:
    line = server.stderr.readline() if server.stderr else ""
    if not line.startswith("listening on "):
        sys.exit(f"interop: the server did not start: {line}")
    return line.split()[-1]


class _Proxy(ThreadingHTTPServer):
    target: str
    added: dict[str, str]


class _Forwarder(BaseHTTPRequestHandler):
    """Passes `Host` and `Origin` on unchanged, so that it is the server that judges them."""

    server: _Proxy

    def _forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with closing(HTTPConnection(self.server.target, timeout=60)) as onward:
            onward.request(self.command, self.path, body, dict(self.headers) | self.server.added)
            answer = onward.getresponse()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.read())

    do_GET = do_POST = do_DELETE = _forward
