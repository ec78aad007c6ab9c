"""Serve the corpus on loopback: with nginx, and as a distant object store would."""

from __future__ import annotations

import contextlib
import http.server
import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

FIRST_BYTE_SECONDS = 0.05
BYTES_PER_SECOND = 10e6  # on each connection
PIECE = 128 << 10
NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")


@contextlib.contextmanager
def nginx(root: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        names = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        Path(folder, "conf").write_text(f"""
            daemon off; master_process off; pid pid; events {{}}
            http {{
                access_log off; sendfile on; {" ".join(f"{n}_temp_path tmp;" for n in names)}
                server {{ listen 127.0.0.1:{port}; root "{root.resolve()}"; }}
            }}""")
        process = subprocess.Popen([str(NGINX), "-p", folder, "-c", "conf", "-e", "stderr"])
        try:
            while not Path(folder, "pid").exists() and process.poll() is None:
                time.sleep(0.01)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
            process.wait()


@contextlib.contextmanager
def distant(root: Path) -> Iterator[str]:
    """No piece is sent before its time, so a connection never gets ahead of its rate."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def log_message(self, format: str, *args: object) -> None:
            pass

        def do_GET(self) -> None:
            began = time.monotonic() + FIRST_BYTE_SECONDS
            with open(root / self.path[1:], "rb") as file:
                size = os.fstat(file.fileno()).st_size
                asked = re.findall(r"\d+", self.headers["Range"])
                first, end = int(asked[0]), min(int(asked[1]) + 1, size)
                time.sleep(FIRST_BYTE_SECONDS)
                self.send_response(206)
                self.send_header("Content-Length", str(end - first))
                self.send_header("Content-Range", f"bytes {first}-{end - 1}/{size}")
                self.end_headers()
                for at in range(first, end, PIECE):
                    count = min(PIECE, end - at)
                    due = began + (at + count - first) / BYTES_PER_SECOND
                    time.sleep(max(0.0, due - time.monotonic()))
                    self.connection.sendfile(file, at, count)

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()
