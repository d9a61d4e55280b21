"""A disk cache of kernels that is never stale, and whose contents do not depend on the order of compilation."""

import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import Linkage
from numba.core import types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (tiepoint[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class SelfContainedCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _SelfContainedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _SelfContainedLibrary(JITCodeLibrary):
    """A kernel calls its own copies of our functions. Each copy is optimised apart and may round differently, so
    sharing them would make results depend on which kernels were compiled and which loaded.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr and function.name.startswith("_ZN8tiepoint"):
                function.linkage = Linkage.internal
        super()._optimize_final_module()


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
