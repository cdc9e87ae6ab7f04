"""The workers of a command, which has its process to itself."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from facemill.api.running import local_runner

if TYPE_CHECKING:
    from facemill.pipelines.jobs import Executor


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ImportError(name)


@contextmanager
def command_runner(workers: int | None, preload: Sequence[str]) -> Iterator["Executor"]:
    """Where pandas is installed, pyarrow's first array imports it, for a tenth of a second. No command gives it any."""
    with local_runner(workers, preload) as executor:
        import pyarrow as pa

        sys.meta_path.insert(0, finder := _NoPandas())
        pa.array([])  # it looks only once
        sys.meta_path.remove(finder)
        yield executor
