"""Compiling plain functions and structs' methods into kernels, with numba."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable

from saol_es.reducer.compiler.cache import KernelCache
from saol_es.reducer.compiler.sources import fingerprint
from saol_es.reducer.compiler.structs import Struct

F = TypeVar("F", bound=Callable[..., Any])


class _LinkOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A step's code, which is optimised and made machine code only as part of a kernel.

    numba would do both again at every depth of call, which takes three times as long in all.
    """

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # It keeps a copy for the callers.
        self._finalized = False
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"


class _StepCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing_context: Any, context: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing_context, context, _LinkOnlyLibrary(context.codegen(), "step"), *rest)


# Steps allocate nothing, so they count no references; and they divide as numpy does, with no checks.
STEP_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "forceinline": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _StepCompiler,
}


def step(function: F) -> F:
    """Let kernels call a plain function, which still runs as Python everywhere else."""
    register_jitable(**STEP_OPTIONS)(function)
    return function


def compiled(function: F) -> F:
    """A kernel that releases the GIL, compiled on its first call. Define the steps that it calls above it."""
    return compile_kernel(function, function.__qualname__)


def compile_kernel(function: F, subject: str, *structs: type[Struct], **options: Any) -> F:
    """Compile and cache a function that runs these structs' methods. `subject` names it to a waiting user."""
    if is_disabled():
        return function
    # The name reaches the kernel's symbols and its file in the cache, so no two kernels can be confused.
    renamed = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    renamed.__qualname__ = (
        f"{function.__name__}_{fingerprint(function, *(one.title for one in structs))[:24]}"
    )
    kernel = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(renamed)
    kernel._cache = KernelCache(renamed, subject)
    return kernel  # type: ignore[no-any-return]


def is_disabled() -> bool:
    return bool(numba.config.DISABLE_JIT)
