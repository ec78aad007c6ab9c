"""A child process as a file, under webdataset's name."""

import subprocess
from collections.abc import Iterable
from typing import Any, Self

from shardfeed.errors import StorageError, UsageError

PIPE = subprocess.PIPE


class Pipe:
    """Reads a command's output or writes its input, and raises if it fails.

    `args` and `kw` go to subprocess.Popen. `timeout` bounds the wait for its end.
    """

    def __init__(
        self,
        *args: Any,
        mode: str | None = None,
        timeout: float = 7200.0,
        ignore_errors: bool = False,
        ignore_status: Iterable[int] = [],  # noqa: B006 (it is only copied)
        **kw: Any,
    ) -> None:
        if not mode or mode[0] not in "rw":
            raise UsageError(f"`mode` cannot be {mode!r}: it takes rb or wb")
        self.args, self.timeout = (args, kw), timeout
        self.ignore_errors, self.ignore_status = ignore_errors, [0, *ignore_status]
        self.status: int | None = None
        end = "stdout" if mode[0] == "r" else "stdin"
        self.proc = subprocess.Popen(*args, **kw | {end: PIPE})
        self.stream = getattr(self.proc, end)

    def __str__(self) -> str:
        """Only the program, since its arguments may hold a secret."""
        command: Any = self.proc.args
        words = command if isinstance(command, list | tuple) else str(command).split()
        return f"<Pipe {next((word for word in words if '=' not in str(word)), '')}>"

    def check_status(self) -> None:
        """Raises if the command has failed, and does not wait for it."""
        if self.proc.poll() is not None:
            self.wait_for_child()

    def wait_for_child(self) -> None:
        self.status = self.proc.wait(self.timeout)
        if self.status not in self.ignore_status and not self.ignore_errors:
            raise StorageError(f"{self}: exit {self.status}; the command's messages say why")

    def read(self, *args: Any, **kw: Any) -> Any:
        data = self.stream.read(*args, **kw)
        size = args[0] if args else -1
        if size is None or size < 0 or (size and not data):
            self.wait_for_child()  # or a command that failed would look like a short file
        else:
            self.check_status()
        return data

    def write(self, *args: Any, **kw: Any) -> Any:
        count = self.stream.write(*args, **kw)
        self.check_status()
        return count

    def readLine(self, *args: Any, **kw: Any) -> Any:
        line = self.stream.readline(*args, **kw)
        self.check_status()
        return line

    def close(self) -> None:
        if not self.stream.closed:
            self.stream.close()
            self.wait_for_child()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
