"""Servers on loopback: nginx, and a small one of our own that misbehaves on request."""

import atexit
import contextlib
import http.server
import os
import re
import shutil
import socket
import struct
import subprocess
import threading
import types
import urllib.parse
import zlib
from pathlib import Path

from kit import until

_held_ports = contextlib.ExitStack()
atexit.register(_held_ports.close)


def free_port():
    """The port stays bound, but not listening, until the tests end. So the system gives it to no
    other socket, and a server that names it can still listen on it."""
    holder = _held_ports.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(command, port, **how):
    with open("server.log", "ab") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, **how)
    try:
        until(lambda: is_listening(port) or process.poll() is not None)
        assert process.poll() is None, Path("server.log").read_text()
        yield
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def nginx():
    """Serve the working directory, with PUT, over HTTP and HTTPS."""
    here, plain, secure = os.getcwd(), free_port(), free_port()
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key"]
    command = ["openssl", "req", "-x509", *key, *subject, "-out", "cert"]
    subprocess.run(command, check=True, capture_output=True)
    folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    Path("nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            log_format short "$connection $request_method $status"; access_log access.log short;
            {" ".join(f"{name}_temp_path tmp;" for name in folders)}
            server {{
                listen 127.0.0.1:{plain}; listen 127.0.0.1:{secure} ssl;
                ssl_certificate cert; ssl_certificate_key key;
                root "{here}"; dav_methods PUT; client_max_body_size 0;
                location /whole/ {{ alias "{here}/"; max_ranges 0; }}
                location /down/ {{ return 302 http://127.0.0.1:{plain}/; }}
            }}
        }}""")
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    with running([program, "-p", here, "-c", "nginx.conf", "-e", "stderr"], secure):
        yield f"http://127.0.0.1:{plain}", f"https://127.0.0.1:{secure}"


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urllib.parse.urlsplit(self.path)
        self.name = urllib.parse.unquote(url.path)[1:]
        self.query = dict(urllib.parse.parse_qsl(url.query, keep_blank_values=True))
        self.server.log.append(
            types.SimpleNamespace(method=self.command, path=self.path, headers=self.headers)
        )
        self.server.behave(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_CONNECT = answer

    def reply(self, code, body=b"", headers=(), cut=None, how="close"):
        """Send only `cut` bytes, if that is given, and then close, reset or stall."""
        body = body.encode() if isinstance(body, str) else body
        self.send_response(code)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:cut])
            self.server.sent.append(len(body[:cut]))
        if cut is not None and cut < len(body):
            self.close_connection = True
            if how == "stall":
                self.server.stopping.wait()
            elif how == "reset":
                self.connection.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
                self.rfile.close()
                self.connection.close()

    def serve(self, path=None, ranges=True, headers=(), **faults):
        path = Path(path or self.name)
        if not path.is_file():
            return self.reply(404, "<Error><Code>NoSuchKey</Code></Error>")
        data = path.read_bytes()
        headers = {"ETag": f'"{zlib.crc32(data)}"', **dict(headers)}
        asked = ranges and re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not asked:
            return self.reply(200, data, headers, **faults)
        first, last = int(asked[1]), min(int(asked[2] or len(data)), len(data) - 1)
        if first >= len(data):
            return self.reply(416, headers={"Content-Range": f"bytes */{len(data)}"})
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return self.reply(206, data[first : last + 1], headers, **faults)


class Server(http.server.ThreadingHTTPServer):
    """Serves the working directory, until `behave` is replaced."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=True)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.log, self.sent = [], []
        self.behave = Handler.serve
        self.stopping = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)  # without looking up our own name
        self.server_address = self.socket.getsockname()

    def handle_error(self, *_):
        pass  # clients hang up on purpose

    def stop(self):
        self.stopping.set()
        self.shutdown()
        self.socket.close()
