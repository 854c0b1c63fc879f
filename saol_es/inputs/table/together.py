"""Several sources as one table: telling files of outcomes from files of forecasts, and joining the two."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from attrs import evolve, frozen

from saol_es.inputs.columns.assignment import require_named
from saol_es.inputs.faults import listed, quoted
from saol_es.inputs.names import HUB_FORECASTS, HUB_LEVEL, HUB_MODEL, NIXTLA_KEYS, folded
from saol_es.inputs.rows import Roles, Rows
from saol_es.inputs.source import Source
from saol_es.inputs.table.ordering import in_order
from saol_es.inputs.table.outcomes import Outcomes
from saol_es.model.errors import InputError


@frozen
class _Outline:
    """What a source's first batch shows of it."""

    roles: Roles
    header: tuple[str, ...]
    experts: frozenset[str]
    has_outcomes: bool
    has_only_outcomes: bool
    is_target_data: bool


def _outline(source: Source) -> _Outline | None:
    if not source.can_be_read_again or (cells := source.first_cells()) is None:
        return None
    roles = cells.roles
    has_more = cells.values or roles.value or roles.decision or roles.issued or cells.parts("correction")
    has_only_outcomes = bool(roles.outcome and (roles.time or roles.id) and not has_more)
    return _Outline(
        roles,
        tuple(cells.header),
        frozenset(cells.values),
        bool(cells.parts("outcome")),
        has_only_outcomes,
        cells.is_target_data,
    )


def read_together(sources: list[Source]) -> Iterator[Rows]:
    request = sources[0].request
    if not request.is_one_of_several:
        return _read_alone(sources[0])
    outlines = _outlines(sources)
    outcomes = [source for source, outline in outlines.items() if outline and outline.has_only_outcomes]
    forecasts = {
        source: outline for source, outline in outlines.items() if not (outline and outline.has_only_outcomes)
    }
    known = {source: outline for source, outline in forecasts.items() if outline}
    names = dict.fromkeys(name for outline in outlines.values() if outline for name in outline.header)
    if all(outlines.values()):
        optional = (
            ("columns", "ignore") if not known or any(one.roles.value for one in known.values()) else ()
        )
        require_named(names, evolve(request, source=f"{request.source} and the rest"), optional=optional)
    _refuse_unlike(known)
    if request.is_forecast and request.chosen is None and not outcomes:
        _refuse_covariates(known)
    if not forecasts:
        return (rows for source in outcomes for rows in _read_alone(source))
    batches = in_order(
        [source.asking(all_columns=names) for source in forecasts],
        are_alike=len({outline.experts for outline in known.values()}) <= 1,
    )
    roles = next((outline.roles for outline in known.values()), request.roles)
    return Outcomes(outcomes, roles).joined_to(batches) if outcomes else batches


def _read_alone(source: Source) -> Iterator[Rows]:
    """Target data, and the history that Nixtla's models are trained on, are joined to the log's rounds.

    So are outcomes that name their streams by fewer columns than the log does.
    """
    stored = source.request.stored
    is_nixtla = (stored.stream, stored.time) == NIXTLA_KEYS and not stored.id
    if "," in (stored.stream or "") or stored.level == HUB_LEVEL or is_nixtla:
        lenient, outline = source.asking(is_one_of_several=True), None
        with suppress(InputError):  # Reading it will say so.
            outline = _outline(lenient)
        if (
            outline
            and outline.has_only_outcomes
            and (is_nixtla or outline.is_target_data or _width(outline.roles) < _width(stored))
        ):
            return Outcomes([lenient], stored).alone()
    return in_order([source])


def _width(roles: Roles) -> int:
    return len(roles.stream.split(",")) if roles.stream else 0


def _outlines(sources: list[Source]) -> dict[Source, _Outline | None]:
    """Beside a long table, the other sources are looked at again in its light."""
    found: dict[Source, _Outline | None] = {}
    long: _Outline | None = None
    for source in sources:
        if long and HUB_FORECASTS in Path(source.request.source).parts:
            found[source] = long  # There are thousands of these, and they are all of a kind.
            continue
        found[source] = None
        with suppress(InputError):
            outline = found[source] = _outline(source)
            long = long or (outline if outline and outline.roles.value else None)
    outlines = {}
    for source, outline in found.items():
        if long and not (outline and outline.roles.value):
            stored = evolve(source.request.stored, stream=long.roles.stream)
            is_hub = long.roles.level == HUB_LEVEL or long.roles.model == HUB_MODEL
            source, outline = source.asking(stored=stored, is_beside_hub=is_hub), None
        outlines[source] = outline or _outline(source)
    return outlines


def _refuse_covariates(outlines: Mapping[Source, _Outline]) -> None:
    """Beside forecasts that have no outcomes, a file with them may be the data that the models were fed."""
    pending = [outline for outline in outlines.values() if not outline.has_outcomes]
    forecasters = {folded(name) for outline in pending for name in outline.experts}
    for source, outline in outlines.items():
        own = set(map(folded, outline.experts))
        if pending and outline.has_outcomes and own and own.isdisjoint(forecasters | source.request.experts):
            raise InputError(
                f"{source.request.source} holds the outcomes, and also {listed(sorted(outline.experts))}. If "
                "those are no forecasts, leave them out with --ignore. If they are, name all the experts in "
                "--columns."
            )


def _refuse_unlike(outlines: Mapping[Source, _Outline]) -> None:
    """A file that lacks a column of the others would merge their series, or learn too soon."""
    for role in ("issued", "stream", "time"):
        having = [source for source, outline in outlines.items() if getattr(outline.roles, role)]
        lacking = [source for source, outline in outlines.items() if not getattr(outline.roles, role)]
        if having and lacking:
            name = getattr(outlines[having[0]].roles, role)
            raise InputError(
                f"{lacking[0].request.source} has nothing like the column {quoted(name)} of "
                f"{having[0].request.source}, so their forecasts cannot be lined up. If it holds the "
                "outcomes, name their column with --outcome, and choose the forecasts with --columns."
            )
