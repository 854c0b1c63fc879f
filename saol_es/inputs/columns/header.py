"""A source's column names, while each is being given its role."""

import re
from collections.abc import Callable, Iterable, Sequence

from saol_es.inputs.columns.layouts import PLAIN, layout_of
from saol_es.inputs.faults import RecordError, quoted
from saol_es.inputs.names import INDEX, as_word, folded
from saol_es.inputs.request import Request
from saol_es.model.names import feature_column, is_feature

# The first cells of the column at a position, as text. Records have none to show.
Sample = Callable[[int], Sequence[str]]

_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.\d+")


class Header:
    """The columns by position: the source's own, of which the last `nested` take no role, then its path's."""

    def __init__(self, names: Sequence[str], request: Request, sample: Sample, nested: int) -> None:
        self.request, self.width, self._sample = request, len(names), sample
        self.names = _tidied(names)
        self.constants: dict[int, str] = {}
        self.assigned: dict[str, list[int]] = {}
        self.bounds = request.bounds(self.names)
        self._left_out = set(map(folded, request.ignored()))
        self._chosen = None if request.chosen is None else set(map(folded, request.chosen))
        self.free = [at for at in range(self.width - nested) if self.names[at] and not self._is_left_out(at)]
        if request.problem == "bandit":
            self._mark_features(names, range(self.width - nested, self.width))
        self.words = {as_word(self.names[at]) for at in range(self.width - nested)}
        for name, text in request.partitions.items():
            if as_word(name) not in self.words:
                self.add_constant(name, text)
        layout = layout_of(self.words)
        is_long = "value" in layout.roles
        self.layout = layout if request.is_forecast and not (is_long and request.is_feed) else PLAIN

    def _mark_features(self, given: Sequence[str], nested: Iterable[int]) -> None:
        """Those of an object "features", whose marks tidying took off, and those that an option names."""
        for at in nested:
            if is_feature(given[at]) and self.names[at]:
                self.names[at] = feature_column(self.names[at])
        self.take_as_features(self.request.named_features, self.free)

    def take_as_features(self, features: Iterable[str], positions: Iterable[int]) -> None:
        spellings = {folded(name): name for name in features}
        for at in positions:
            if name := spellings.get(folded(self.names[at])):
                self.names[at] = feature_column(name)
                self.free = [other for other in self.free if other != at]

    def add_constant(self, name: str, text: str) -> None:
        self.constants[len(self.names)] = text
        self.names.append(name)
        self.words.add(as_word(name))
        if not self._is_left_out(len(self.names) - 1):
            self.free.append(len(self.names) - 1)

    def sample(self, at: int) -> Sequence[str]:
        return [self.constants[at]] if at in self.constants else self._sample(at)

    def assign(self, role: str, positions: Iterable[int]) -> None:
        for at in positions:
            self.assigned.setdefault(role, []).append(at)
            self.free.remove(at)

    def in_roles(self, *roles: str) -> list[int]:
        return [at for role in roles for at in self.assigned.get(role, ())]

    def find(self, name: str) -> list[int]:
        """The free column of that name, or else those of a list like "store,item"."""
        if (at := self._find_one(name)) is not None:
            return [at]
        found = map(self._find_one, dict.fromkeys(name.split(",")) if "," in name else ())
        return [at for at in found if at is not None]

    def _find_one(self, name: str) -> int | None:
        alike = [at for at in self.free if folded(self.names[at]) == folded(name)]
        exact = [at for at in alike if self.names[at] == name.strip()]
        if len(exact or alike) > 1:
            raise RecordError(f"more than one column is called {quoted(name)}. Rename all but one.")
        return (exact or alike)[0] if alike else None

    def recognise(self, words: Iterable[str]) -> list[int]:
        """The free column with the best of these usual names, unless it is known to be an expert."""
        for word in words:
            if word in self.words:
                for at in self.free:
                    if as_word(self.names[at]) == word and not self.is_expert(at):
                        return self.find(word) or [at]
        return []

    def usual(self, role: str) -> list[int]:
        if role == "series" and self.layout.streams != PLAIN.streams:
            return []  # A hub's columns name streams, whatever they are called.
        own = self.layout.panel if role == self.request.panel_role else self.layout.roles.get(role)
        return self.recognise(own or self.request.usual_names(role))

    def matching(self, pattern: str) -> list[int]:
        """The source's own free columns with such names, but for experts."""
        own = (at for at in self.free if at < self.width and not is_index(self.names[at]))
        return [at for at in own if re.fullmatch(pattern, as_word(self.names[at])) and not self.is_expert(at)]

    def is_expert(self, at: int) -> bool:
        key = folded(self.names[at])
        return key in (self._chosen or ()) or key in self.request.experts

    def unassigned(self) -> list[int]:
        taken = {at for positions in self.assigned.values() for at in positions}
        return [at for at in range(len(self.names)) if at not in taken and not self._is_left_out(at)]

    def is_chosen(self, at: int) -> bool:
        return self._chosen is None or is_feature(self.names[at]) or self._is_among(at, self._chosen)

    def _is_left_out(self, at: int) -> bool:
        return self._is_among(at, self._left_out)

    def _is_among(self, at: int, keys: set[str]) -> bool:
        """An expert's bounds are chosen or left out with it. Commas split a name in a list of names."""
        name = self.names[at]
        parts = [self.bounds[name].expert] if name in self.bounds else name.split(",")
        return bool(keys) and (folded(name) in keys or keys.issuperset(map(folded, parts)))


def is_index(name: str) -> bool:
    return name == INDEX or name.startswith("(index ")


def _tidied(header: Sequence[str]) -> list[str]:
    """Unnamed levels of an index become (index), (index 2) and so on."""
    names: list[str] = []
    levels = 0
    for name in map(str.strip, header):
        if _UNNAMED.fullmatch(name) or (not name and levels == len(names)):
            levels += 1
            names.append(INDEX if levels == 1 else f"(index {levels})")
        else:
            names.append(name)
    return names
