"""A disk cache of kernels that is never stale."""

import hashlib
import logging
import re
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (tiepoint[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class SourceKeyedCache(FunctionCache):
    """Numba's cache watches the kernel's own file alone; this one watches all source that can end up in it.

    Each signature has files of its own, so processes that compile different ones cannot mix up their entries.
    """

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        self._select_file(signature)
        rtsys.initialize(target_context)  # all that machine code needs; the base class imports the whole compiler
        if (loaded := self._load_overload(signature, target_context)) is None:
            logging.getLogger(__name__).info("Compiling %s", self._py_func.__name__)
        return loaded

    def save_overload(self, signature: Any, data: Any) -> None:
        self._select_file(signature)
        super().save_overload(signature, data)

    def _select_file(self, signature: Any) -> None:
        modules = sorted({self._py_func.__module__, *_defining_modules(signature)})
        sources = sorted(_reachable_sources(modules))
        name = _digest(repr((signature, modules, numba.config.CPU_NAME)).encode())
        stamp = self._impl.locator.get_source_stamp(), _digest(b"".join(map(_read, sources)))
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}-{name}", stamp)


def _defining_modules(argument_types: Any) -> set[str]:
    """The modules of the NamedTuple classes among the arguments, whose methods are compiled into the kernel."""
    tuples = [each for each in argument_types if isinstance(each, types.BaseTuple)]
    named = {each.instance_class.__module__ for each in tuples if isinstance(each, types.BaseNamedTuple)}
    return named.union(*map(_defining_modules, tuples))


def _reachable_sources(modules: list[str]) -> set[Path]:
    found: set[Path] = set()
    pending = [path for module in modules for path in _source_of(module)]
    while pending:
        if (path := pending.pop()) not in found:
            found.add(path)
            pending += _imported_sources(path)
    return found


@cache
def _imported_sources(path: Path) -> list[Path]:
    sources = []
    for module, names in _IMPORT.findall(_read(path).decode()):
        for name in re.findall(r"\w+", names):
            sources += _source_of(f"{module}.{name}") or _source_of(module)
    return sources


@cache
def _source_of(module: str) -> list[Path]:
    stem = _SOURCE_ROOT.joinpath(*module.split("."))
    return [path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()]


@cache
def _read(path: Path) -> bytes:
    return path.read_bytes()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
