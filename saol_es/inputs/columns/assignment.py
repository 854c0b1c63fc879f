"""Giving each column its role: by an option, then by a name that the log has stored, then by a usual name."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from attrs import evolve, frozen

from saol_es.inputs.columns.header import Header, Sample, is_index
from saol_es.inputs.columns.layouts import HUB, HUB_LEVEL, HUB_MODEL, IN_LONG_TABLES, TARGET_DATA
from saol_es.inputs.columns.times import (
    HORIZON,
    are_same_times,
    complete_time,
    holds_days,
    holds_times,
    is_horizon,
    is_shippers_stamp,
    set_clock_aside,
)
from saol_es.inputs.faults import RecordError, listed, quoted
from saol_es.inputs.names import as_word, folded
from saol_es.inputs.request import ASSIGNABLE, Request
from saol_es.inputs.rows import SUBJECT_ROLES, TIME_ROLES, Roles
from saol_es.inputs.values.texts import name_fault
from saol_es.model.errors import InputError
from saol_es.model.limits import MAX_COLUMNS
from saol_es.model.options import Option

_ORDINARY_ROLES = (*(role for role in ASSIGNABLE if role not in IN_LONG_TABLES), "correction", "kind")
_KEY_ROLES = (*SUBJECT_ROLES, "time", "issued", "id", "lead", "fold", "kind", "correction")
# On a local clock, the rows of each model and level go through a repeated hour separately.
_LONG_KEY_ROLES = (*_KEY_ROLES, *IN_LONG_TABLES)

_PERIODS = ("year", "quarter", "month", "week", "day", "hour")

# A role, and which of its columns this is: a stream, a series or a time can have several.
Part = tuple[str, int]


@frozen(kw_only=True)
class ColumnUses:
    """The use of each column, by position."""

    names: list[str]
    # Besides those of Roles, a role can be "correction", a hub's "kind" of output, or "spare" for a column
    # that can be no expert and has no role, which is read only to be refused.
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
    _assign_long_roles(header)
    is_for_hub = (request.is_beside_hub or request.stored.level == HUB_LEVEL) and "y" not in header.words
    has_outcome = is_for_hub and (
        header.find(request.roles.outcome or "") or header.recognise(TARGET_DATA.roles["outcome"])
    )
    if has_outcome and "value" not in header.assigned:
        header.layout = TARGET_DATA
    _assign_by_name(header)
    # Outside `forecast`, a level of an index that has a name is a column like any other.
    index = [at for at in header.free if is_index(header.names[at]) or (at in levels and request.is_forecast)]
    index = [at for at in index if not header.is_expert(at)]
    if "time" not in header.assigned:
        # Only of a lone level do options for times show that it holds them.
        dialect = request.dialect if len(index) == 1 else None
        header.assign("time", [at for at in index if holds_times(header.sample(at), dialect)][-1:])
    complete_time(header)
    _assign_by_layout(header)
    _assign_index(header, [at for at in index if at in header.free], levels)
    _assign_the_rest(header)
    header.take_as_features(request.features, [at for at in header.unassigned() if not header.is_expert(at)])
    return _uses(header)


def _assign_long_roles(header: Header) -> None:
    """Assign the model, the value and the level, if the table has a row for each model."""
    request, layout = header.request, header.layout
    given, stored = request.roles, request.stored
    if request.is_feed or not (given.value or given.model or stored.value or "value" in layout.roles):
        return

    def column(role: str) -> list[int]:
        named = getattr(given, role)
        found = header.find(named or getattr(stored, role) or "")
        return found if found or named else header.recognise(layout.roles.get(role) or IN_LONG_TABLES[role])

    if given.value and folded(given.value) == folded(given.outcome or ""):
        cause = f" both name {quoted(given.value)}. Give the column of outcomes a name of its own."
        raise RecordError(Option("value"), " and ", Option("outcome"), cause)
    is_named_by_file = "kind" in layout.roles or (
        given.value and not given.model and request.is_one_of_several
    )
    if is_named_by_file and column("value") and not column("model") and request.file_model:
        header.add_constant(HUB_MODEL, request.file_model)
    if column("value") and column("model"):
        for role in IN_LONG_TABLES:
            header.assign(role, column(role))
    elif "kind" in layout.roles or (column("value") and given.value and not given.model):
        raise RecordError(
            "no column names the model of each row. Add one, and give it as ", Option("model"), "."
        )
    elif column("model") and given.model and not given.value:
        raise RecordError(Option("model"), " needs ", Option("value"), ", to name the column of forecasts.")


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
            found = header.usual(role)
            header.assign("dropped" if found and is_shippers_stamp(header, found[0]) else role, found)


def _assign_by_layout(header: Header) -> None:
    request, layout = header.request, header.layout
    if layout is HUB and "time" not in header.assigned and "lead" not in header.assigned:
        # The horizon stays free, since each is also a stream of its own.
        header.assigned["lead"] = header.matching("horizon")
    header.assign("dropped", header.matching(layout.passed_over))
    tasks = header.matching(layout.streams)
    if not (request.roles.stream or request.stored.stream):
        # Teams write these columns in any order.
        header.assign(
            "stream", sorted(tasks, key=lambda at: ((word := as_word(header.names[at])) == "horizon", word))
        )
    elif layout is HUB:
        header.assign("dropped", [at for at in tasks if len(set(header.sample(at))) == 1])
    if request.is_forecast and "issued" in header.assigned and header.in_roles("time", "lead"):
        header.assign("dropped", header.matching(HORIZON))  # The two times say it all.
    if "issued" in header.assigned or "lead" in header.assigned:
        header.assigned.setdefault("dropped", []).extend(header.assigned.pop("fold", ()))


def _assign_index(header: Header, free_levels: Sequence[int], levels: Collection[int]) -> None:
    """An index is never an expert. Its outer levels name series, and an unnamed last one numbers rows."""
    request = header.request
    # New series in a log that has rounds would count those a second time.
    may_add_series = not request.roles.subject and request.stored == Roles()
    for at in free_levels:
        name, cells = header.names[at], header.sample(at)
        is_outer = len(levels) > 1 and at in levels and not (is_index(name) and at == max(levels))
        is_time = holds_times(cells)
        keys = map(header.sample, header.in_roles(*TIME_ROLES, *SUBJECT_ROLES, "id", "model"))
        if any(cells == key or (is_time and are_same_times(cells, key)) for key in keys):
            header.assign("dropped", [at])
        elif is_time or is_horizon(name, cells):
            header.assign("spare", [at])
        elif is_outer:
            header.assign(request.panel_role if may_add_series else "spare", [at])
        else:
            numbers_rows = is_index(name) and all(re.fullmatch(r"-?[\d.]*", cell) for cell in cells)
            is_label = is_index(name) and len(set(cells)) == len(cells)
            is_unchosen = not is_index(name) and request.chosen is not None
            header.assign("dropped" if numbers_rows or is_label or is_unchosen else "spare", [at])


def _assign_the_rest(header: Header) -> None:
    """Deal with the columns that have no role and can be no experts."""
    is_long, bounds = "value" in header.assigned, header.bounds
    for at in list(header.free):
        name = header.names[at]
        if header.layout is TARGET_DATA or (name in bounds and bounds[name].level is None):
            header.assign("dropped", [at])
        elif at in header.constants:
            # A folder like date=2024-01-31 only splits a table, but store=7 may tell its series apart.
            is_period = holds_times(header.sample(at)) or as_word(name) in _PERIODS
            header.assign("dropped" if is_period and "time" in header.assigned else "spare", [at])
        elif is_long and name not in bounds:
            header.assign("spare", [at])


def _uses(header: Header) -> ColumnUses:
    request, names = header.request, header.names
    others = [at for at in header.unassigned() if "value" in header.assigned or header.is_chosen(at)]
    values = [at for at in others if names[at] and (header.is_expert(at) or not is_index(names[at]))]
    assigned = {
        role: positions for role, positions in header.assigned.items() if positions and role != "dropped"
    }
    parts = {(role, part): at for role, positions in assigned.items() for part, at in enumerate(positions)}
    _check_names([names[at] for at in sorted({*parts.values(), *values})], len(values))
    found: dict[str, Any] = {
        role: ",".join(names[at] for at in assigned[role]) for role in ASSIGNABLE if role in assigned
    }
    if request.is_forecast and (values or "value" in found) and "decision" not in found:
        found["decision"] = request.roles.decision or request.stored.decision  # It may name a model.
    if "lead" in found:
        found["lead_unit"] = request.roles.lead_unit or request.stored.lead_unit
    if header.layout.later_outcome and values and "issued" not in found:
        # Such a table has no outcomes yet, so none of its columns is one in disguise.
        found.setdefault("outcome", request.stored.outcome or header.layout.later_outcome)
    # A file of outcomes is joined to forecasts by as much of their streams' names as it has.
    if values or "value" in assigned or not request.is_one_of_several:
        _require_every_part(header, "stream")
        _require_every_part(header, "series")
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
            Roles(columns=request.chosen, ignore=request.ignored(), missing=request.missing),
            features=request.named_features,
            **found,
        ),
        is_target_data=header.layout is TARGET_DATA,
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
            raise RecordError(f"the name {quoted(name)} ", *fault.parts)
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
        raise InputError(*error.parts, place=request.source) from None
    if not request.is_one_of_several:
        require_named(uses.names, request, optional=_optional_names(uses.roles, has_values=bool(uses.values)))
    roles = _LONG_KEY_ROLES if request.dialect.timezone else _KEY_ROLES
    keys = {part: at for part, at in uses.assigned.items() if part[0] in roles}
    return evolve(uses, assigned=keys, values=[], nameless=[]) if request.keys_only and keys else uses


def _optional_names(roles: Roles, *, has_values: bool) -> tuple[str, ...]:
    """The options that need not name a column of a source in which these roles were found."""
    if roles.value:
        return ("columns", "ignore", "decision")  # They may name models.
    is_settling = roles.outcome and not has_values
    return (
        ("columns", "features", "ignore", "decision", "propensity", "issued", "lead", "fold", *IN_LONG_TABLES)
        if is_settling
        else ()
    )


def require_named(names: Collection[str], request: Request, *, optional: Collection[str]) -> None:
    """Refuse an option that names a column which the source lacks, since it is probably mistyped."""
    experts = [bound.expert for bound in request.bounds(names).values()]
    keys = set(map(folded, [*names, *experts, *",".join(names).split(",")]))
    # An outcome that is known to be spelt right may be absent: its rounds are pending.
    excused = {"outcome": ["y", request.stored.outcome or "y"], "ignore": list(request.stored.ignore)}
    excused["features"] = [*request.stored.features, *request.features]
    for option in (*ASSIGNABLE, "columns", "features", "ignore"):
        given = getattr(request.roles, option) or ()
        if isinstance(given, str):
            given = (
                given.split(",")
                if option in (*SUBJECT_ROLES, "time") and folded(given) not in keys
                else [given]
            )
        for name in given:
            if option not in optional and folded(name) not in {*keys, *map(folded, excused.get(option, ()))}:
                raise InputError(
                    f"{request.source} has no column {quoted(name)}, which ",
                    Option(option),
                    f" names. Its columns are {listed(filter(None, names))}.",
                )
