"""Users' own learners and losses, in plain Python.

A log stores only a plugin's name and revision. Whoever reduces or scores that log must register the
same plugin first, and a plugin whose arithmetic changes must take a new revision.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar, runtime_checkable

from attrs import frozen

from saol_es.model.errors import InputError
from saol_es.model.events import Floats


@frozen
class Task:
    """What one instance of a learner is asked to do."""

    problem: str
    columns: int
    # The labels learned from so far, in classification.
    labels: int
    # The length of its interval, or None for an instance that runs for ever.
    rounds: int | None


class Plugin(Protocol):
    """A learner or a loss. A log records these two, and needs the same again to be replayed."""

    @property
    def name(self) -> str: ...

    @property
    def revision(self) -> int: ...


@runtime_checkable
class Learner(Plugin, Protocol):
    """The paper's black box: three pure functions over a state that is one array of floats.

    `context` has a number for each column, NaN where it is absent. What `predict` returns, and
    what `update` gets as `outcome`, depend on the problem:

        forecast, regression    a number                    the outcome
        classification          a weight for each label     the label's index
        experts                 a weight for each expert    the losses in [0, 1], NaN where unknown
        bandit                  a weight for each arm       importance-weighted losses
        convex                  a point of the domain       the loss's parameters

    An instance starts afresh when a column or label joins, unless the learner also has a method
    `widen(state, task)` that returns its state for the larger task.
    """

    def init(self, task: Task, /) -> Floats:
        """A fresh state. Its shape may grow with the columns and labels, and depends on nothing else."""

    def predict(self, state: Floats, context: Floats, /) -> float | Floats: ...

    def update(self, state: Floats, context: Floats, outcome: Any, /) -> Floats: ...


@runtime_checkable
class Loss(Plugin, Protocol):
    """A loss for forecasts or regression, convex in the decision. Both methods broadcast arrays."""

    def value(self, decisions: Floats, outcomes: Floats, /) -> Floats: ...

    def slope(self, decisions: Floats, outcomes: Floats, /) -> Floats:
        """The derivative, or a subgradient, with respect to the decision."""


_P = TypeVar("_P", bound=Plugin)
_registry: dict[tuple[str, str, int], Any] = {}


def register(plugin: _P) -> _P:
    """Make a learner or a loss available by its name. It replaces one of that name and revision.

    Args:
        plugin: An instance with the methods of `Learner` or of `Loss`.

    >>> class Quartic:
    ...     name, revision = "quartic", 1
    ...     def value(self, decisions, outcomes): return (decisions - outcomes) ** 4
    ...     def slope(self, decisions, outcomes): return 4 * (decisions - outcomes) ** 3
    >>> saol_es.Settings(loss=saol_es.register(Quartic()).name).loss_revision
    1
    """
    from saol_es.model.problems import PROBLEMS  # which scores with registered losses

    kind = _kind(plugin)
    name, revision = plugin.name, plugin.revision
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]{1,100}", name):
        raise InputError(f"{name!r} cannot name a {kind}: use up to 100 letters, digits, dots and dashes.")
    if any(name in (known.losses if kind == "loss" else known.learners) for known in PROBLEMS.values()):
        raise InputError(f"{name} is a built-in {kind}. Give yours another name.")
    if type(revision) is not int or not 1 <= revision < 1 << 31:
        raise InputError(f"the revision of {kind} {name} must be a whole number from 1, not {revision!r}.")
    _registry[kind, name, revision] = plugin
    return plugin


@contextmanager
def registered_for_now(plugin: Plugin) -> Iterator[None]:
    """Register a plugin for the length of a `with` block, and then put back what it replaced."""
    key = _kind(plugin), plugin.name, plugin.revision
    replaced = {key: _registry[key]} if key in _registry else {}
    register(plugin)
    try:
        yield
    finally:
        del _registry[key]
        _registry.update(replaced)


def registered() -> tuple[Plugin, ...]:
    """Every plugin registered in this process, for instance to register them in a worker."""
    return tuple(_registry.values())


def revisions(kind: str, name: str) -> list[int]:
    """The registered revisions of a "learner" or "loss", oldest first."""
    return sorted(key[2] for key in _registry if key[:2] == (kind, name))


def find(kind: str, name: str, revision: int) -> Any:
    """The "learner" or "loss" that a log names."""
    plugin = _registry.get((kind, name, revision))
    if plugin is None:
        others = ", ".join(map(str, revisions(kind, name)))
        raise InputError(
            f'the log needs revision {revision} of the {kind} "{name}", which is not registered'
            f"{f' (only revision {others} is)' if others else ''}. Pass it to saol_es.register first."
        )
    return plugin


def _kind(plugin: object) -> str:
    if isinstance(plugin, type):
        raise InputError(f"register takes an instance: write {plugin.__name__}().")
    if isinstance(plugin, Learner):
        return "learner"
    if isinstance(plugin, Loss):
        return "loss"
    raise InputError(
        f"{type(plugin).__name__} is neither a learner (name, revision, init, predict, update) "
        "nor a loss (name, revision, value, slope)."
    )
