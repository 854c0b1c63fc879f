"""Streams and series whose names differ only in their spelling. Merging two would be worse than stopping."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from saol_es.inputs.names import folded
from saol_es.writing.matching.spelling import plain_spelling


class Lookalikes:
    """The names of one kind that a source brings, beside those that the log had before it added any."""

    def __init__(self, kind: str, kinds: str, known: Callable[[], Iterable[str]]) -> None:
        self._kind, self._kinds, self._known = kind, kinds, known
        # Those that the source began, by their names without case or spacing.
        self.begun: dict[str, str] = {}

    @cached_property
    def earlier(self) -> dict[str, str]:
        return {plain_spelling(name): name for name in self._known()}

    def refusals(self, newcomers: Iterable[str], is_sent: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
        """Each new name that is another spelling of a known one which was not sent too, with the cause."""
        for name in newcomers if self.earlier else ():
            if (known := self.earlier.get(plain_spelling(name), name)) != name and not is_sent(known):
                cause = (
                    f'the {self._kind} "{name}" looks like another spelling of the log\'s "{known}". Spell '
                    f"it as the log does. If they are two {self._kinds}, send rows of both in one file."
                )
                yield name, cause

    def begin(self, names: Iterable[str]) -> Iterator[str]:
        """Note new names, and remark on any two that differ only in case or spacing."""
        for name in names:
            if (alike := self.begun.setdefault(folded(name), name)) != name:
                yield (
                    f'The {self._kinds} "{alike}" and "{name}" differ only in case or spacing, and were '
                    "kept apart. If they are one, spell them alike and make the log again."
                )
