"""What all states with the same settings and shape share, worked out once."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
from attrs import frozen

from saol_es.model import plugins
from saol_es.model.events import Floats, Ints
from saol_es.model.settings import Settings
from saol_es.reducer.compiler import growth
from saol_es.reducer.compiler.structs import Place, Shape, lay_out, part, remembered
from saol_es.reducer.constants import Constants
from saol_es.reducer.engine import Counters, Engine, Issue, Kernel, engine_for, kernel_for
from saol_es.reducer.rule import Rule
from saol_es.reducer.rules.intervals import LEVELS
from saol_es.reducer.rules.table import rule_for

# Blank states up to this many cells are kept, to be copied.
SLOTS_AT_ONCE = 4_096
_LARGEST_TEMPLATE = 1 << 14
# Two threads must not give numba two types for one struct.
_ASSEMBLING = threading.RLock()
_KEY_CELL = lay_out(Constants, Shape(0, 0, 0, 0))[0]["key"]


@frozen(eq=False)
class Program:
    """Settings, with the code that runs them."""

    settings: Settings
    rule: type[Rule]
    engine: type[Engine]
    kernel: Kernel
    # The engine as a field, which is how a whole state is filled and moved.
    whole: Any


@frozen(eq=False)
class CellMap:
    """Where the parts of a state of one shape lie."""

    program: Program
    shape: Shape
    size: int
    # The clock, the newest issue with the counts, the counts alone, and the rule; what
    # `decide` returns; and the count of pending rounds.
    clock: int
    issue: slice
    counts: slice
    rule: slice
    weights: slice
    pending_count: int
    template: Floats | None

    def blank(self, key: int, rounds: int = 0) -> Floats:
        """A state that has learned nothing, with its clock at `rounds`."""
        cells = growth.aligned_zeros(self.size)
        if self.template is None:
            _fill(self.program, cells, self.shape)
        else:
            cells[:] = self.template
        integers = cells.view(np.int64)
        integers[_KEY_CELL], integers[self.clock] = key, rounds
        return cells

    def take_over(self, cells: Floats, old: "CellMap", old_cells: Floats, kept: Ints | None = None) -> None:
        """Fill blank cells of this shape from a state of a smaller one, or from the `kept` columns of one.

        The old cells are of no use afterwards.
        """
        growth.move(self.program.whole, old_cells, old.shape, cells, self.shape, kept)
        pending, slot = old.view(old_cells).pending, self.program.engine.fields["scratch"]
        sources = pending.rows("slots")[: pending.count + pending.freed_count]
        targets = self.view(cells).pending.rows("slots")[: len(sources)]
        for start in range(0, len(sources), SLOTS_AT_ONCE):
            some = slice(start, start + SLOTS_AT_ONCE)
            growth.fill(slot, targets[some], self.shape)
            growth.move(slot, sources[some], old.shape, targets[some], self.shape, kept)
            growth.give_back(sources[some])
        cells.view(np.int64)[: len(self.shape)] = self.shape

    def view(self, cells: Floats) -> Engine:
        return self.program.engine(Place(cells, 0, self.shape))


def program_for(settings: Settings, in_python: bool = False) -> Program:
    """Plugins are looked up each time, as one may have been registered again."""
    named = (
        ("learner", settings.learner, settings.learner_revision),
        ("loss", settings.loss, settings.loss_revision),
    )
    identities = tuple(id(plugins.find(*name)) for name in named if name[2])
    return _program(settings, in_python or bool(identities), identities)


@lru_cache(maxsize=256)
def _program(settings: Settings, in_python: bool, plugin_identities: tuple[int, ...]) -> Program:
    subject = f"the {settings.problem} rule (meta {settings.meta}, learner {settings.learner})"
    with _ASSEMBLING:
        rule = rule_for(settings)
        return Program(
            settings, rule, engine_for(rule), kernel_for(rule, subject, not in_python), part(engine_for(rule))
        )


def issue_size(settings: Settings) -> int:
    """How many cells of the newest issue, and of the counts that follow it, are part of the state."""
    return sum(len(kept.fields) for kept in (Issue, Counters)[: settings.format - 1])


@lru_cache(maxsize=256)
def cell_map_for(program: Program, shape: Shape) -> CellMap:
    offsets, size = lay_out(program.engine, shape)
    fields = program.engine.fields
    described = shape.labels if program.settings.problem_type.has_labels else shape.columns
    template = None
    if size <= _LARGEST_TEMPLATE:
        template = np.zeros(size)
        _fill(program, template, shape)
    return CellMap(
        program,
        shape,
        size,
        clock=offsets["rounds"],
        issue=slice(offsets["issue"], offsets["issue"] + issue_size(program.settings)),
        counts=slice(offsets["counts"], offsets["counts"] + fields["counts"].size(shape)),
        rule=slice(offsets["rule"], offsets["rule"] + fields["rule"].size(shape)),
        weights=slice(offsets["weights"], offsets["weights"] + described + 1),
        pending_count=offsets["pending"],
        template=template,
    )


@remembered
def levels_for(engine: type[Engine], bit_length: int) -> int:
    """The most levels that fit in the layout which rounds of this many bits need."""

    def size(levels: int) -> int:
        return lay_out(engine, Shape(1, 1, levels, 1, 1, keys=1, arms=1, features=1, own_rules=1))[1]

    levels = max(bit_length, 1)
    while levels < LEVELS and size(levels + 1) == size(levels):
        levels += 1
    return levels


def _fill(program: Program, cells: Floats, shape: Shape) -> None:
    growth.fill(program.whole, cells, shape)
    program.engine(Place(cells, 0, shape)).settings.adopt(program.settings)
