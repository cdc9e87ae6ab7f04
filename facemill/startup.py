"""Sparing each command the half second that libraries would spend on what it never uses."""

import gc
import os
import sys


class _NoPandas:
    """pyarrow imports pandas wherever it is installed. torch and Prefect, which are slow to start anyway, may too."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas" and not sys.modules.keys() & {"torch", "prefect"}:
            raise ModuleNotFoundError("facemill's commands do not load pandas", name=name)


def start_lean() -> None:
    sys.meta_path.insert(0, _NoPandas())
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # looking for them reads every package's metadata
    gc.set_threshold(20_000)  # importing makes many objects and no garbage
