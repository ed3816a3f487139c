"""ClickHouse's HTTP interface, as far as Walrace and its tests use it, in front of the embedded engine.

Usage: clickhouse-front.py FOLDER PORT SECURE_PORT CERTIFICATE_AND_KEY

It listens on loopback, and has one user, `default`, whose password is in FOLDER/password.
"""

import base64
import hmac
import re
import ssl
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import chdb  # type: ignore[import-not-found]

CONFIGURATION = """<clickhouse>
  <send_crash_reports><enabled>false</enabled></send_crash_reports>
  <s3><use_environment_credentials>false</use_environment_credentials></s3>
  <database_atomic_delay_before_drop_table_sec>0</database_atomic_delay_before_drop_table_sec>
</clickhouse>"""
FOLDER = Path(sys.argv[1])
LOGIN = b"default:" + (FOLDER / "password").read_bytes().strip()


def connect() -> Any:
    return chdb.connect(f"{FOLDER}/data?config-file={FOLDER}/config.xml")


def literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.read_body()
        try:
            status, answer = 200, self.execute(body)
        except (RuntimeError, PermissionError) as error:
            status, answer = 403 if isinstance(error, PermissionError) else 500, str(error).encode()
        for _ in body:
            pass
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def execute(self, body: Iterator[bytes]) -> bytes:
        if not hmac.compare_digest(self.login(), LOGIN):
            raise PermissionError("Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
        settings = dict(parse_qsl(urlsplit(self.path).query))
        insert, database = settings.pop("query", None), settings.pop("database", "default")
        output = settings.pop("default_format", "TabSeparated")
        with connect() as connection:
            if database != "default":
                connection.query(f"USE `{database}`")
            if settings:
                connection.query("SET " + ", ".join(f"`{name}` = {literal(it)}" for name, it in settings.items()))
            if insert is None:
                return bytes(connection.query(b"".join(body).decode(), output).bytes())
            with connection.send_insert(*re.split(r" FORMAT (?=\w+$)", insert)) as rows:
                for chunk in body:
                    rows.append(chunk)
                rows.finish()
            return b""

    def login(self) -> bytes:
        if basic := self.headers.get("Authorization"):
            return base64.b64decode(basic.removeprefix("Basic "))
        return f"{self.headers.get('X-ClickHouse-User', 'default')}:{self.headers.get('X-ClickHouse-Key')}".encode()

    def read_body(self) -> Iterator[bytes]:
        if self.headers.get("Transfer-Encoding") != "chunked":
            yield self.read_exactly(int(self.headers.get("Content-Length", 0)))
            return
        while size := self.read_size():
            yield self.read_exactly(size)
            self.read_exactly(2)
        self.read_exactly(2)

    def read_size(self) -> int:
        if not (line := self.rfile.readline()).endswith(b"\n"):
            raise ConnectionResetError
        return int(line, 16)

    def read_exactly(self, size: int) -> bytes:
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionResetError
        return data

    def log_message(self, format: str, *arguments: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, client_address)


def main() -> None:
    (FOLDER / "config.xml").write_text(CONFIGURATION)
    plain, secure = (Server(("127.0.0.1", int(port)), Handler) for port in sys.argv[2:4])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sys.argv[4])
    secure.socket = tls.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
    # The engine runs for as long as it has a connection.
    with connect():
        threading.Thread(target=secure.serve_forever, daemon=True).start()
        print("ready", flush=True)
        plain.serve_forever()


if __name__ == "__main__":
    main()
