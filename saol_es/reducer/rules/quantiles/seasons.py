"""Which rounds are alike: those of one season, and those of one horizon."""

from saol_es.model.events import ABSENT
from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import binary_exponent, lane, spread, where
from saol_es.reducer.compiler.structs import Struct, number
from saol_es.reducer.portable import is_present
from saol_es.reducer.rules.forecast_2.seasons import DAY, HOUR, MONTH

SEASONS = 24
HORIZONS = 32
NO_HORIZON = -1

END_OF_TIME = 1e18


@step
def horizon_of(time: float, issued: float) -> int:
    """A class for how far ahead a forecast looks. Each is the root of 2 times as far as the last."""
    ahead = abs(time - issued) + 1.0
    if not ahead < END_OF_TIME:
        return NO_HORIZON
    return int(lane(binary_exponent(spread(ahead * ahead)), 0)) % HORIZONS


class Calendar(Struct):
    previous_time = number(ABSENT)
    shortest_gap = number(END_OF_TIME)

    def advance(self, time: float) -> None:
        gap = abs(time - self.previous_time)
        if 0.0 < gap < self.shortest_gap:
            self.shortest_gap = gap
        self.previous_time = where(is_present(time), time, ABSENT)

    def has_seasons(self) -> bool:
        return self.shortest_gap < END_OF_TIME or self.settings.together > 1

    def season_of(self, time: float, round_number: int) -> int:
        """The hour of the day, the day of the week or the month, by how close rounds have come.

        With no time, it is the round's place among those that are decided together.
        """
        if not abs(time) < END_OF_TIME:
            together = max(self.settings.together, 1)
            return (round_number - 1) % together * min(together, SEASONS) // together % SEASONS
        # A change of the clocks makes a day or a week an hour short.
        if self.shortest_gap < DAY - HOUR:
            return int(time) // HOUR % 24
        if self.shortest_gap < 7 * DAY - HOUR:
            return (int(time) + 6 * HOUR) // DAY % 7
        return (int(time) + 3 * DAY) // MONTH % 12
