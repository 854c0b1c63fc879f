"""Reads run in processes of their own, so that a long one takes neither the writer's turn nor its GIL.

This file is also the program of such a process. It ends with its input, so it cannot outlive the service.
A pool of `multiprocessing` would not do, since its workers run the user's script again.
"""

import asyncio
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from subprocess import PIPE
from typing import Any, cast

import cloudpickle  # type: ignore[import-untyped]

from saol_es.model import plugins
from saol_es.model.errors import StoreError
from saol_es.service.replies import Limit, RefusedError, Reply, failed

MOST_WAITING_READS = 16
SECONDS_TO_READ = 300
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from saol_es.service.readers import work; work()"


class Reader:
    """One process, started when first needed, that takes reads in turn."""

    def __init__(self) -> None:
        self._process: Any = None
        self._turn, self._waiting = asyncio.Lock(), Limit(MOST_WAITING_READS, "reads are waiting")

    async def run(self, read: Callable[[], Reply]) -> Reply:
        with self._waiting.holding(1):
            async with self._turn:
                try:
                    return await asyncio.wait_for(self._exchange(read), SECONDS_TO_READ)
                except TimeoutError:
                    await self.close()
                    message = f"the read took over {SECONDS_TO_READ} s. Ask for less, or use the command."
                    return failed(RefusedError(503, "too_long", message))
                except asyncio.IncompleteReadError:
                    await self.close()
                    return failed(StoreError("the reading process ended, perhaps for lack of memory."))

    async def _exchange(self, read: Callable[[], Reply]) -> Reply:
        if self._process is None or self._process.returncode is not None:
            # In a session of its own, Ctrl-C leaves it to finish the read in hand.
            self._process = await asyncio.create_subprocess_exec(
                sys.executable, "-c", _PROGRAM, *sys.path, stdin=PIPE, stdout=PIPE, start_new_session=True
            )
        self._process.stdin.write(cloudpickle.dumps((plugins.registered(), read)))
        size = int.from_bytes(await self._process.stdout.readexactly(8))
        return cast(Reply, pickle.loads(await self._process.stdout.readexactly(size)))

    async def close(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()


def work() -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A plugin may print.
    with suppress(BrokenPipeError, EOFError), replies:
        while True:
            packed = pickle.dumps(_answer(*pickle.load(sys.stdin.buffer)))
            replies.write(len(packed).to_bytes(8) + packed)
            replies.flush()


def _answer(needed: tuple[plugins.Plugin, ...], read: Callable[[], Reply]) -> Reply:
    try:
        for plugin in needed:
            plugins.register(plugin)
        return read()
    except Exception as error:
        return failed(error)
