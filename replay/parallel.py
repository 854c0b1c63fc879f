"""Read-only tasks on a log, run on any executor, with the same results in the same order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain, islice
from typing import TypeVar

from saol_es.history import History, Tip
from saol_es.model import plugins
from saol_es.model.events import T
from saol_es.storage import MEMORY, open_store

Task = TypeVar("Task")

# Enough to keep a large cluster busy, without holding every result at once.
_MOST_IN_FLIGHT = 256
# A task should outweigh the cost of sending it, and of opening the log again.
EVENTS_PER_TASK = 1 << 17
_EVENTS_PER_STREAM = 256
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_groups(items: Iterable[Task], size_of: Callable[[Task], int], enough: int) -> Iterator[list[Task]]:
    """The items in order, gathered until their sizes add up to `enough`. The last group may be smaller."""
    group, size = [], 0
    for item in items:
        group.append(item)
        size += size_of(item)
        if size >= enough:
            yield group
            group, size = [], 0
    if group:
        yield group


def stream_groups(tips: dict[str, Tip]) -> Iterator[dict[str, Tip]]:
    """The streams in order, gathered so that each group is worth a task."""
    groups = in_groups(tips.items(), lambda pair: pair[1].events + _EVENTS_PER_STREAM, EVENTS_PER_TASK)
    return map(dict, groups)


def run_tasks(
    history: History,
    work: Callable[[History, Task], T],
    tasks: Iterable[Task],
    executor: Executor | None,
) -> Iterator[T]:
    """Yield `work(history, task)` for each task. With no executor, use this machine's cores.

    A worker opens the log anew, so `work` is a module's function, and a task carries the tips that it
    is to see. Threads will do for local cores: kernels, hashing and reading all release the GIL.
    """
    tasks = iter(tasks)
    first = list(islice(tasks, 2))
    # In short streams most of the work is Python's own, and threads would only wait for each other.
    is_light = len(first) < 2 or all(tip.events < _EVENTS_PER_STREAM for tip in history.tips().values())
    if history.name == MEMORY or (executor is None and is_light):
        yield from (work(history, task) for task in chain(first, tasks))
        return
    log = (history.store.location, history.era.number, history.settings != history.era.settings)
    waiting: deque[Future[T]] = deque()
    with ExitStack() as cleanup:
        executor = executor or cleanup.enter_context(ThreadPoolExecutor(_CORES))
        cleanup.callback(lambda: [future.cancel() for future in waiting])
        for task in chain(first, tasks):
            waiting.append(executor.submit(_Job(_run, *log, plugins.registered(), work, task)))
            if len(waiting) >= _MOST_IN_FLIGHT:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def read_ahead(items: Iterator[T], most: int = 64) -> Generator[T, None, None]:
    """The same items, and then any error, made on another thread before they are asked for."""
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(next, items, None) for _ in range(most))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item


class _Job(partial[T]):
    """Opaque, since a cluster may log what it runs, and a URL may hold a password."""

    __repr__ = object.__repr__


def _run(
    location: str,
    era: int,
    is_as_issued: bool,
    needed: Iterable[plugins.Plugin],
    work: Callable[[History, Task], T],
    task: Task,
) -> T:
    for plugin in needed:
        plugins.register(plugin)
    with closing(open_store(location)) as store:
        history = History(store, era)
        return work(history.as_issued() if is_as_issued else history, task)
