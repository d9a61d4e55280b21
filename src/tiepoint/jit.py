"""How Python becomes machine code: the decorators, and a disk cache that is never stale."""

import hashlib
import inspect
import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite.binding import Linkage
from numba.core import types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# Fast maths without "nnan" and "ninf", so that tests for NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"afn", "arcp", "contract", "nsz", "reassoc"}}
_SOURCE_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from (tiepoint[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_jitable_functions: set[Callable[..., Any]] = set()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, pipeline_class=_SelfContainedCompiler, **OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = _SourceKeyedCache(function)
    return dispatcher


def jitable(function: Function) -> Function:
    """Let kernels call a function, which stays plain Python when Python calls it."""
    _jitable_functions.add(function)
    return register_jitable(**OPTIONS)(function)


def inlined(function: Function) -> Function:
    """As `jitable`, but LLVM always merges the function into its callers: for the bodies of hot loops."""
    _jitable_functions.add(function)
    return register_jitable(forceinline=True, **OPTIONS)(function)


def jitable_methods(cls: Class) -> Class:
    """Let kernels call the public methods of a NamedTuple class. A method may be marked `inlined`.

    A driver written against such methods is compiled once for each class, hits the disk cache, and also runs
    as plain Python on any object.
    """
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_") and member not in _jitable_functions:
            jitable(member)
    return cls


@infer_getattr
class _MethodsOfNamedTuples(AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        method = getattr(owner.instance_class, name, None)
        return types.BoundFunction(_method_template(method), owner) if method in _jitable_functions else None


@cache
def _method_template(method: Callable[..., Any]) -> type:
    """Type and lower `owner.method(...)` as the function call `method(owner, ...)`."""

    class Method(AbstractTemplate):
        key = (types.BaseNamedTuple, method)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            function = self.context.resolve_value_type(method)
            return self.context.resolve_function_type(function, (self.this, *arguments), keywords).as_method()

    @lower_builtin(Method.key, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = context.typing_context.resolve_value_type(method)
        implementation = context.get_function(function, signature)
        context.add_linking_libs(getattr(implementation, "libs", ()))
        return implementation(builder, values)

    return Method


class _SelfContainedCompiler(Compiler):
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


class _SourceKeyedCache(FunctionCache):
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
