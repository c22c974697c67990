"""The options that evodb gives Numba, and that Numba does not promise to keep."""

import numba
import numpy as np
import pytest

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


def test_a_lean_kernel_counts_no_references(llvm):
    assert "@NRT_decref" in llvm(jit.kernel)
    assert "@NRT_decref" not in llvm(jit.lean_kernel)


def test_what_is_compiled_ahead_is_what_fit_calls():
    x = np.random.default_rng(0).uniform(1, 5, (50, 3))
    evodb.fit(x, np.sin(x[:, 0]) / x[:, 1] + x[:, 2], generations=3, seed=1)
    for kernel, types in later_kernels():
        assert types in kernel.signatures, kernel
