"""The levels of a data frame's index, none of which may be averaged in, or dropped if it says anything."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from saol_es.inputs.columns.header import Header, is_index
from saol_es.inputs.columns.times import are_same_times, holds_times, horizon_advice, is_horizon
from saol_es.inputs.faults import RecordError, quoted
from saol_es.inputs.names import HORIZONS, as_word
from saol_es.inputs.rows import TIME_ROLES, Roles

_PERIODS = ("year", "quarter", "month", "week", "day", "hour")


def index_levels(header: Header, named_levels: Collection[int]) -> list[int]:
    """The levels that have no use yet. Outside `forecast`, one with a name is a column like any other."""
    named = named_levels if header.request.is_forecast else ()
    return [
        at for at in header.free if (is_index(header.names[at]) or at in named) and not header.is_expert(at)
    ]


def take_time_from_index(header: Header, levels: Sequence[int]) -> None:
    if "time" not in header.assigned:
        # Only of a lone level do options for times show that it holds them.
        dialect = header.request.dialect if len(levels) == 1 else None
        header.assign("time", [at for at in levels if holds_times(header.sample(at), dialect)][-1:])


def assign_index(header: Header, levels: Sequence[int], depth: int) -> None:
    """Make streams of the levels that name series, drop row numbers, and refuse what could be either."""
    request = header.request
    # New streams in a log that has rounds would count those a second time.
    may_add_streams = not request.roles.stream and request.stored == Roles()
    for at in levels:
        name, cells = header.names[at], header.sample(at)
        if holds_times(cells):
            if not any(
                are_same_times(cells, header.sample(other)) for other in header.in_roles(*TIME_ROLES, "id")
            ):
                raise RecordError(
                    f"the index level {quoted(name)} holds other times than the time's column. If they say "
                    f"when each forecast was issued, give --issued {quoted(name)}; or else give it as "
                    "--known or --time."
                )
        elif as_word(name) in HORIZONS:
            continue  # It is judged as a column of that name is.
        elif request.is_forecast and "issued" not in header.assigned and is_horizon(name, cells):
            raise RecordError(_undecided(header, at, "index level"))
        elif may_add_streams and _names_series(header, at, levels, depth):
            header.assign("stream", [at])
            continue
        elif (
            (not is_index(name) and request.chosen is None)
            or _names_series(header, at, levels, depth)
            or _may_name_series(header, cells)
        ):
            raise RecordError(_undecided(header, at, "index level"))
        header.assign("dropped", [at])


def assign_partitions(header: Header) -> None:
    """Folders named like date=2024-01-31 only split a table, but store=7 may tell its series apart."""
    for at in [at for at in header.free if at in header.constants]:
        word = as_word(header.names[at])
        is_period = holds_times(header.sample(at)) or word in _PERIODS
        if not (is_period and "time" in header.assigned):
            raise RecordError(_undecided(header, at, "folder name"))
        header.assign("dropped", [at])


def _undecided(header: Header, at: int, kind: str) -> str:
    name = header.names[at]
    if header.request.is_forecast and "issued" not in header.assigned and is_horizon(name, header.sample(at)):
        return f"the {kind} {quoted(name)} holds horizons. {horizon_advice(has_issued=False)}"
    streams = ",".join(header.names[part] for part in [*header.in_roles("stream"), at])
    return (
        f"the {kind} {quoted(name)} has no role. If it names separate series, give --stream "
        f"{quoted(streams)}; if it names each round, --id {quoted(name)}. Only if it does neither, leave it "
        "out with --ignore."
    )


def _names_series(header: Header, at: int, levels: Sequence[int], depth: int) -> bool:
    cells = header.sample(at)
    if _repeats_a_key(header, cells, "model"):
        return False
    if depth > 1 and not is_index(header.names[at]):
        return True
    if depth > 1 and not all(map(str.isdigit, cells)) and len(set(cells)) < len(cells):
        return True
    # Without it some times would come twice in a stream, and with it none does.
    keys = header.in_roles("stream", "issued", "horizon", "model", "level", "kind")
    times = header.assigned.get("time") or header.assigned.get("id")
    return bool(
        times
        and len(set(cells)) < len(cells)
        and _repeats(header, [*keys, *times])
        and not _repeats(header, [*keys, *times, *levels])
    )


def _may_name_series(header: Header, cells: Sequence[str]) -> bool:
    """A sample may show only the first series. Frames of one row, joined, have an index of zeros."""
    if _repeats_a_key(header, cells, "stream", "model"):
        return False
    return any(cell == following and cell not in ("", "0") for cell, following in pairwise(cells))


def _repeats_a_key(header: Header, cells: Sequence[str], *roles: str) -> bool:
    return any(cells == header.sample(at) for at in header.in_roles(*roles))


def _repeats(header: Header, positions: Sequence[int]) -> bool:
    rows = list(zip(*(header.sample(at) for at in positions if at not in header.constants), strict=False))
    return len(set(rows)) < len(rows)
