"""A forked process that runs a loader's callbacks, one job at a time.

The two sides take turns. A message is a pickle and its out-of-band buffers, written into a piece of
shared memory that has no name, and so ends with the last process that has it open. A socket carries
only the sizes. The receiver copies the buffers out, without the GIL, and so owns its arrays.
"""

import contextlib
import copyreg
import gc
import io
import os
import pickle
import select
import signal
import socket
import struct
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from shardfeed import _core
from shardfeed._callbacks.steps import Callbacks, Task, describe
from shardfeed.batch import reduce_tensor
from shardfeed.errors import CancelledError, WorkerError

POLL_SECONDS = 0.1  # how often a wait looks for a reason to give up
_HEADER = struct.Struct("QQ")  # the pickle's size, and the number of buffers
_MAX_VECTOR = 1024  # Linux's IOV_MAX


def _transfer(move: Callable[..., int], memory: int, parts: list[Any], offset: int) -> None:
    """Calls os.preadv() or os.pwritev() until all the parts have been moved."""
    views = [memoryview(part) for part in parts if len(part)]
    first = 0
    while first < len(views):
        moved = move(memory, views[first : first + _MAX_VECTOR], offset)
        if not moved:
            raise EOFError
        offset += moved
        while first < len(views) and moved >= len(views[first]):
            moved -= len(views[first])
            first += 1
        if moved:
            views[first] = views[first][moved:]


