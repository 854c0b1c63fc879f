"""Several sources as one table: telling files of outcomes from files of forecasts, and joining the two."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from attrs import evolve

from saol_es.inputs.cells import Cells
from saol_es.inputs.columns.layouts import HUB_LEVEL, HUB_MODEL, layout_of
from saol_es.inputs.faults import listed, quoted
from saol_es.inputs.names import folded
from saol_es.inputs.rows import SUBJECT_ROLES, Rows
from saol_es.inputs.source import Source
from saol_es.inputs.table.ordering import in_order
from saol_es.inputs.table.outcomes import joined_outcomes
from saol_es.model.errors import InputError
from saol_es.model.options import Option


def _has_only_outcomes(columns: Cells | None) -> bool:
    if columns is None or columns.experts or columns.parts("correction"):
        return False
    roles = columns.roles
    return bool(
        roles.outcome and (roles.time or roles.id) and not (roles.value or roles.decision or roles.issued)
    )


def read_together(sources: list[Source]) -> Iterator[Rows]:
    request = sources[0].request
    if not request.is_one_of_several:
        return _read_alone(sources[0])
    found = _columns_of_each(sources)
    outcomes = [source for source, columns in found.items() if _has_only_outcomes(columns)]
    forecasts = [source for source, columns in found.items() if not _has_only_outcomes(columns)]
    known = {source: columns for source in forecasts if (columns := found[source])}
    for columns in filter(None, found.values()):
        sources[0].seen.add(columns, request)
    if all(found.values()):
        sources[0].seen.require_named(request, is_whole=False)
    _refuse_unlike(known)
    if request.is_forecast and request.selection.columns is None and not outcomes:
        _refuse_covariates(known)
    if not forecasts:
        return (rows for source in outcomes for rows in _read_alone(source))
    has_outcomes = any(columns and columns.parts("outcome") for columns in found.values())
    batches = in_order(
        [source.asking(is_beside_outcomes=has_outcomes) for source in forecasts],
        are_alike=len({frozenset(columns.experts) for columns in known.values()}) <= 1,
    )
    roles = next((columns.roles for columns in known.values()), request.roles)
    return joined_outcomes(outcomes, roles, batches) if outcomes else batches


def _read_alone(source: Source) -> Iterator[Rows]:
    """Target data, and the history that a panel's models are trained on, are joined to the log's rounds.

    So are outcomes that name their streams and series by fewer columns than the log does.
    """
    stored, lenient = source.request.stored, source.asking(is_one_of_several=True)
    is_panel = layout_of([*stored.subject, stored.time or ""]).later_outcome and not stored.id
    if len(stored.subject) > 1 or stored.level == HUB_LEVEL or is_panel:
        with suppress(InputError):  # Reading it will say so.
            columns = lenient.columns()
            is_wider = columns and (
                is_panel or columns.is_target_data or len(columns.roles.subject) < len(stored.subject)
            )
            if is_wider and _has_only_outcomes(columns):
                return joined_outcomes([lenient], stored, None)
    return in_order([source])


def _columns_of_each(sources: list[Source]) -> dict[Source, Cells | None]:
    """Beside a long table, the other sources are looked at again in its light."""
    found: dict[Source, Cells | None] = dict.fromkeys(sources)
    long = None
    for source in sources:
        with suppress(InputError):
            # A hub has thousands of files in its teams' folders, and they are all of a kind.
            columns = found[source] = long if long and source.request.is_of_team else source.columns()
            long = long or (columns if columns and columns.roles.value else None)
    looked_again = {}
    for source, columns in found.items():
        if long and not (columns and columns.roles.value):
            stored = evolve(source.request.stored, stream=long.roles.stream, series=long.roles.series)
            is_hub = long.roles.level == HUB_LEVEL or long.roles.model == HUB_MODEL
            source, columns = source.asking(stored=stored, is_beside_hub=is_hub), None
        looked_again[source] = columns or source.columns()
    return looked_again


def _refuse_covariates(known: Mapping[Source, Cells]) -> None:
    """Beside forecasts that have no outcomes, a file with them may be the data that the models were fed."""
    pending = [columns for columns in known.values() if not columns.parts("outcome")]
    forecasters = {folded(name) for columns in pending for name in columns.experts}
    for source, columns in known.items():
        request, own = source.request, sorted(columns.experts)
        if (
            pending
            and columns.parts("outcome")
            and own
            and (forecasters | request.experts).isdisjoint(map(folded, own))
        ):
            # An option holds for every file, so it cannot leave out a column that the forecasts need.
            needed = {name for other in pending for name, _ in other.parts(*other.columns)}
            if shared := sorted(needed.intersection(own)):
                raise InputError(
                    f"{request.source} holds the outcomes, and also {listed(shared)}, which only the "
                    "forecasts can have. Remove that from this file."
                )
            raise InputError(
                f"{request.source} holds the outcomes, and also {listed(own)}, which may be no forecasts. If "
                "they are, name all the experts in ",
                Option("columns"),
                ".",
                choices=[[Option("ignore", [*request.roles.ignore, *own])]],
            )


def _refuse_unlike(known: Mapping[Source, Cells]) -> None:
    """A file that lacks a column of the others would merge their series, or learn too soon."""
    for role in ("issued", *SUBJECT_ROLES, "time"):
        having = [source for source, columns in known.items() if getattr(columns.roles, role)]
        lacking = [source for source, columns in known.items() if not getattr(columns.roles, role)]
        if having and lacking:
            name = getattr(known[having[0]].roles, role)
            raise InputError(
                f"{lacking[0].request.source} has nothing like the column {quoted(name)} of "
                f"{having[0].request.source}, so their forecasts cannot be lined up. If it holds the "
                "outcomes, name their column with ",
                Option("outcome"),
                ", and the forecasts with ",
                Option("columns"),
                ".",
            )
