"""The user's own functions, named as `module:name` so that any process can import them."""

import importlib
import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from facemill.common.errors import FacemillError, UsageError
from facemill.pipelines.registry import sha256_of
from facemill.storage.records import ModelUse

PROVIDER = "plug-in"
UNKNOWN_TERMS = "supplied by the operator; terms unknown"
_LOADING = threading.RLock()
_imported_sha256: dict[str, str] = {}


class PluginError(FacemillError):
    """A plug-in failed. The traceback is part of the message, so that it survives the way back from a worker."""


@dataclass(frozen=True)
class Plugin:
    role: str
    name: str
    folder: str
    """The entry of `sys.path` that holds the module, which a worker may lack."""
    sha256: str
    """Of the module's file."""

    @classmethod
    def find(cls, role: str, name: str) -> "Plugin":
        """Look among the installed modules, then in the working folder. A plug-in that cannot be loaded fails here."""
        module = _import(role, name, str(Path.cwd()))
        file = Path(module.__file__ or "").absolute()
        folder = file.parents[module.__name__.count(".") + hasattr(module, "__path__")]
        plugin = cls(role, name, str(folder), sha256_of(file))
        plugin.load()
        return plugin

    @property
    def use(self) -> ModelUse:
        """For the manifest. The weights behind a detector or an embedder may restrict the dataset's use."""
        return ModelUse(
            name=self.name,
            sha256=self.sha256,
            licence=UNKNOWN_TERMS,
            commercial_use=self.role not in ("detector", "embedder"),
            provider=PROVIDER,
        )

    def load(self) -> Callable[..., Any]:
        """The function, or this process's one instance of the class."""
        with _LOADING:
            return _load(self)

    def __call__(self, argument: object) -> Any:
        function = self.load()
        with _blaming(self.role, self.name):
            result = function(argument)
            return list(result) if inspect.isgenerator(result) else result

    def wrong_result(self, result: object, expected: str) -> PluginError:
        return PluginError(f"The {self.role} plug-in {self.name} returned {result!r:.200}. It must return {expected}.")


def suspect_plugins(models: Mapping[str, ModelUse], label: str) -> None:
    """Call when a worker died. Nothing shows whether a plug-in or the source killed it, so no source is blamed."""
    if names := sorted({use.name for use in models.values() if use.provider == PROVIDER}):
        raise PluginError(
            f"A worker crashed or ran out of memory on {label}, with these plug-ins in use: {', '.join(names)}. "
            "To tell whether one of them is at fault, build the same input into a new dataset without them."
        )


@contextmanager
def _blaming(role: str, name: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        trace = traceback.TracebackException.from_exception(error)
        theirs = [frame for frame in trace.stack if frame.filename != __file__ and "importlib" not in frame.filename]
        trace.stack = traceback.StackSummary.from_list(theirs)
        raise PluginError(f"The {role} plug-in {name} failed.\n{''.join(trace.format()).rstrip()}") from error


def _import(role: str, name: str, folder: str) -> ModuleType:
    module_name = name.partition(":")[0]
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that the user's files never hide a library
    importlib.invalidate_caches()
    with _blaming(role, name):
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            if not f"{module_name}.".startswith(f"{error.name}."):
                raise
            module = None
    if not (module and getattr(module, "__file__", None)):
        raise UsageError(
            f"The {role} plug-in {name} was not found: no module {module_name} is installed or lies in {folder}. "
            "Every machine that builds needs it."
        )
    return module


@cache
def _load(plugin: Plugin) -> Callable[..., Any]:
    module = _import(plugin.role, plugin.name, plugin.folder)
    attribute = plugin.name.partition(":")[2]
    if sha256_of(Path(module.__file__ or "")) != plugin.sha256:
        raise PluginError(f"The {plugin.role} plug-in {plugin.name} is not what the run began with: {module.__file__}.")
    with _blaming(plugin.role, plugin.name):
        # A notebook or a Dask worker outlives edits of the file.
        if _imported_sha256.get(module.__name__, plugin.sha256) != plugin.sha256 or not hasattr(module, attribute):
            importlib.reload(module)
        _imported_sha256[module.__name__] = plugin.sha256
        found = getattr(module, attribute, None)
        function: object = found() if inspect.isclass(found) else found
    if not callable(function):
        raise UsageError(f"The {plugin.role} plug-in {plugin.name} names no function in {module.__file__}.")
    return function
