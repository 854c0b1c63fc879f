"""One source's rows, in the order in which it has them."""

from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from attrs import evolve, frozen

from saol_es.inputs.cells import Cells, batch_rows
from saol_es.inputs.columns.suspects import refuse_suspect_columns
from saol_es.inputs.conversion import Converter
from saol_es.inputs.drafts import Draft
from saol_es.inputs.faults import listed, quoted
from saol_es.inputs.formats.frames import can_be_read_again
from saol_es.inputs.formats.sources import STANDARD_INPUT, read_cells
from saol_es.inputs.names import folded
from saol_es.inputs.request import Request
from saol_es.inputs.rows import LongRows, Rows
from saol_es.inputs.table.quantile_columns import with_quantiles
from saol_es.model.errors import InputError

_MOST_BATCHES_HELD = 4


@frozen(eq=False)
class Source:
    # A path or "-" as text, a frame, or an iterable of dicts.
    content: Any
    request: Request

    @property
    def can_be_read_again(self) -> bool:
        if isinstance(self.content, str):
            return self.content != STANDARD_INPUT and (
                Path(self.content).is_file() or not Path(self.content).exists()
            )
        return isinstance(self.content, list | tuple) or can_be_read_again(self.content)

    def asking(self, **changes: Any) -> Self:
        return evolve(self, request=evolve(self.request, **changes))

    def first_cells(self) -> Cells | None:
        with closing(read_cells(self.content, self.request, Converter(self.request).numbers)) as batches:
            return next(batches, None)

    def rows(self) -> Generator[Rows]:
        """A record that does not parse is a reject. A fault of the whole source is raised in its turn."""
        request, converter = self.request, Converter(self.request)
        is_judged = request.keys_only
        for draft in _drafts(read_cells(self.content, request, converter.numbers), converter):
            if not is_judged and len(draft.rows):
                refuse_suspect_columns(draft, request)
                is_judged = True
            if ambiguity := draft.first_ambiguity():
                if len(rows := draft.finish(before_line=ambiguity.line)) or rows.rejects:
                    yield with_quantiles(rows, request)
                raise InputError(ambiguity.reason)
            yield with_quantiles(draft.finish(), request)


def rows_of(sources: Sequence[Source]) -> Iterator[Rows]:
    """The rows of each source in turn."""
    request, first = sources[0].request, None
    nameable: set[str] = set()
    for number, source in enumerate(sources):
        for rows in source.rows():
            if rows.roles.stream and rows.names:
                first = first or (rows.source, rows.roles.stream)
                if rows.roles.stream.count(",") != first[1].count(","):
                    raise InputError(
                        f"{rows.source} names its streams by {quoted(rows.roles.stream)}, but {first[0]} by "
                        f"{quoted(first[1])}. Choose the columns with --stream, or leave one out with "
                        "--ignore."
                    )
            nameable.update(rows.nameable if isinstance(rows, LongRows) else ())
            progress = rows.progress and (number + rows.progress) / len(sources)
            yield evolve(rows, progress=progress)
    if nameable and not request.keys_only:
        _require_models(nameable.union(request.all_columns), request)


def _require_models(nameable: Collection[str], request: Request) -> None:
    """Whether an option names a model of a long table shows only once all its rows have been seen."""
    known = (
        set(map(folded, [*nameable, *request.stored.ignore, *(request.stored.columns or ())]))
        | request.experts
    )
    for option, names in (("columns", request.roles.columns or ()), ("ignore", request.roles.ignore)):
        if unknown := [name for name in names if folded(name) not in known]:
            raise InputError(
                f"no model or column is called {listed(unknown)}, which --{option} names. Check the spelling."
            )


def _drafts(batches: Iterable[Cells], converter: Converter) -> Iterator[Draft]:
    """Convert, holding back a batch that ends within a repeated hour until the rest of that hour is seen."""
    held: list[Draft] = []

    def release() -> Iterator[Draft]:
        converter.place_repeated_hours(held)
        while held:
            yield held.pop(0)

    try:
        for cells in batches:
            held.append(converter.convert(cells))
            is_full = sum(len(draft.rows) for draft in held) > _MOST_BATCHES_HELD * batch_rows(
                len(cells.values)
            )
            if is_full or not held[-1].is_doubtful()[-1:].any():
                yield from release()
    except InputError:
        yield from release()
        raise
    yield from release()
