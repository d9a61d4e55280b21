"""Each private part of Numba that `tiepoint.jit` overrides or calls, by its effect on the compiled code.

Numba ignores an override that it no longer calls, and the result is only slower or less repeatable. So these must
pass, with the cache's tests, before the cap on its version is raised.
"""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest

from tiepoint.jit import inlined, jitable, jitable_methods, kernel, linking, uncounted, uncounted_kernel
from tiepoint.jit.intrinsics import CACHE_LINE_BYTES, VECTOR, address_of, borrowed, caller_of, scratch


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


@pytest.fixture
def libraries(monkeypatch):
    """Numba's library of each function that is compiled, by the function's name."""
    found, add = {}, linking.JITCodeLibrary.add_ir_module

    def record(library, module):
        if found.setdefault(library.name.rpartition(".")[2], library) is library and not hasattr(library, "emitted"):
            library.emitted = str(module)  # the function itself, before it is optimised or wrapped
        add(library, module)

    monkeypatch.setattr(linking.JITCodeLibrary, "add_ir_module", record)
    return found


def linkages(library, name):
    """Of the functions of that name which the library defines."""
    functions = library._final_module.functions
    return {each.linkage.name for each in functions if name in each.name and not each.is_declaration}


def as_ours(function):
    function.__module__ = "tiepoint"
    return function


@pytest.fixture
def calling_a_callee(libraries):
    @jitable
    @as_ours
    def tangle(x):
        if x < 0:
            print(x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x)  # too much code for LLVM to copy to two calls
        return 3 * x

    @kernel
    def caller(x):
        return tangle(x) + tangle(2 * x)

    assert caller(1.0) == 9
    return libraries


def test_a_kernel_shares_none_of_its_callees_with_other_kernels(calling_a_callee):
    assert linkages(calling_a_callee["caller"], "tangle") == {"internal"}


def test_a_callee_gets_no_machine_code_of_its_own(calling_a_callee):
    assert linkages(calling_a_callee["tangle"], "tangle") == {"available_externally"}


@pytest.mark.parametrize("decorator", [jitable, inlined])
def test_only_an_inlined_function_is_forced_into_its_callers(decorator, libraries):
    @decorator
    def callee(x):
        return x + 1

    assert kernel(lambda x: callee(x))(1) == 2
    assert ("alwaysinline" in libraries["callee"].get_llvm_str()) == (decorator is inlined)


def test_a_kernel_has_fast_maths_that_keeps_nan_and_no_lock_or_spare_wrapper(libraries):
    @kernel
    def divide(a, b):
        return a / b, np.isnan(a / b)

    assert divide(1.0, 0.0) == (np.inf, False) and divide(0.0, 0.0)[1]
    code = libraries["divide"].get_llvm_str()
    assert set(re.search(r"fdiv (.*?) double", code)[1].split()) == {"afn", "arcp", "contract", "nsz", "reassoc"}
    assert "PyEval_SaveThread" in code and "cfunc." not in code


@pytest.mark.parametrize(
    ("decorator", "is_counted"), [(kernel, True), (uncounted_kernel, False), (jitable, True), (uncounted, False)]
)
def test_uncounted_code_counts_no_references(decorator, is_counted, libraries):
    @decorator
    def choose(first, second, x):
        chosen = first if x > 0 else second
        return math.sin(chosen[0]) + math.sin(first[0])

    assert numba.njit(lambda *arguments: choose(*arguments))(np.zeros(1), np.zeros(1), 1) == 0
    assert bool(re.search(r"call void @.?NRT_incref", libraries["choose"].emitted)) == is_counted


@jitable_methods
class Scaled(NamedTuple):
    factor: float

    def times(self, x):
        return self.factor * x


def test_a_kernel_calls_the_methods_of_a_named_tuple():
    assert kernel(lambda scaled: scaled.times(4))(Scaled(1.5)) == Scaled(1.5).times(4) == 6


def test_a_borrowed_array_has_the_same_memory_and_no_owner():
    @kernel
    def fill(pair):
        same = borrowed(pair)[0]
        same[0] = pair[1]
        return same

    array = np.zeros(1)
    assert fill((array, 7.0)).base is None and array[0] == 7


def test_scratch_is_an_aligned_table_that_needs_no_allocator():
    @uncounted_kernel
    def use(x):
        table = scratch(2, 3)
        table[1, 2] = x
        return table[1, 2], table.shape, table.strides, table.ctypes.data

    *found, address = use(5.0)
    assert found == [5.0, (2, 3), (24, 8)] and address % CACHE_LINE_BYTES == 0


def test_a_call_by_address_passes_on_results_and_errors():
    @kernel
    def first(values):
        if len(values) == 0:
            raise IndexError("no values")
        return values[0]

    signature = numba.float64(VECTOR)
    call, address = caller_of(signature), address_of(first, signature)
    by_address = numba.njit(lambda address, values: call(address, (values,)))
    assert by_address(address, np.array([2.5])) == 2.5
    with pytest.raises(IndexError, match="no values"):
        by_address(address, np.empty(0))


def test_no_other_package_passes_a_private_option():
    """`make lint` keeps private imports out of them."""
    package = Path(linking.__file__).parents[1]
    users = {
        path.parent.name for path in package.rglob("*.py") if re.search(rb"\b_nrt\b|pipeline_class", path.read_bytes())
    }
    assert users == {"jit"}
