"""Giving each column its role: by an option, then by a name that the log has stored, then by a usual name."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from attrs import evolve

from saol_es.inputs.columns.header import Header, Sample, is_index
from saol_es.inputs.columns.layouts import HUB, HUB_LEVEL, HUB_MODEL, IN_LONG_TABLES, PLAIN, TARGET_DATA
from saol_es.inputs.columns.times import (
    HORIZON,
    are_same_times,
    complete_time,
    holds_days,
    holds_times,
    is_horizon,
    set_aside_false_times,
)
from saol_es.inputs.faults import RecordError, listed, quoted
from saol_es.inputs.names import ZONED_TIME, as_word, folded
from saol_es.inputs.request import ASSIGNABLE, Request
from saol_es.inputs.rows import SUBJECT_ROLES, TIME_ROLES, Roles
from saol_es.inputs.values.texts import name_fault
from saol_es.model.errors import InputError
from saol_es.model.limits import MAX_COLUMNS
from saol_es.model.names import is_feature
from saol_es.model.options import Option

_ORDINARY_ROLES = (*(role for role in ASSIGNABLE if role not in IN_LONG_TABLES), "correction", "kind")
_KEY_ROLES = ("stream", "time", "issued", "id", "lead", "fold", "kind", "correction")


def assign_table(
    names: Sequence[str], request: Request, sample: Sample, *, nested: int = 0, levels: Collection[int] = ()
) -> Header:
    """The header of a source that gives all its names at the start. `levels` are those of its index."""
    try:
        header = assign_columns(names, request, nested, sample, levels)
    except RecordError as error:
        raise InputError(*error.parts, place=request.source) from None
    # On a local clock, the rows of each series, model and level go through a repeated hour separately.
    is_local = request.dialect.timezone or any(map(ZONED_TIME.fullmatch, header.words))
    roles = (
        *_KEY_ROLES,
        *["series"] * ("issued" not in header.assigned),
        *("series", *IN_LONG_TABLES) * bool(is_local),
    )
    if request.keys_only and (keys := {role: at for role, at in header.assigned.items() if role in roles}):
        header.assigned = keys
    return header


def assign_columns(
    names: Sequence[str],
    request: Request,
    nested: int = 0,
    sample: Sample = lambda position: (),
    levels: Collection[int] = (),
) -> Header:
    """The last `nested` columns come from a nested object, and take no role."""
    header = Header(names, request, sample, nested)
    _assign_long_roles(header)
    is_for_hub = (request.is_beside_hub or request.stored.level == HUB_LEVEL) and "y" not in header.words
    outcomes = header.find(request.roles.outcome or "") or header.recognise(TARGET_DATA.roles["outcome"])
    if is_for_hub and outcomes and "value" not in header.assigned:
        header.layout = TARGET_DATA
    _assign_by_name(header)
    # Outside `forecast`, a level of an index that has a name is a column like any other.
    index = [at for at in header.free if is_index(header.names[at]) or (at in levels and request.is_forecast)]
    index = [at for at in index if not header.is_expert(at)]
    if "time" not in header.assigned:
        # Only of a lone level do options for times show that it holds them.
        is_told = len(index) == 1 and (request.dialect.date_format or request.dialect.time_unit)
        header.assign("time", [at for at in index if is_told or holds_times(header.sample(at))][-1:])
    complete_time(header)
    _assign_by_layout(header)
    for at in index:
        header.assign(_role_of_level(header, at, levels), [at] if at in header.free else [])
    _assign_the_rest(header)
    _check_names(header)
    header.roles = _roles(header)
    return header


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

    is_hub, is_unnamed = "kind" in layout.roles, given.value and not given.model
    if column("value") and not column("model") and (is_hub or is_unnamed):
        if not (request.file_model and (is_hub or request.is_one_of_several)):
            raise RecordError(
                "no column names each row's model. Add one, and give it as ", Option("model"), "."
            )
        header.add_constant(HUB_MODEL, request.file_model)
    if column("value") and column("model"):
        for role in IN_LONG_TABLES:
            header.assign(role, column(role))
    elif column("model") and given.model and not given.value:
        raise RecordError(Option("model"), " needs ", Option("value"), ", to name the column of forecasts.")


def _assign_by_name(header: Header) -> None:
    request, layout = header.request, header.layout
    for role in _ORDINARY_ROLES:
        header.assign(role, header.find(getattr(request.roles, role, None) or ""))
    # Each of several sources may call a column by its own name.
    open_roles = [
        role
        for role in _ORDINARY_ROLES
        if request.is_one_of_several or not getattr(request.roles, role, None)
    ]
    set_aside_false_times(header)
    # Stored names go first, so that a column "time" stored as the id does not become the time.
    for role in open_roles:
        name = getattr(request.stored, role, None) or ""
        # Every frame has an index, but beside a column of the usual name it only numbers the rows.
        if role not in header.assigned and not (
            name.startswith("(index") and header.recognise(request.usual_names(role))
        ):
            header.assign(
                role, [at for at in header.find(name) if folded(header.names[at]) not in header.chosen]
            )
    for role in open_roles:
        # A hub's columns name streams, whatever they are called.
        if role not in header.assigned and (role != "series" or layout.streams == PLAIN.streams):
            own = layout.panel if role == request.panel_role else layout.roles.get(role)
            header.assign(role, header.recognise(own or request.usual_names(role)))


def _assign_by_layout(header: Header) -> None:
    request, layout = header.request, header.layout
    horizons = header.matching("horizon") if layout is HUB and not header.in_roles("time", "lead") else []
    header.assign("dropped", header.matching(layout.passed_over))
    tasks = header.matching(layout.streams)
    if not (request.roles.stream or request.stored.stream):
        # Teams write these columns in any order.
        words = {at: as_word(header.names[at]) for at in tasks}
        header.assign("stream", sorted(tasks, key=lambda at: (words[at] == "horizon", words[at])))
    elif layout is HUB:
        header.assign("dropped", [at for at in tasks if len(set(header.sample(at))) == 1])
    # A horizon has two roles where each is also a stream or a series of its own.
    lead = folded(request.roles.lead or request.stored.lead or "")
    horizons = horizons or [at for at in header.in_roles(*SUBJECT_ROLES) if folded(header.names[at]) == lead]
    header.assigned |= {"lead": horizons} if horizons else {}
    if request.is_forecast and "issued" in header.assigned and header.in_roles("time", "lead"):
        header.assign("dropped", header.matching(HORIZON))  # The two times say it all.
    if header.in_roles("issued", "lead"):
        header.assigned.pop("fold", None)


def _role_of_level(header: Header, at: int, levels: Collection[int]) -> str:
    """An index is never an expert. Its outer levels name series, and an unnamed last one numbers rows."""
    request, name, cells = header.request, header.names[at], header.sample(at)
    is_time = holds_times(cells)
    is_outer = len(levels) > 1 and at in levels and not (is_index(name) and at == max(levels))
    if is_index(name) and not (is_time or is_outer) and re.fullmatch(r"[-\d.]*", "".join(cells)):
        # Years that run backwards may be all that shows the rows to be out of order.
        are_years = cells and cells[0] > cells[-1] and all(re.fullmatch(r"(19|20)\d\d", x) for x in cells)
        return "spare" if are_years and "time" not in header.assigned else "dropped"
    keys = map(header.sample, header.in_roles(*TIME_ROLES, *SUBJECT_ROLES, "id", "model"))
    if any(cells == key or (is_time and are_same_times(cells, key)) for key in keys):
        return "dropped"
    if is_time or is_horizon(name, cells):
        return "spare"
    if is_outer:
        # New series in a log that has rounds would count those a second time.
        return request.panel_role if not request.roles.subject and request.stored == Roles() else "spare"
    says_nothing = len(set(cells)) == len(cells) if is_index(name) else request.selection.columns is not None
    return "dropped" if says_nothing else "spare"


def _assign_the_rest(header: Header) -> None:
    request, names, bounds, is_long = header.request, header.names, header.bounds, "value" in header.assigned
    for at in list(header.free):
        if header.is_target_data or (names[at] in bounds and bounds[names[at]].level is None):
            header.assign("dropped", [at])
        elif at in header.constants:
            # A folder like date=2024-01-31 only splits a table, but store=7 may tell its series apart.
            is_part = as_word(names[at]) in ("year", "quarter", "month", "week", "day", "hour")
            splits = "time" in header.assigned and (is_part or holds_times(header.sample(at)))
            header.assign("dropped" if splits else "spare", [at])
        elif is_long and names[at] not in bounds:
            header.assign("spare", [at])
    header.take_as_features(request.features, (at for at in header.rest if not header.is_expert(at)))
    takes_all = is_long or request.selection.columns is None
    for at in header.rest:
        is_chosen = takes_all or is_feature(names[at]) or header.is_among(at, header.chosen)
        if is_chosen and (header.is_expert(at) or not is_index(names[at])):
            header.assigned.setdefault("expert" if names[at] else "nameless", []).append(at)
    header.assigned.pop("dropped", None)


def _check_names(header: Header) -> None:
    request, used = header.request, set(header.in_roles(*header.assigned.keys() - {"nameless"}))
    if (count := len(header.in_roles("expert"))) > MAX_COLUMNS:
        raise RecordError(f"{count:,} columns are more than the limit of {MAX_COLUMNS:,}.")
    for name, count in Counter(header.names[at] for at in sorted(used)).items():
        if fault := name_fault(name):
            raise RecordError(f"the name {quoted(name)} ", *fault.parts)
        if count > 1:
            raise RecordError(f"more than one column is called {quoted(name)}. Rename all but one.")
    # Some of the columns that name a stream together would name too few, unless outcomes are joined by them.
    is_joined = request.is_one_of_several and not header.in_roles("expert", "value")
    for role in ("time",) if is_joined else (*SUBJECT_ROLES, "time"):
        own, named = (
            header.in_roles(role),
            getattr(request.roles, role) or getattr(request.stored, role) or "",
        )
        found = [folded(header.names[at]) for at in own]
        absent = [part for part in named.split(",") if folded(part) not in found]
        is_partial = 0 < len(absent) <= named.count(",") and folded(named) not in found
        # A stored "date,time" is also met by one column that holds both.
        if is_partial and (role != "time" or request.roles.time or holds_days(header, own[0])):
            raise RecordError(
                f"it has no column {listed(absent)}, which is part of the {role} {quoted(named)}."
            )


def _roles(header: Header) -> Roles:
    request, given, stored = header.request, header.request.roles, header.request.stored
    found: dict[str, Any] = {
        role: ",".join(header.names[at] for at in own)
        for role, own in header.assigned.items()
        if role in ASSIGNABLE
    }
    if request.is_forecast and header.in_roles("expert", "value"):
        found.setdefault("decision", given.decision or stored.decision)  # It may name a model.
    if "lead" in found:
        found["lead_unit"] = given.lead_unit or stored.lead_unit
    if header.layout.later_outcome and "expert" in header.assigned and "issued" not in found:
        # Such a table has no outcomes yet, so none of its columns is one in disguise.
        found.setdefault("outcome", stored.outcome or header.layout.later_outcome)
    return evolve(request.selection, **found)
