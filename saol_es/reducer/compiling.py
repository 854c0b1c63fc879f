"""Compiling kernels with numba, behind a disk cache that can be stale, damaged or missing at no risk."""

import hashlib
import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable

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

_REDUCER = Path(__file__).parent
_listeners: list[Callable[[str], object]] = []


def on_compile(callback: Callable[[str], object]) -> None:
    """Have `callback` told what is about to be compiled, whenever the cache does not hold it."""
    _listeners.append(callback)


def step(function: F) -> F:
    """Let kernels call a plain function, which still runs as Python everywhere else."""
    register_jitable(**STEP_OPTIONS)(function)
    return function


def compiled(function: F) -> F:
    """A kernel that releases the GIL, compiled on its first call.

    It may call steps from its own file: editing that file renews its cache.
    """
    return compile_kernel(function, function.__qualname__, _hash_files([Path(inspect.getfile(function))]))


def compile_kernel(function: F, subject: str, identity: str, **options: Any) -> F:
    """Compile and cache a function whose code is wholly determined by `subject` and `identity`."""
    if is_disabled():
        return function
    # numba tells cached functions apart by name alone, and watches only the file that defines them.
    renamed = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    fingerprint = hashlib.sha256(f"{function.__qualname__} {subject} {identity}".encode()).hexdigest()
    renamed.__qualname__ = f"{function.__name__}_{fingerprint[:24]}"
    kernel = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(renamed)
    kernel._cache = _ForgivingCache(renamed, subject)
    return kernel  # type: ignore[no-any-return]


def is_disabled() -> bool:
    return bool(numba.config.DISABLE_JIT)


def source_hash(definition: type) -> str:
    """A hash of the sources that a rule defined by this class can call: the shared ones, and its folder's."""
    return _SHARED_SOURCES + _hash_files(Path(inspect.getfile(definition)).parent.glob("*.py"))


def _hash_files(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(paths):
        with suppress(OSError):  # A function typed at a prompt has no file, and numba will not cache it.
            digest.update(path.read_bytes())
    return digest.hexdigest()


_SHARED_SOURCES = _hash_files(
    [_REDUCER.parent / f"{name}.py" for name in ("events", "limits", "losses", "settings")]
    + [
        path
        for name in (".", "learners", "lowering", "meta", "problems")
        for path in (_REDUCER / name).glob("*.py")
    ]
)


class _NamedCache(FunctionCache):  # type: ignore[misc]
    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # The name says everything. numba would also pickle the closure, differently in each process.
        return signature, codegen.magic_tuple()


class _ForgivingCache:
    """numba's cache, where any failure only means compiling again."""

    def __init__(self, function: Callable[..., Any], subject: str) -> None:
        self._subject = subject
        self._cache: Any = None
        with suppress(RuntimeError, OSError):  # No folder is writable.
            self._cache = _NamedCache(function)
        self.cache_path = self._cache and self._cache.cache_path

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = self._cache and self._cache.load_overload(signature, context)
        except Exception:  # A file cut short by a crash fails to unpickle in many ways.
            found = None
            self.flush()
        if found is None:
            for listener in _listeners:
                listener(self._subject)
        return found

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._cache:
            with suppress(Exception):  # The disk is full, or another process damaged the index meanwhile.
                self._cache.save_overload(signature, result)

    def flush(self) -> None:
        if self._cache:
            with suppress(OSError):
                self._cache.flush()
