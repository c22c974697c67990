"""The options that evodb gives Numba, and that Numba does not promise to keep."""

import re

import numba
import numpy as np
import pytest
from numba.extending import register_jitable

import evodb
from evodb import jit
from evodb.engine.precompiling import later_kernels


def row_total(matrix):
    total = 0.0
    for value in matrix[0]:
        total += value
    return total


@pytest.fixture
def llvm(tmp_path_factory, monkeypatch):
    def compiled(decorator):
        # Numba cannot show code that it loaded from a cache, so each gets an empty one.
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        function = decorator(row_total)
        function.compile((numba.typeof(np.empty((1, 1))),))
        return function.inspect_llvm(function.signatures[0])

    return compiled


def test_only_the_wrappers_that_are_called_are_compiled(llvm):
    plain, kernel, reduction = map(llvm, (numba.njit, jit.kernel, jit.reduction))
    assert "@cfunc." in plain and "@cfunc." not in kernel
    assert "@_ZN7cpython" in kernel and "@_ZN7cpython" not in reduction


@pytest.mark.parametrize(("decorator", "calls"), [(register_jitable, 2), (jit.helper, 0)])
def test_a_helper_is_inlined_however_long_it_is(decorator, calls):
    @decorator
    def lengthy(matrix):
        total = 0.0
        for row in matrix:
            for value in row:
                total += np.sin(value) * np.cos(total) + np.exp(value * total) + np.tanh(value)
        return total

    caller = numba.njit(lambda matrix: lengthy(matrix) + lengthy(matrix[1:]))
    caller(np.ones((2, 2)))
    code = caller.inspect_llvm(caller.signatures[0])
    assert len(re.findall(r"call .*@\S*7lengthy", code)) == calls


def test_a_lean_kernel_counts_no_references(llvm):
    assert "@NRT_decref" in llvm(jit.kernel)
    assert "@NRT_decref" not in llvm(jit.lean_kernel)


def test_what_is_compiled_ahead_is_what_fit_calls():
    x = np.random.default_rng(0).uniform(1, 5, (50, 3))
    evodb.fit(x, np.sin(x[:, 0]) / x[:, 1] + x[:, 2], generations=3, seed=1)
    for kernel, types in later_kernels():
        assert types in kernel.signatures, kernel
