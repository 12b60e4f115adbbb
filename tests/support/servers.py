"""Servers on the host's loopback, for a sandbox to reach or to be kept from."""

import contextlib
import hashlib
import http.server
import socket
import ssl
import struct
import subprocess
import threading
from urllib.parse import unquote

LARGE = bytes(range(251)) * 40_000


def make_certificate(folder):
    """Returns the paths of a certificate for loopback and of its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
        "-subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1"
    )
    subprocess.run(
        [*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    return certificate, key


class Handler(http.server.BaseHTTPRequestHandler):
    """`/NAME/ARGUMENT` calls `serve_NAME`. Any other path is one of the server's pages."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.seen.append(self)
        self.server.paths.append(self.path)
        name, _, argument = self.path[1:].partition("/")
        if hasattr(self, f"serve_{name}"):
            getattr(self, f"serve_{name}")(unquote(argument))
        elif self.path in self.server.pages:
            self.send(self.server.pages[self.path], **self.server.headers)
        else:
            self.send(b"", 404)

    do_POST = do_GET

    def log_message(self, *_):
        pass

    def send(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "text/html", **headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def read_body(self):
        if "Content-Length" in self.headers:
            return self.rfile.read(int(self.headers["Content-Length"]))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def serve_say(self, text):
        self.send(text.encode())

    def serve_digest(self, _):
        self.send(hashlib.sha256(self.read_body()).hexdigest().encode())

    def serve_large(self, _):
        self.send(LARGE)

    def serve_chunked(self, _):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for start in range(0, len(LARGE), 99_999):
            chunk = LARGE[start : start + 99_999]
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def serve_unmeasured(self, _):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + LARGE)
        self.close_connection = True

    def serve_broken(self, _):
        """Resets the connection within a response that has no length."""
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nhalf")
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.rfile.close()
        self.connection.close()
        self.close_connection = True

    def serve_redirect(self, url):
        self.send(b"", 302, Location=url)

    def serve_upgrade(self, _):
        """Tells what was asked for, and then echoes one line."""
        asked = f"{self.headers['Connection']} {self.headers['Upgrade']}"
        self.wfile.write(f"HTTP/1.1 101 {asked}\r\nConnection: Upgrade\r\n\r\n".encode())
        self.wfile.write(self.rfile.readline())
        self.close_connection = True

    def serve_unwanted(self, _):
        self.send(b"too large", 413, Connection="close")


class Server(http.server.ThreadingHTTPServer):
    """`seen` has the handler of each request, which is the same for all on one connection."""

    request_queue_size = 512

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.seen, self.paths, self.pages, self.headers = [], [], {}, {}
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        self.flag = f"--allow-host={self.host}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)


@contextlib.contextmanager
def serving(certificate=None):
    with Server(certificate) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
