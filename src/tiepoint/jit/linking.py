"""Each kernel is optimised once, as a whole, with its own copies of all the functions that it calls."""

from collections.abc import Callable
from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelLibrary(JITCodeLibrary):
    """Copies may round differently, so shared ones would make results depend on which kernel was compiled first."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr and function.name.startswith("_ZN8tiepoint"):
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class _CalleeLibrary(JITCodeLibrary):
    """Only ever copied into kernels. Numba would optimise it and make machine code again at each level of calls."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for copied, own in zip(self._shared_module.functions, self._final_module.functions, strict=True):
            if not own.is_declaration and own.linkage != Linkage.internal:
                copied.linkage, own.linkage = Linkage.linkonce_odr, Linkage.available_externally


class KernelCompiler(Compiler):
    library_class: type = _KernelLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class CalleeCompiler(KernelCompiler):
    library_class = _CalleeLibrary
