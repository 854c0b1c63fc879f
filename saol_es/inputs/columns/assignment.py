"""Giving each column its use: by an option, then by a name that the log has stored, then by a usual name."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from attrs import evolve, frozen

from saol_es.inputs.columns import index_levels, long_tables
from saol_es.inputs.columns.header import Header, Sample, is_index
from saol_es.inputs.columns.times import complete_time, holds_days, is_shippers_stamp, set_clock_aside
from saol_es.inputs.faults import RecordError, listed, quoted
from saol_es.inputs.names import HORIZONS, IN_LONG_TABLES, NIXTLA_KEYS, folded, quantile_named
from saol_es.inputs.request import ASSIGNABLE, Request
from saol_es.inputs.rows import Roles
from saol_es.inputs.values.texts import name_fault
from saol_es.model.errors import InputError
from saol_es.model.limits import MAX_COLUMNS

_ORDINARY_ROLES = (*(role for role in ASSIGNABLE if role not in IN_LONG_TABLES), "correction")
_KEY_ROLES = ("stream", "time", "issued", "id", "horizon", "kind", "correction")
# On a local clock, the rows of each model and level go through a repeated hour separately.
_LONG_KEY_ROLES = (*_KEY_ROLES, *IN_LONG_TABLES)

# A role, and which of its columns this is: a stream or a time can have several.
Part = tuple[str, int]


@frozen(kw_only=True)
class ColumnUses:
    """The use of each column, by position."""

    names: list[str]
    # Besides those of Roles, a role can be "correction", or a hub's "kind" of output or "horizon".
    assigned: dict[Part, int]
    # The name and the text of each part that the source's path gives.
    constants: Mapping[Part, tuple[str, str]]
    values: list[int]
    # Columns with no name, which must stay empty.
    nameless: list[int]
    roles: Roles
    is_target_data: bool

    @property
    def used(self) -> list[int]:
        return sorted({*self.assigned.values(), *self.values, *self.nameless})

    def positions(self, roles: Collection[str]) -> set[int]:
        return {at for (role, _), at in self.assigned.items() if role in roles}


def assign_columns(
    names: Sequence[str],
    request: Request,
    *,
    nested: int = 0,
    levels: Collection[int] = (),
    sample: Sample = lambda position: (),
) -> ColumnUses:
    """The last `nested` columns come from a nested object, and take no role. `levels` are an index's."""
    header = Header(names, request, sample, nested)
    long_tables.assign_long_roles(header)
    long_tables.assign_target_data(header)
    _assign_by_name(header)
    index_levels.take_time_from_index(header, index_levels.index_levels(header, levels))
    complete_time(header)
    long_tables.assign_hub_tasks(header)
    if request.is_forecast and header.assigned.keys() >= {"time", "issued"}:
        header.assign("dropped", header.recognise(HORIZONS))  # The two times say it all.
    index_levels.assign_index(header, index_levels.index_levels(header, levels), len(levels))
    index_levels.assign_partitions(header)
    has_no_experts = bool(header.assigned.keys() & {"value", "target data"})
    if has_no_experts:
        long_tables.refuse_the_rest(header)
    return _uses(header, has_no_experts)


def _assign_by_name(header: Header) -> None:
    request = header.request
    for role in _ORDINARY_ROLES:
        if role not in header.assigned and (name := getattr(request.roles, role, None)):
            header.assign(role, header.find(name))
    if "time" not in header.assigned or len(header.assigned["time"]) == 1:
        set_clock_aside(header)
    # Each of several sources may call a column by its own name.
    open_roles = [
        role
        for role in _ORDINARY_ROLES
        if request.is_one_of_several or not getattr(request.roles, role, None)
    ]
    # Stored names go first, so that a column "time" stored as the id does not become the time.
    for role in open_roles:
        if role not in header.assigned and (name := getattr(request.stored, role, None)):
            if is_index(name.split(",")[0]) and header.recognise(request.usual_names(role)):
                continue  # Every frame has an index, but this one's only numbers its rows.
            chosen = set(map(folded, request.chosen or ()))
            header.assign(role, [at for at in header.find(name) if folded(header.names[at]) not in chosen])
    for role in open_roles:
        if role not in header.assigned:
            found = header.recognise(request.usual_names(role))
            header.assign("dropped" if found and is_shippers_stamp(header, found[0]) else role, found)


