"""A selection in parts: by the calendar of one zone, or by horizon."""

from collections.abc import Iterator
from datetime import tzinfo
from math import inf

import numpy as np
from attrs import evolve

from saol_es.history import Span, stream_prefix
from saol_es.model.errors import InputError
from saol_es.model.events import TIME, Floats
from saol_es.model.scores import OPENED, UNTIMED
from saol_es.model.times import to_datetime
from saol_es.replay.audit.selection import Selection
from saol_es.replay.audit.standing import Standing
from saol_es.replay.ranges import last_moment, period_of
from saol_es.replay.scoring import by_group, sum_rounds


def standings_by_period(
    selection: Selection, whole: Standing, by: str, zone: tzinfo
) -> Iterator[tuple[str, Standing]]:
    """Each period that holds a round, in order, under a name that sorts in that order."""
    if whole.totals[UNTIMED]:
        raise InputError(
            f"{stream_prefix(selection.stream.name)}some rounds in that range have no time, so they belong "
            f"to no {by}. Give a range of rounds that all have one."
        )
    if selection.settings.series:
        yield from _in_one_pass(selection, by, zone)
        return
    asked = selection.span
    rest = Span(asked.first, asked.last, asked.earliest, asked.latest)
    # Going from each period to the next round's skips any number of empty ones.
    while rest.earliest < inf and (extent := selection.stream.extent(rest)):
        period = period_of(to_datetime(extent.earliest).astimezone(zone).date(), by)
        # Where clocks go back over midnight, a day's last hour comes again after the next day has begun.
        end = max(last_moment(period, zone), extent.earliest)
        span = evolve(asked, earliest=extent.earliest, latest=min(end, rest.latest))
        if (standing := Standing.with_quantiles(evolve(selection, span=span))).totals[OPENED]:
            yield period.name, standing
        rest = evolve(rest, earliest=end + 1)


def _in_one_pass(selection: Selection, by: str, zone: tzinfo) -> Iterator[tuple[str, Standing]]:
    """A panel's blocks each hold many periods, so the tree of sums would have them read many times over."""
    from saol_es.replay.scoring.groups import periods_of  # Loads pyarrow.

    numbers: dict[str, float] = {}

    def number_of(records: Floats) -> Floats:
        names, places = periods_of(records[:, TIME], by, zone)
        return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.float64)[places]

    parts = by_group(sum_rounds(selection.settings, selection.batches(), number_of))
    return ((name, Standing.of_tables(parts[number])) for name, number in numbers.items())


def standings_by_horizon(selection: Selection, zone: tzinfo) -> Iterator[tuple[float, Standing]]:
    """Each horizon that some round has, in microseconds."""
    from saol_es.replay.scoring.groups import horizons_of, monthly_series  # Loads pyarrow.

    layout = selection.settings.layout
    monthly = monthly_series(layout, (events.records for events in selection.stream.events()), zone)
    tables = sum_rounds(
        selection.settings, selection.batches(), lambda some: horizons_of(layout, some, zone, monthly)
    )
    return ((horizon, Standing.of_tables(some)) for horizon, some in by_group(tables).items())
