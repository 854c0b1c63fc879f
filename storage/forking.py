"""What keeps a forked child away from its parent's connections."""

import os
import threading
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Protocol
from weakref import WeakSet

from saol_es.model.errors import StoreError


class Connected(Protocol):
    def paused(self) -> AbstractContextManager[object]:
        """The parent forks within this context."""
        return nullcontext()

    def leave_to_parent(self) -> None:
        """In the child, give up what was inherited, without closing it."""


_connections: WeakSet[Connected] = WeakSet()
_forking = threading.local()
guard = _connections.add


def forked_error(name: str) -> StoreError:
    return StoreError(
        f"{name} was opened for writing before this process was forked, so only the parent may use it. "
        "Nothing was written. Open a PostgreSQL log in each worker, after the fork. A file takes one "
        "writer: let the workers send it their calls through `saol serve`.",
        code="forked",
    )


def _before_fork() -> None:
    _forking.pauses = ExitStack()
    for connection in list(_connections):
        _forking.pauses.enter_context(connection.paused())


def _in_child() -> None:
    for connection in list(_connections):
        connection.leave_to_parent()
    _forking.pauses.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _forking.pauses.close(), after_in_child=_in_child
    )
