"""A hash of all that a kernel may be built from, so that its cached code can never be stale."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).absolute().parents[2]


def fingerprint(function: Callable[..., Any], *titles: str) -> str:
    """Cover the function's file, all the source that it may import, and the titles of the structs it runs.

    The rules are slow to compile, and rest only on the model. So an edit elsewhere leaves their code cached.
    """
    folders = ("reducer", "model") if function.__module__.startswith("saol_es.reducer.") else ("",)
    sources = _file_hash(function.__code__.co_filename), *map(_folder_hash, folders)
    return hashlib.sha256(repr((function.__qualname__, titles, sources)).encode()).hexdigest()


@cache
def _folder_hash(name: str) -> bytes:
    folders = os.walk(_PACKAGE / name, followlinks=True)
    paths = (f"{folder}/{file}" for folder, _, files in folders for file in files if file.endswith(".py"))
    return hashlib.sha256(b"".join(sorted(map(_file_hash, paths)))).digest()


@cache
def _file_hash(path: str) -> bytes:
    with suppress(OSError):  # A function typed at a prompt has no file, and is not cached.
        return hashlib.sha256(Path(path).read_bytes()).digest()
    return b""
