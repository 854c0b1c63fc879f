"""Finding one round from what a user calls it: its number, its id or its time."""

import re
from contextlib import suppress
from datetime import date
from numbers import Integral

from saol_es.errors import InputError
from saol_es.history import Span, StreamHistory
from saol_es.history.ids import round_with_id
from saol_es.replay.ranges import Zone, parse_span, parse_zone
from saol_es.storage.chain import stream_prefix

RoundName = int | str | date


def find_round(stream: StreamHistory, name: RoundName, *, by_id: bool = False, timezone: Zone = None) -> int:
    """Plain digits are a round's number, and never an id unless `by_id`. Other text is a time, else an id."""
    place, clock = stream_prefix(stream.name), parse_zone(timezone)
    if not by_id and (isinstance(name, Integral) or re.fullmatch(r"0|[1-9][0-9]{0,29}", str(name))):
        if not 1 <= int(str(name)) <= stream.round_count:
            raise InputError(
                f"{place}there is no round {name}: they run from 1 to {stream.round_count}. "
                "If that is an id, pass --id."
            )
        return int(str(name))
    refusal = InputError(f"{place}no round has the id {str(name)!r}.")
    if not by_id and re.match(r"\s*\d{4}-\d\d-\d\d", str(name)):
        try:
            return _round_at(stream, parse_span(name, name, clock), name)
        except InputError as error:
            refusal = error
    with suppress(UnicodeError):
        if not isinstance(name, date) and (number := round_with_id(stream, str(name))):
            return number
    raise refusal


def _round_at(stream: StreamHistory, span: Span, name: RoundName) -> int:
    found = stream.extent(span)
    if found and found.first == found.last:
        return int(found.first)
    if found:
        cause = f"several rounds, {found.first:.0f} to {found.last:.0f}, are at {name}. Give a number or id."
    elif before := stream.extent(Span(latest=span.earliest)):
        cause = f"no round is at {name}. The last one before that is round {before.last:.0f}."
    else:
        cause = f"no round is at {name}, or before it."
    raise InputError(stream_prefix(stream.name) + cause)
