"""Where a command's tasks run: on this machine's cores, or on a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Annotated

from typer import Option

Workers = Annotated[int | None, Option(min=1, help="How many local cores to use (default: all).")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the Dask scheduler at this address.")]


@contextmanager
def executor_for(workers: int | None, cluster: str | None) -> Iterator[Executor | None]:
    if workers:
        with ThreadPoolExecutor(workers) as executor:
            yield executor
    else:
        yield None
