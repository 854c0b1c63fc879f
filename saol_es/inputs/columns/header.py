"""A source's column names, while each is being given its role."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from saol_es.inputs.cells import Cells
from saol_es.inputs.columns.layouts import PLAIN, TARGET_DATA, layout_of
from saol_es.inputs.faults import RecordError, quoted
from saol_es.inputs.names import INDEX, as_word, folded
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Roles
from saol_es.inputs.values.arrays import Column, coded, from_texts
from saol_es.model.events import Ints
from saol_es.model.names import feature_column, is_feature

# The first cells of the column at a position, as text. Records have none to show.
Sample = Callable[[int], Sequence[str]]

_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.\d+")


class Header:
    """The columns by position: the source's own, of which the last `nested` take no role, then its path's."""

    def __init__(self, names: Sequence[str], request: Request, sample: Sample, nested: int) -> None:
        self.request, self._sample, self.roles = request, sample, Roles()
        self.names, self.constants = _tidied(names), dict[int, str]()
        # Besides those of Roles, a role can be "expert", "correction", a hub's "kind" of output, "nameless"
        # if it must stay empty, or "spare" if it can be no expert and is read only to be refused.
        self.assigned: dict[str, list[int]] = {}
        self.bounds, self.left_out = request.bounds(self.names), set(map(folded, request.selection.ignore))
        self.chosen, outer = set(map(folded, request.selection.columns or ())), len(names) - nested
        # The columns that have no role yet, and those of them that may get one.
        self.rest = [at for at in range(len(names)) if not self.is_among(at, self.left_out)]
        self.free = [at for at in self.rest if at < outer and self.names[at]]
        for at in range(outer, len(names)) if request.problem == "bandit" else ():
            self.names[at] = feature_column(self.names[at]) if is_feature(names[at]) else self.names[at]
        self.take_as_features(request.selection.features, self.free)
        self.words = set(map(as_word, self.names[:outer]))
        for name, text in request.partitions.items():
            if as_word(name) not in self.words:
                self.add_constant(name, text)
        layout = layout_of(self.words)
        self.layout = (
            layout if request.is_forecast and not ("value" in layout.roles and request.is_feed) else PLAIN
        )

    def take_as_features(self, features: Iterable[str], positions: Iterable[int]) -> None:
        spellings = {folded(name): name for name in features}
        for at in positions if spellings else ():
            if name := spellings.get(folded(self.names[at])):
                self.names[at] = feature_column(name)
                self.free = [other for other in self.free if other != at]

    def add_constant(self, name: str, text: str) -> None:
        self.constants[at := len(self.names)] = text
        self.names.append(name)
        self.words.add(as_word(name))
        if not self.is_among(at, self.left_out):
            self.free, self.rest = [*self.free, at], [*self.rest, at]

    def sample(self, at: int) -> Sequence[str]:
        return [self.constants[at]] if at in self.constants else self._sample(at)

    def assign(self, role: str, positions: Iterable[int]) -> None:
        for at in positions:
            self.assigned.setdefault(role, []).append(at)
            self.free.remove(at)
            self.rest.remove(at)

    def in_roles(self, *roles: str) -> list[int]:
        return [at for role in roles for at in self.assigned.get(role, ())]

    def find(self, name: str) -> list[int]:
        """The free column of that name, or else those of a list like "store,item"."""
        alike = [at for at in self.free if name and folded(self.names[at]) == folded(name)]
        found = [at for at in alike if self.names[at] == name.strip()] or alike
        if len(found) > 1:
            raise RecordError(f"more than one column is called {quoted(name)}. Rename all but one.")
        return found or [
            at for part in dict.fromkeys(name.split(",")) if part != name for at in self.find(part)
        ]

    def recognise(self, words: Iterable[str]) -> list[int]:
        """The free column with the best of these usual names, unless it is known to be an expert."""
        for word in filter(self.words.__contains__, words):
            if found := self.matching(re.escape(word), of_path=True):
                return self.find(word) or found[:1]
        return []

    def matching(self, pattern: str, *, of_path: bool = False) -> list[int]:
        """The free columns with such names, but for experts."""
        matches = re.compile(pattern).fullmatch
        found = (at for at in self.free if matches(as_word(self.names[at])) and not self.is_expert(at))
        return [at for at in found if (of_path or at not in self.constants) and not is_index(self.names[at])]

    def is_expert(self, at: int) -> bool:
        return folded(self.names[at]) in self.chosen or folded(self.names[at]) in self.request.experts

    def is_among(self, at: int, keys: set[str]) -> bool:
        """An expert's bounds are chosen or left out with it. Commas split a name in a list of names."""
        name = self.names[at]
        parts = [self.bounds[name].expert] if name in self.bounds else name.split(",")
        return bool(keys) and (folded(name) in keys or keys.issuperset(map(folded, parts)))

    @property
    def is_target_data(self) -> bool:
        return self.layout is TARGET_DATA

    @property
    def used(self) -> Collection[int]:
        """The source's own columns that have to be read."""
        return sorted(set(self.in_roles(*self.assigned)) - self.constants.keys())

    def cells(
        self, columns: Mapping[int, Column], lines: Ints, raw: Callable[[int], str], **more: Any
    ) -> Cells:
        """Some rows of the columns that are used."""
        constants = {
            at: coded(np.zeros(len(lines), int), from_texts([text])) for at, text in self.constants.items()
        }
        given = {**columns, **constants}
        return Cells(
            unit=self.request.unit,
            lines=lines,
            columns={
                role: [(self.names[at], given[at]) for at in own] for role, own in self.assigned.items()
            },
            roles=self.roles,
            header=self.names,
            is_target_data=self.is_target_data,
            raw=raw,
            **more,
        )


def is_index(name: str) -> bool:
    return name == INDEX or name.startswith("(index ")


def _tidied(header: Sequence[str]) -> list[str]:
    """Unnamed levels of an index become (index), (index 2) and so on."""
    names, levels = list(map(str.strip, header)), 0
    for at, name in enumerate(names):
        if _UNNAMED.fullmatch(name) or (not name and levels == at):
            levels += 1
            names[at] = INDEX if levels == 1 else f"(index {levels})"
    return names
