"""A value that a process shares with the workers that it forks or spawns."""

import mmap
import os
import weakref
from typing import Any


class SharedByte:
    """A number from 0 to 255. Pickling copies it, unless that is to spawn a process."""

    def __init__(self, value: int = 0) -> None:
        self._memory = mmap.mmap(-1, 1)  # a forked process shares it without a file
        self._descriptor: int | None = None
        self.value = value

    @property
    def value(self) -> int:
        return self._memory[0]

    @value.setter
    def value(self, value: int) -> None:
        self._memory[0] = value

    def _map_file(self, descriptor: int) -> None:
        weakref.finalize(self, os.close, descriptor)
        self._descriptor, self._memory = descriptor, mmap.mmap(descriptor, 1)

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing import context, reduction  # slow to import, and seldom needed

        if context.get_spawning_popen() is None:
            return SharedByte, (self.value,)
        descriptor = self._descriptor
        if descriptor is None:
            descriptor = _temporary_file(bytes([self.value]))
            self._map_file(descriptor)
        return SharedByte, (), reduction.DupFd(descriptor)

    def __setstate__(self, inherited: Any) -> None:
        self._map_file(inherited.detach())


def _temporary_file(content: bytes) -> int:
    import tempfile

    with tempfile.TemporaryFile() as file:
        file.write(content)
        return os.dup(file.fileno())
