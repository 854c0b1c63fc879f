"""Finding one round from what a user calls it: its number, its id or its time."""

import re
from contextlib import suppress
from datetime import date, tzinfo
from itertools import islice
from math import isnan
from numbers import Integral

from attrs import evolve

from saol_es.history import Span, StreamHistory, stream_prefix
from saol_es.history.ids import round_with_id
from saol_es.model.errors import InputError
from saol_es.model.events import ISSUED, ROUND, Floats
from saol_es.model.options import Option
from saol_es.model.times import to_text
from saol_es.replay.ranges import parse_span

RoundName = int | str | date
_ROUNDS_LISTED = 10


def find_round(
    stream: StreamHistory, name: RoundName, *, by_id: bool, zone: tzinfo, series: float | None
) -> int:
    """Plain digits are a round's number, and never an id unless `by_id`. Other text is a time, else an id."""
    place = stream_prefix(stream.name)
    if not by_id and (isinstance(name, Integral) or re.fullmatch(r"0|[1-9][0-9]{0,29}", str(name))):
        if not 1 <= int(str(name)) <= stream.round_count:
            raise InputError(
                f"{place}there is no round {name}: the log has {stream.round_count:,}, counted from 1. "
                "If that is an id, pass ",
                Option("by_id", True),
                ".",
            )
        return int(str(name))
    refusal = InputError(f"{place}no round has the id {str(name)!r}.")
    if not by_id and re.match(r"\s*\d{4}-\d\d-\d\d", str(name)):
        try:
            return _round_at(stream, evolve(parse_span(name, name, zone), series=series), name)
        except InputError as error:
            refusal = error
    with suppress(UnicodeError):
        if not isinstance(name, date) and (number := round_with_id(stream, str(name))):
            return number
    raise refusal


def _round_at(stream: StreamHistory, span: Span, name: RoundName) -> int:
    stream.require_kept(span)
    found = stream.extent(span)
    if found and found.first == found.last:
        return int(found.first)
    place = stream_prefix(stream.name)
    if found:
        some = islice((record for rounds in stream.rounds(span) for record in rounds.records), _ROUNDS_LISTED)
        hint = (
            (", or choose a series with ", Option("series"))
            if stream.settings.series and span.series is None
            else ()
        )
        raise InputError(
            f"{place}several rounds are at {name}, among them {', '.join(map(_named, some))}. "
            "Give a number or an id",
            *(*hint, "."),
        )
    before = stream.extent(Span(latest=span.earliest, series=span.series))
    nearest = f". The last one before that is round {before.last:.0f}" if before else ", or before it"
    raise InputError(f"{place}no round is at {name}{nearest}.")


def _named(record: Floats) -> str:
    return f"{record[ROUND]:.0f}" + ("" if isnan(record[ISSUED]) else f" (issued {to_text(record[ISSUED])})")
