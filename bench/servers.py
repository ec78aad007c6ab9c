"""Serve the corpus on loopback: with nginx, as a distant object store would, and badly."""

from __future__ import annotations

import contextlib
import http.server
import itertools
import multiprocessing
import os
import random
import re
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

FIRST_BYTE_SECONDS = 0.05
BYTES_PER_SECOND = 10e6  # on each connection
OUTAGE_SECONDS = 45
PIECE = 128 << 10
NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")


@contextlib.contextmanager
def nginx(root: Path, certificate: Path | None = None, settings: str = "") -> Iterator[str]:
    """`certificate` is a file that has the key too, for HTTPS."""
    if certificate:
        settings += f'ssl_certificate "{certificate}"; ssl_certificate_key "{certificate}";'
    listen = " ssl" if certificate else ""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        names = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        Path(folder, "conf").write_text(f"""
            daemon off; master_process off; pid pid; events {{}}
            http {{
                access_log off; sendfile on; {" ".join(f"{n}_temp_path tmp;" for n in names)}
                server {{ listen 127.0.0.1:{port}{listen}; root "{root.resolve()}"; {settings} }}
            }}""")
        process = subprocess.Popen([str(NGINX), "-p", folder, "-c", "conf", "-e", "stderr"])
        try:
            while not Path(folder, "pid").exists() and process.poll() is None:
                time.sleep(0.01)
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{port}"
        finally:
            process.terminate()
            process.wait()


class Counts:
    """What a server has done, in memory that its parent shares."""

    def __init__(self) -> None:
        self.served, self.refused, self.offsets, self.bytes = (
            multiprocessing.Value("q", 0) for _ in range(4)
        )

    def add(self, name: str, amount: int = 1) -> None:
        counter = getattr(self, name)
        with counter.get_lock():
            counter.value += amount


class Ranges(http.server.BaseHTTPRequestHandler):
    """Serves the range that is asked for."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    root: Path
    counts: Counts

    def log_message(self, format: str, *args: object) -> None:
        pass

    def admit(self) -> bool:
        return True

    def before_piece(self, sent: int) -> bool:
        """`sent` counts that piece. False drops the connection."""
        return True

    def refuse(self, code: int) -> bool:
        self.send_response(code)
        self.send_header("Content-Length", "0")
        self.end_headers()
        return False

    def reset(self) -> bool:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
        self.rfile.close()
        self.connection.close()
        return False

    def do_GET(self) -> None:
        if not self.admit():
            self.counts.add("refused")
            return
        self.counts.add("served")
        self.counts.add("offsets", ".idx" in self.path)
        with open(self.root / self.path[1:].partition("?")[0], "rb") as file:
            size = os.fstat(file.fileno()).st_size
            asked = re.findall(r"\d+", self.headers["Range"])
            first, end = int(asked[0]), min(int(asked[1]) + 1, size)
            self.send_response(206)
            self.send_header("Content-Length", str(end - first))
            self.send_header("Content-Range", f"bytes {first}-{end - 1}/{size}")
            self.end_headers()
            for at in range(first, end, PIECE):
                count = min(PIECE, end - at)
                if not self.before_piece(at + count - first):
                    self.close_connection = True
                    return
                self.connection.sendfile(file, at, count)
                self.counts.add("bytes", count)


class Distant(Ranges):
    """No piece is sent before its time, so a connection never gets ahead of its rate."""

    def admit(self) -> bool:
        self.began = time.monotonic() + FIRST_BYTE_SECONDS
        time.sleep(FIRST_BYTE_SECONDS)
        return True

    def before_piece(self, sent: int) -> bool:
        time.sleep(max(0.0, self.began + sent / BYTES_PER_SECOND - time.monotonic()))
        return True


class SlowTail(Distant):
    """One request in 100 takes 5 seconds more."""

    numbers = itertools.count(1)

    def admit(self) -> bool:
        if next(self.numbers) % 100 == 30:
            time.sleep(5)
        return super().admit()


class Throttled(Ranges):
    """Serves `rate` requests in each second, and answers the rest with 429."""

    rate = 5
    lock = threading.Lock()
    second, used = 0, 0

    def admit(self) -> bool:
        state, now = type(self), int(time.monotonic())
        with self.lock:
            state.used = state.used + 1 if now == state.second else 1
            state.second = now
            has_room = state.used <= self.rate
        return has_room or self.refuse(429)


class Down(Ranges):
    """Answers 503 for OUTAGE_SECONDS, from its tenth request on."""

    numbers = itertools.count(1)
    until = 0.0

    def fail(self) -> bool:
        return self.refuse(503)

    def admit(self) -> bool:
        if next(self.numbers) == 10:
            type(self).until = time.monotonic() + OUTAGE_SECONDS
        return time.monotonic() >= self.until or self.fail()


class Resetting(Down):
    def fail(self) -> bool:
        return self.reset()


class Faulty(Throttled):
    """Refuses one request in 20, delays one in 100, and drops the connection before one piece in
    50. In each minute it also throttles for 10 seconds, and resets every connection for 3."""

    rate = 20

    def admit(self) -> bool:
        second, chance = time.monotonic() % 60, random.random()
        if second < 3:
            return self.reset()
        if 30 < second < 40 and not super().admit():
            return False
        if chance > 0.99:
            time.sleep(5)
        return chance >= 0.05 or self.refuse(503)

    def before_piece(self, sent: int) -> bool:
        return random.random() > 0.02


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_: object) -> None:
        """Readers hang up on what they no longer need."""


@contextlib.contextmanager
def serving(kind: type[Ranges], root: Path, counts: Counts | None = None) -> Iterator[str]:
    """In a process of its own, so that its threads and descriptors are not the reader's."""
    handler = type("Handler", (kind,), {"root": root, "counts": counts or Counts()})
    with Server(("127.0.0.1", 0), handler) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            process.terminate()
            process.join()
