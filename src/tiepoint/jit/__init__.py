"""How Python becomes machine code: the decorators. No other package touches the private parts of Numba or llvmlite."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numba
from numba.core import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, register_jitable

from tiepoint.jit.disk_cache import cache_for
from tiepoint.jit.linking import CalleeCompiler, KernelCompiler

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# Fast maths without "nnan" and "ninf", so that tests for NaN and infinity keep their meaning.
_FAST_MATHS = {"afn", "arcp", "contract", "nsz", "reassoc"}
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": _FAST_MATHS, "no_cfunc_wrapper": True}
_OF_CALLEES = _OPTIONS | {"pipeline_class": CalleeCompiler}
_jitable_functions: set[Callable[..., Any]] = set()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = cache_for(function)
    return dispatcher


def kernel_with(**options: bool) -> Callable[[Function], Function]:
    """`kernel`, with other options of Numba's `njit`."""

    def decorate(function: Function) -> Function:
        dispatcher: Any = kernel(function)
        dispatcher.targetoptions.update(options)
        return dispatcher

    return decorate


def uncounted_kernel(function: Function) -> Function:
    """As `kernel`, for a function that allocates nothing and is called too often to count references."""
    return kernel_with(_nrt=False)(function)


def jitable(function: Function) -> Function:
    """Let kernels call a function, which stays plain Python when Python calls it."""
    _jitable_functions.add(function)
    return register_jitable(**_OF_CALLEES)(function)


def inlined(function: Function) -> Function:
    """As `jitable`, but LLVM always merges the function into its callers: for the bodies of hot loops."""
    _jitable_functions.add(function)
    return register_jitable(forceinline=True, **_OF_CALLEES)(function)


def uncounted(function: Function) -> Function:
    """As `jitable`, for a function that allocates nothing and is called too often to count references."""
    return register_jitable(_nrt=False, **_OF_CALLEES)(function)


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
