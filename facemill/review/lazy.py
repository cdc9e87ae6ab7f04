"""A value that is worked out once, when it is first needed."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Lazy(Generic[T]):
    """The first thread to ask works it out, while the others wait for that one value only."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make, self._lock = make, threading.Lock()
        self.made: list[T] = []

    def __call__(self) -> T:
        with self._lock:
            if not self.made:
                self.made.append(self._make())
        return self.made[0]
