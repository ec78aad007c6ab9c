"""A value that a process shares with the workers that it forks or spawns."""

import mmap
import multiprocessing.context
from typing import Any


class SharedByte:
    """A number from 0 to 255. Pickling copies it, unless that is to spawn a process."""

    def __init__(self, value: int = 0) -> None:
        self._memory: Any = mmap.mmap(-1, 1)  # a forked process shares it, and it needs no file
        self.value = value

    @property
    def value(self) -> int:
        return int(self._memory[0])

    @value.setter
    def value(self, value: int) -> None:
        self._memory[0] = value

    def __reduce__(self) -> tuple[Any, ...]:
        if multiprocessing.context.get_spawning_popen() is None:
            return SharedByte, (self.value,)
        if isinstance(self._memory, mmap.mmap):
            self._memory = multiprocessing.RawArray("B", [self.value])
        return SharedByte, (self.value,), vars(self)
