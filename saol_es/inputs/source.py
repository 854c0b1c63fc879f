"""One source's rows, in the order in which it has them."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any, Self

from attrs import evolve, frozen

from saol_es.inputs.cells import Cells
from saol_es.inputs.columns.mistyped import NamesSeen
from saol_es.inputs.conversion import Converter
from saol_es.inputs.faults import quoted
from saol_es.inputs.formats.frames import can_be_read_again
from saol_es.inputs.formats.sources import read_cells
from saol_es.inputs.request import Request
from saol_es.inputs.rows import ROLE_FIELDS, SUBJECT_ROLES, Rows
from saol_es.inputs.table.clocks import with_hours_placed
from saol_es.inputs.table.cutoffs import with_cutoffs
from saol_es.model.errors import InputError
from saol_es.model.options import Option


@frozen(eq=False)
class Source:
    # A path or "-" as text, a frame, or an iterable of dicts.
    content: Any
    request: Request
    # Shared by all the sources that are read together.
    seen: NamesSeen

    @property
    def can_be_read_again(self) -> bool:
        is_at_hand = isinstance(self.content, str | list | tuple) or can_be_read_again(self.content)
        return is_at_hand and not self.request.is_pipe

    def asking(self, **changes: Any) -> Self:
        return evolve(self, request=evolve(self.request, **changes))

    def columns(self) -> Cells | None:
        """Its columns and their roles, with no rows, if it can be read again afterwards."""
        if not self.can_be_read_again:
            return None
        with closing(read_cells(self.content, self.request, Converter(self.request).numbers)) as batches:
            first = next(batches, None)
        return first and evolve(first.take(first.lines[:0]), raw=str, names_of=None)

    def rows(self) -> Generator[Rows]:
        """A record that does not parse is a reject. A fault of the whole source is raised in its turn."""
        request = self.request
        converter = Converter(request)

        def converted(cells: Cells) -> Rows:
            self.seen.add(cells, request)
            if not (request.is_one_of_several or request.keys_only):
                self.seen.require_named(request, is_whole=cells.progress == 1)
            return converter.convert(cells)

        batches = map(converted, read_cells(self.content, request, converter.numbers))
        for rows in with_cutoffs(with_hours_placed(batches, request), request):
            if ambiguity := next((reject for reject in rows.rejects if reject.is_ambiguity), None):
                earlier = tuple(reject for reject in rows.rejects if reject.line < ambiguity.line)
                yield evolve(rows.where(rows.lines < ambiguity.line), rejects=earlier)
                raise ambiguity.error
            yield rows


def rows_of(sources: Sequence[Source]) -> Iterator[Rows]:
    """The rows of each source in turn."""
    firsts: dict[str, tuple[str, str]] = {}
    for number, source in enumerate(sources):
        for rows in source.rows():
            for role in (role for role in SUBJECT_ROLES if rows.names and getattr(rows.roles, role)):
                own = getattr(rows.roles, role)
                first, theirs = firsts.setdefault(role, (rows.source, own))
                if own.count(",") != theirs.count(","):
                    raise InputError(
                        f"{rows.source} names its {ROLE_FIELDS[role]} by {quoted(own)}, but {first} by "
                        f"{quoted(theirs)}. Choose the columns with ",
                        *(Option(role), "."),
                    )
            yield evolve(rows, progress=rows.progress and (number + rows.progress) / len(sources))
    if not sources[0].request.keys_only:
        sources[0].seen.require_named(sources[0].request, is_whole=True)