def _uses(header: Header, has_no_experts: bool) -> ColumnUses:
    request, names = header.request, header.names
    others = [] if has_no_experts else [at for at in header.unassigned() if header.is_chosen(at)]
    values = [at for at in others if names[at] and (header.is_expert(at) or not is_index(names[at]))]
    assigned = {role: positions for role, positions in header.assigned.items() if role != "dropped"}
    parts = {(role, part): at for role, positions in assigned.items() for part, at in enumerate(positions)}
    _check_names([names[at] for at in sorted({*parts.values(), *values})], len(values))
    found: dict[str, Any] = {
        role: ",".join(names[at] for at in assigned[role]) for role in ASSIGNABLE if role in assigned
    }
    if (found.get("stream"), found.get("time"), found.get("issued")) == (*NIXTLA_KEYS, None) and values:
        # Nixtla's tables of forecasts have no outcomes yet, so none of their columns is one in disguise.
        found.setdefault("outcome", request.stored.outcome or "y")
    # A file of outcomes is joined to forecasts by as much of their streams' names as it has.
    if values or "value" in assigned or not request.is_one_of_several:
        _require_every_part(header, "stream")
    _require_every_part(header, "time")
    return ColumnUses(
        names=names,
        assigned={part: at for part, at in parts.items() if at not in header.constants},
        constants={
            part: (names[at], header.constants[at]) for part, at in parts.items() if at >= header.width
        },
        values=values,
        nameless=[at for at in others if not names[at]],
        roles=evolve(
            Roles(columns=request.chosen, ignore=request.ignored(), missing=request.missing), **found
        ),
        is_target_data="target data" in assigned,
    )


def _require_every_part(header: Header, role: str) -> None:
    """Some of the columns that name a stream or a time together would name too few."""
    request = header.request
    found = [folded(header.names[at]) for at in header.assigned.get(role, ())]
    named = getattr(request.roles, role) or getattr(request.stored, role) or ""
    parts = named.split(",")
    absent = [part for part in parts if folded(part) not in found]
    # A stored "date,time" is also met by one column that holds both.
    is_excused = (
        role == "time"
        and found
        and not request.roles.time
        and not holds_days(header, header.assigned[role][0])
    )
    if 0 < len(absent) < len(parts) and folded(named) not in found and not is_excused:
        raise RecordError(f"it has no column {listed(absent)}, which is part of the {role} {quoted(named)}.")


def _check_names(names: list[str], value_count: int) -> None:
    if value_count > MAX_COLUMNS:
        raise RecordError(f"{value_count:,} columns are more than the limit of {MAX_COLUMNS:,}.")
    for name, count in Counter(names).items():
        if fault := name_fault(name):
            raise RecordError(f"the name {quoted(name)} {fault.cause}")
        if count > 1:
            raise RecordError(f"more than one column is called {quoted(name)}. Rename all but one.")


def assign_table(
    names: Sequence[str], request: Request, sample: Sample, *, nested: int = 0, levels: Collection[int] = ()
) -> ColumnUses:
    """The uses of the columns of a source that gives all its names at the start."""
    try:
        uses = assign_columns(names, request, nested=nested, levels=levels, sample=sample)
    except RecordError as error:
        if not request.is_one_of_several:
            require_named(Header(names, request, sample, 0).names, request, optional=("columns", "ignore"))
        raise InputError(f"{request.source}: {error}") from None
    if not request.is_one_of_several:
        require_named(uses.names, request, optional=optional_names(uses.roles, has_values=bool(uses.values)))
    roles = _LONG_KEY_ROLES if request.dialect.timezone else _KEY_ROLES
    keys = {part: at for part, at in uses.assigned.items() if part[0] in roles}
    return evolve(uses, assigned=keys, values=[], nameless=[]) if request.keys_only and keys else uses


def optional_names(roles: Roles, *, has_values: bool) -> tuple[str, ...]:
    """The options that need not name a column of a source in which these roles were found."""
    if roles.value:
        return ("columns", "ignore")  # They may name models.
    is_settling = roles.outcome and not has_values
    return ("columns", "ignore", "decision", "propensity", "issued", *IN_LONG_TABLES) if is_settling else ()


def require_named(names: Collection[str], request: Request, *, optional: Collection[str]) -> None:
    """Refuse an option that names a column which the source lacks, since it is probably mistyped."""
    experts = [quantile[0] for quantile in map(quantile_named, names) if quantile]
    keys = set(map(folded, [*names, *experts]))
    # An outcome that is known to be spelt right may be absent: its rounds are pending.
    excused = {"outcome": ["y", request.stored.outcome or "y"], "ignore": list(request.stored.ignore)}
    for option in (*ASSIGNABLE, "columns", "ignore"):
        given = getattr(request.roles, option) or ()
        if isinstance(given, str):
            given = (
                given.split(",") if option in ("stream", "time") and folded(given) not in keys else [given]
            )
        for name in given:
            if option not in optional and folded(name) not in {*keys, *map(folded, excused.get(option, ()))}:
                raise InputError(
                    f"{request.source} has no column {quoted(name)}, which --{option} names. "
                    f"Its columns are {listed(filter(None, names))}."
                )
