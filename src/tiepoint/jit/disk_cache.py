"""A disk cache of kernels that is never stale. Whatever goes wrong with it costs a compilation, and nothing more."""

import hashlib
import logging
import pickle
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import types
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from tiepoint.sources import PACKAGE, is_unchanged, was_present

_IMPORT = re.compile(r"^from (tiepoint[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_log = logging.getLogger(__name__)


def cache_for(function: Callable[..., Any]) -> Any:
    try:
        return SourceKeyedCache(function)
    except RuntimeError:  # Numba found no folder that it may write to
        return NullCache()


class SourceKeyedCache(FunctionCache):
    """Numba's cache watches the kernel's own file alone; this one watches all source that can end up in it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._own_source = self._impl.locator.get_source_stamp()

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # all that machine code needs; the base class imports the whole compiler
        if (entry := self._entry(signature, target_context.codegen())) and (payload := entry.read()):
            return self._impl.rebuild(target_context, pickle.loads(payload))
        _log.info("Compiling %s", self._py_func.__name__)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._impl.check_cachable(compiled) and (entry := self._entry(signature, compiled.codegen)):
            try:
                entry.write(dumps(self._impl.reduce(compiled)))
            except OSError as error:
                _warn_once(f"Compiled code cannot be saved ({error.strerror}), so the next run will compile it again.")

    def _entry(self, signature: Any, codegen: Any) -> "_Entry | None":
        """None once a source has changed under this process, whose code then matches no file."""
        modules = tuple(sorted({self._py_func.__module__, *_defining_modules(signature)}))
        sources = _reachable_sources(modules)
        if not all(map(is_unchanged, sources)):
            return None
        # A variant has a file of its own, which a newer version of the same variant replaces.
        variant = self._index_key(signature, codegen), modules, numba.config.BOUNDSCHECK
        name = f"{self._impl.filename_base}-{_digest(repr(variant).encode()).hex()[:16]}.nbc"
        version = numba.__version__, llvmlite.__version__, self._own_source, list(sources.values())
        return _Entry(Path(self.cache_path, name), repr((variant, version)).encode())


class _Entry:
    """One file, headed by a checksum of its key and content: a stale or damaged one is absent, and is never run."""

    def __init__(self, path: Path, key: bytes) -> None:
        self._path, self._key = path, key

    def read(self) -> bytes | None:
        try:
            content = self._path.read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return payload if checksum == _digest(self._key + payload) else None

    def write(self, payload: bytes) -> None:
        draft = self._path.with_name(f"{secrets.token_hex(8)}.tmp")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(_digest(self._key + payload) + payload)
            with suppress(PermissionError):  # on Windows, another process has the file open
                draft.replace(self._path)
        finally:
            draft.unlink(missing_ok=True)


def _defining_modules(argument_types: Any) -> set[str]:
    """The modules of the NamedTuple classes among the arguments, whose methods are compiled into the kernel."""
    tuples = [each for each in argument_types if isinstance(each, types.BaseTuple)]
    named = {each.instance_class.__module__ for each in tuples if isinstance(each, types.BaseNamedTuple)}
    return named.union(*map(_defining_modules, tuples))


@cache
def _reachable_sources(modules: tuple[str, ...]) -> dict[Path, bytes]:
    """The files of these modules and of all that they import, each with a hash of its content."""
    found: dict[Path, bytes] = {}
    pending = [path for module in modules for path in _source_of(module)]
    while pending:
        if (path := pending.pop()) not in found:
            found[path], imported = _digest_and_imports(path)
            pending += imported
    return found


@cache
def _digest_and_imports(path: Path) -> tuple[bytes, list[Path]]:
    content, imported = path.read_bytes() if is_unchanged(path) else b"", []
    for module, names in _IMPORT.findall(content.decode()):
        for name in re.findall(r"\w+", names):
            imported += _source_of(f"{module}.{name}") or _source_of(module)
    return _digest(content), imported


@cache
def _source_of(module: str) -> list[Path]:
    """By the files that were there at import, and by their exact names: `Scene` is not `scene.py` on any system."""
    stem = PACKAGE.parent.joinpath(*module.split("."))
    return [path for path in (stem.with_suffix(".py"), stem / "__init__.py") if was_present(path)]


@cache
def _warn_once(message: str) -> None:
    _log.warning(message)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