class _Channel:
    """One side's end. The memory has the buffers' sizes, then the pickle, then the buffers."""

    def __init__(self, connection: socket.socket, memory: int) -> None:
        self.connection, self.memory = connection, memory
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)

    def send(self, message: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        payload = io.BytesIO()
        pickler = pickle.Pickler(payload, protocol=5, buffer_callback=buffers.append)
        if torch := sys.modules.get("torch"):
            pickler.dispatch_table = copyreg.dispatch_table | {torch.Tensor: reduce_tensor}
        pickler.dump(message)
        views = [buffer.raw() for buffer in buffers]
        sizes = struct.pack(f"{len(views)}Q", *map(len, views))
        _transfer(os.pwritev, self.memory, [sizes, payload.getbuffer(), *views], 0)
        self.connection.sendall(_HEADER.pack(payload.tell(), len(views)), socket.MSG_NOSIGNAL)

    def has_message(self) -> bool:
        """Waits a moment for a message, or for the other side to close."""
        return bool(self._poll.poll(POLL_SECONDS * 1000))

    def receive(self) -> Any:
        header = self.connection.recv(_HEADER.size, socket.MSG_WAITALL)
        if len(header) < _HEADER.size:
            raise ConnectionResetError
        payload_size, count = _HEADER.unpack(header)
        sizes, payload = bytearray(8 * count), bytearray(payload_size)
        _transfer(os.preadv, self.memory, [sizes, payload], 0)
        numpy = sys.modules["numpy"]
        buffers = [numpy.empty(size, numpy.uint8) for size in struct.unpack(f"{count}Q", sizes)]
        _transfer(os.preadv, self.memory, buffers, len(sizes) + payload_size)
        return pickle.loads(payload, buffers=buffers)

    def close(self) -> None:
        self.connection.close()
        os.close(self.memory)


def _rebuild_exception(kind: type[BaseException], args: Any, attributes: Any) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(attributes)
    return error


class _WithoutInit:
    """Pickles as an exception that is made without a call of its __init__()."""

    def __init__(self, kind: type[BaseException], args: Any, attributes: Any) -> None:
        self.parts = kind, args, attributes

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild_exception, self.parts


def _portable(error: BaseException) -> Any:
    """Something that unpickles as `error`, or as near as can be, with its traceback in a note."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    error.add_note(f"in a worker process, at:\n{frames.rstrip()}")
    for candidate in (error, _WithoutInit(type(error), error.args, vars(error))):
        with contextlib.suppress(Exception):
            if str(pickle.loads(pickle.dumps(candidate))) == str(error):
                return candidate
    with contextlib.suppress(Exception):
        only_text = _WithoutInit(type(error), (str(error),), {"__notes__": error.__notes__})
        pickle.dumps(only_text)
        return only_text
    substitute = RuntimeError(f"{type(error).__qualname__}: {error}")
    substitute.__notes__ = error.__notes__
    return substitute


def _answer(channel: _Channel, callbacks: Callbacks) -> None:
    method, tasks = channel.receive()
    result, failure, start = None, None, time.perf_counter_ns()
    try:
        result = getattr(callbacks, method)(tasks)
        for task in tasks:
            if task.error is not None:
                task.error = _portable(task.error)
    except BaseException as error:
        failure = _portable(error)
    nanoseconds = time.perf_counter_ns() - start
    _flush_output()
    try:
        channel.send((result, failure, nanoseconds))
    except Exception as error:
        problem = f"cannot send the result for {describe(tasks)} from a worker process ({error})"
        remedy = 'return what can be pickled, or use map_mode="thread"'
        channel.send((None, WorkerError(f"{problem}; {remedy}"), nanoseconds))


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _prepare_child() -> None:
    # Collecting the parent's garbage would run its finalisers, which may call CUDA.
    gc.freeze()
    # A signal for the whole job is the parent's to handle: it may want to save a state first.
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, lambda *_: None)
    # OpenMP's threads did not survive the fork, and waiting for them would hang.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


def _serve(channel: _Channel, callbacks: Callbacks, parent: int, mask: set[Any]) -> NoReturn:
    """Ends with os._exit(), since the exit handlers and open files are the parent's."""
    try:
        _prepare_child()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        while os.getppid() == parent:
            if channel.has_message():
                _answer(channel, callbacks)
    except ConnectionError:
        pass
    except BaseException:
        traceback.print_exc()
        _flush_output()
    finally:
        os._exit(1)


@contextlib.contextmanager
def holding_ctrl_c() -> Iterator[None]:
    """Python drops an exception that is raised in a fork hook. Blocking the signal in this
    thread leaves it to the others, so its handler is called afterwards."""
    handler, arrived = signal.getsignal(signal.SIGINT), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    try:
        signal.signal(signal.SIGINT, lambda _, frame: arrived.append(frame))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if arrived:
        handler(signal.SIGINT, arrived[0])


class Process:
    """The parent's side. After it is made, only one thread uses it."""

    def __init__(self, callbacks: Callbacks, stopped: threading.Event) -> None:
        self.nanoseconds = 0
        self._stopped = stopped
        self._ending: str | None = None  # how it ended, once it has been reaped
        ours, theirs = socket.socketpair()
        ours.setblocking(True)
        theirs.setblocking(True)
        self._channel = _Channel(ours, _core.shared_memory())
        with theirs:
            try:
                self._pid = self._fork(theirs, callbacks)
            except BaseException:
                self._channel.close()
                raise

    def _fork(self, theirs: socket.socket, callbacks: Callbacks) -> int:
        """Signals are blocked until the child has replaced the parent's handlers."""
        parent, mask = os.getpid(), signal.pthread_sigmask(signal.SIG_BLOCK, ())
        _flush_output()
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            # Python warns of any fork with threads. The child uses none of the library's objects.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                pid = os.fork()
            if pid == 0:
                self._channel.connection.close()
                _serve(_Channel(theirs, self._channel.memory), callbacks, parent, mask)
            return pid
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _has_ended(self, flags: int) -> bool:
        if self._ending is None:
            try:
                pid, status = os.waitpid(self._pid, flags)
            except ChildProcessError:  # the program reaps its children itself
                self._ending = "ended"
                return True
            code = os.waitstatus_to_exitcode(status)
            if pid and code < 0:
                self._ending = f"was killed by signal {-code} ({signal.strsignal(-code)})"
            elif pid:
                self._ending = f"exited with status {code}"
        return self._ending is not None

    def _kill(self) -> None:
        if not self._has_ended(os.WNOHANG):
            os.kill(self._pid, signal.SIGKILL)
            self._has_ended(0)

    def _exchange(self, request: Any) -> Any:
        """A child of the worker may keep its socket open, so this also watches the process."""
        self._channel.send(request)
        while not self._channel.has_message():
            if self._stopped.is_set():
                raise CancelledError("the loader was closed")
            if self._has_ended(os.WNOHANG):
                raise ConnectionResetError
        return self._channel.receive()

    def call(self, method: str, tasks: list[Task]) -> Any:
        try:
            result, failure, nanoseconds = self._exchange((method, tasks))
        except ConnectionError:
            self._kill()
            raise WorkerError(
                f"a worker process {self._ending} before it had finished {describe(tasks)}; "
                "check for a lack of memory, or set `map_workers=0` to debug the callback"
            ) from None
        self.nanoseconds += nanoseconds
        if failure is not None:
            raise failure
        return result

    def close(self) -> None:
        self._kill()
        self._channel.close()
