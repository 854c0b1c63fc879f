"""A round's scale: how far its outcome is expected to be from the centre, learned from eight cues."""

from typing import Any, ClassVar

from saol_es.model.events import ABSENT
from saol_es.reducer.arrays import survey
from saol_es.reducer.compiler.lanes import (
    Lanes,
    lane,
    lane_numbers,
    larger,
    smaller,
    spread,
    sqrt,
    total,
    where,
)
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import Array, Struct, array, clear, integer, lanes, number, part
from saol_es.reducer.portable import NEGLIGIBLE, UNLIMITED, clip, difference, flushed
from saol_es.reducer.rules.quantiles.kalman import Kalman
from saol_es.reducer.rules.quantiles.levels import running_mean, with_lane
from saol_es.reducer.rules.quantiles.seasons import HORIZONS, SEASONS, Calendar, horizon_of

# The cues. The first three are past errors, and the last three are distances of the centre from
# the newest outcome, from the newest one of the same season, and from the previous centre.
(LATEST, RECENT, SEASONAL, DISAGREEMENT, SIZE, FROM_NEWEST, FROM_SEASON, FROM_PREVIOUS) = range(8)
# How many values each running mean remembers.
_LATEST_MEMORY, _SEASON_MEMORY, _RECENT_MEMORY, LONG_MEMORY = 2.0, 8.0, 32.0, 1_024.0
# A factor starts as if this many rounds had shown it to be 1.
_ROUNDS_AT_ONE = 12.0
# Anything this many times its usual size is wild, and counts as no larger than that.
WILD = 32.0
_MOST_TRUST = 2_048.0


class Outlook(Struct):
    """What was known of a round when it was decided."""

    # In the units of a season and a horizon whose factors are 1.
    cues = lanes()
    # What may skew the quantiles, in scales.
    signs = lanes()
    point = number()
    centre = number()
    # How far the experts' average was above the centre.
    lean = number()
    scale = number()
    # The mean error over the long run, and over the recent one.
    usual_error = number()
    recent_error = number()
    # How many rounds old the newest known outcome was: 1 where nothing is late.
    age = number()
    season = integer()
    horizon = integer()
    # The outlook was made only when the outcome came, as the first one had been dropped.
    has_expired = integer()


class Factor(Struct):
    """How many times larger errors are in one season, or at one horizon, than the other cues say."""

    count = number()
    value = number(1.0)

    def learn(self, surprise: float, emphasis: float) -> None:
        self.count += emphasis
        growth = 1.0 + emphasis * surprise / smaller(self.count + _ROUNDS_AT_ONE, LONG_MEMORY)
        self.value = clip(self.value * growth, 1 / WILD, WILD)


class Season(Struct):
    factor = part(Factor)
    count = number()
    error = number()
    outcome = number()


class Scale(Struct):
    # Whether SIZE is the width of the experts' own quantiles, which starts with half of the weight.
    has_width = False
    outlook_type: ClassVar[type[Outlook]] = Outlook

    kalman = part(Kalman)
    # How many times its first weight each cue has.
    trust = lanes(1.0)
    usual_cues = lanes()
    calendar = part(Calendar)
    seasons = array(part(Season), SEASONS)
    horizons = array(part(Factor), HORIZONS)
    latest_error = number()
    recent_error = number()
    usual_error = number()
    # The run of errors, other than 0, that are far below the usual one.
    small_errors = number()
    largest_small_error = number()
    # Counts of the outcomes learned, of the rounds decided, and of those that had cues.
    outcomes = number()
    decisions = number()
    cued = number()
    last_had_expired = integer()
    newest_round = integer()
    newest_outcome = number()
    # Its distance above its centre, in scales. A point rule corrects for that, but the experts may not.
    newest_miss = number()
    previous_centre = number()
    mean_centre = number()
    usual_lean = number()

    def reach(self) -> float:
        """The distance from the centre beyond which a forecast is wild."""
        usual = larger(self.usual_error, lane(self.usual_cues, DISAGREEMENT))
        return where(self.usual_error > 0.0, WILD * usual, UNLIMITED)

    def weights(self) -> Lanes:
        is_size = lane_numbers() == SIZE
        return self.trust * (where(is_size, 1 / 2, 1 / 14) if self.has_width else spread(1 / 8))

    def factor(self, outlook: Outlook) -> float:
        factor = self.seasons[outlook.season % SEASONS].factor.value
        return factor * self.horizons[outlook.horizon].value if 0 <= outlook.horizon < HORIZONS else factor

    def note_time(self, record: Any) -> None:
        """Before a round is decided."""
        self.calendar.advance(record.local_time())

    # Revision 1 knows nothing of leads. `leads.ScaleByLead` replaces these five.

    def allow_for_lead(self, outlook: Any, record: Any) -> None:
        """Complete an outlook that has its age."""

    def stretch(self, outlook: Any) -> float:
        """How many times larger a round's error is, for its lead, than the cues and the factors say."""
        return 1.0

    def repeats(self) -> float:
        """How many rounds share each outcome."""
        return 1.0

    def evidence(self, outlook: Any) -> float:
        """How many outcomes a round's scale rests on."""
        return self.outcomes

    def learn_lead(self, outlook: Any, surprise: float) -> float:
        """Return how much the round counts towards its horizon's factor."""
        return 1.0

    def spread_of(self, forecasts: Array[float], centre: float) -> tuple[float, float]:
        """How far the tame forecasts' average is above the centre, and their mean distance from it."""
        reach, count, summed, distance = self.reach(), 0, 0.0, 0.0
        for forecast in forecasts:
            if abs(forecast - centre) <= reach:
                count += 1
                summed += forecast - centre
        lean = summed / max(count, 1)
        for forecast in forecasts:
            if abs(forecast - centre) <= reach:
                distance += abs(difference(forecast, centre + lean))
        return lean, distance / max(count, 1)

    def stand_in(self, forecasts: Array[float]) -> float:
        """For a round that has expired, and its decision with it: the average, with the usual correction."""
        count, summed, _, _ = survey(forecasts)
        return summed / count - self.usual_lean if count else ABSENT

    def look(self, outlook: Outlook, record: Any, size: float, round_number: int) -> None:
        """Fill in an outlook that has its point forecast and its centre. Change no state."""
        centre = outlook.centre
        age = max(round_number - self.newest_round, 1)
        # Where outcomes come only after their rounds have expired, none tells of the present.
        is_stale = outlook.has_expired != 0 or (
            self.last_had_expired != 0 and age > self.settings.max_pending
        )
        outlook.age = 1 if is_stale else age
        outlook.season = self.calendar.season_of(record.local_time(), round_number)
        outlook.horizon = horizon_of(record.time, record.issued)
        self.allow_for_lead(outlook, record)
        season, factor = self.seasons[outlook.season], self.factor(outlook)
        lean, disagreement = self.spread_of(record.context, centre)
        outlook.lean = lean
        newest = where(self.newest_round > 0, self.newest_outcome, centre)
        change = where(self.decisions > 0.0, centre - self.previous_centre, 0.0)
        cues = packed(
            (
                self.latest_error,
                self.recent_error,
                where(season.count > 0.0, season.error, self.recent_error),
                disagreement / factor,
                size / factor,
                abs(centre - newest) / factor,
                abs(centre - where(season.count > 0.0, season.outcome, newest)) / factor,
                abs(change) / factor,
            )
        )
        if is_stale:
            usual = where(lane_numbers() <= SEASONAL, self.usual_error, self.usual_cues)
            cues = where((lane_numbers() == DISAGREEMENT) | (lane_numbers() == SIZE), cues, usual)
        if self.usual_error > 0.0:
            limits = WILD * larger(self.usual_cues, self.usual_error)
            is_limited = (lane_numbers() > SEASONAL) & (limits > where(self.cued > 0.0, 0.0, UNLIMITED))
            outlook.cues = flushed(where(is_limited, smaller(cues, limits), cues))
            whole = factor * self.stretch(outlook)
            outlook.scale = flushed(whole * total(self.weights() * self.comparable(outlook.cues)))
            outlook.usual_error, outlook.recent_error = whole * self.usual_error, whole * self.recent_error
        else:
            outlook.cues = spread(0.0)
            outlook.scale = flushed(size if self.has_width and size > 0.0 else disagreement)
            outlook.usual_error = outlook.recent_error = 0.0
        signs = packed(
            (
                0.0,
                outlook.point - centre if self.has_width else lean,
                newest - centre,
                where(self.decisions > 0.0, self.mean_centre - centre, 0.0),
                change,
                self.newest_miss * outlook.scale if self.has_width else abs(newest - centre),
                disagreement - factor * lane(self.usual_cues, DISAGREEMENT),
                outlook.usual_error,
            )
        )
        # Each is squeezed into (-2, 2), so that no wild value reaches a quantile.
        signs = flushed(clip(signs * (1.0 / larger(outlook.scale, NEGLIGIBLE)), -1e6, 1e6))
        signs = spread(0.0) if is_stale else signs / sqrt(1.0 + 0.25 * signs * signs)
        outlook.signs = with_lane(signs, 0, 1.0)

    def comparable(self, cues: Lanes) -> Lanes:
        """Shrink each cue that is usually larger than the error, as a temperature in kelvins is."""
        usual = self.usual_cues if self.cued > 0.0 else cues
        is_error = (lane_numbers() <= SEASONAL) | (lane_numbers() == (SIZE if self.has_width else LATEST))
        return where(is_error | (usual <= self.usual_error), cues, cues * (self.usual_error / usual))

    def advance(self, outlook: Outlook) -> None:
        """Remember a round that has been decided."""
        self.decisions += 1.0
        self.previous_centre = outlook.centre
        self.mean_centre = flushed(
            running_mean(self.mean_centre, outlook.centre, self.decisions, 2 * _RECENT_MEMORY)
        )
        self.usual_lean = flushed(running_mean(self.usual_lean, outlook.lean, self.decisions, _RECENT_MEMORY))
        if outlook.usual_error > 0.0:
            self.cued += 1.0
            self.usual_cues = flushed(running_mean(self.usual_cues, outlook.cues, self.cued, LONG_MEMORY))

    def learn(self, outlook: Outlook, outcome: float, round_number: int) -> None:
        factor = self.factor(outlook) * self.stretch(outlook)
        error = abs(difference(outcome, outlook.centre)) / factor
        self.fit(outlook, error)
        usual = larger(self.usual_error if self.usual_error > 0.0 else abs(outlook.centre), outlook.scale)
        self.remember(smaller(error, WILD * usual) if usual > 0.0 else error, outlook.season, outcome)
        self.last_had_expired = outlook.has_expired
        if round_number > self.newest_round and not outlook.has_expired:
            self.newest_round, self.newest_outcome = round_number, outcome
            miss = (outcome - outlook.centre) / larger(outlook.scale, NEGLIGIBLE)
            self.newest_miss = flushed(clip(miss, -3.0, 3.0))

    def fit(self, outlook: Outlook, error: float) -> None:
        """A step of Fisher scoring for the likelihood of a Laplace distribution with this scale."""
        parts = self.weights() * self.comparable(outlook.cues)
        expected = total(parts)
        if expected > NEGLIGIBLE:
            surprise = smaller(error / expected, WILD / 2) - 1.0
            # Rounds that wait together err together, so each counts for less.
            gain = self.kalman.gain(flushed(parts * (1.0 / expected)), outlook.age)
            # The step is in the logarithm of each weight, and this ratio is close to its exponential.
            steps = clip(gain * surprise, -1.5, 1.5)
            self.trust = clip(self.trust * (2.0 + steps) / (2.0 - steps), 1 / _MOST_TRUST, _MOST_TRUST)
            if 0 <= outlook.horizon < HORIZONS:
                self.horizons[outlook.horizon].learn(surprise, self.learn_lead(outlook, surprise))
            if self.calendar.has_seasons():
                self.seasons[outlook.season % SEASONS].factor.learn(surprise, 1.0 / self.repeats())

    def remember(self, error: float, season_number: int, outcome: float) -> None:
        self.outcomes = count = self.outcomes + 1.0
        repeats = self.repeats()
        self.latest_error = flushed(running_mean(self.latest_error, error, count, repeats * _LATEST_MEMORY))
        self.recent_error = flushed(running_mean(self.recent_error, error, count, repeats * _RECENT_MEMORY))
        self.usual_error = flushed(running_mean(self.usual_error, error, count, repeats * LONG_MEMORY))
        season = self.seasons[season_number % SEASONS]
        before = where(season.count > 0.0, season.error, self.recent_error)
        season.count += 1.0
        season.error = flushed(running_mean(before, error, season.count + repeats, repeats * _SEASON_MEMORY))
        season.outcome = outcome
        if error * WILD * 2.0 > self.usual_error:
            self.small_errors, self.largest_small_error = 0.0, 0.0
        elif error > 0.0:
            self.small_errors += 1.0
            self.largest_small_error = larger(self.largest_small_error, error)
            if self.small_errors >= larger(0.25 * self.decisions, 2.0):
                self.start_again(self.largest_small_error)

    def start_again(self, error: float) -> None:
        """Forget errors that dwarf those of the last quarter of the history, as a wild first one does."""
        self.usual_error = self.recent_error = self.latest_error = flushed(error)
        self.outcomes, self.cued, self.small_errors = 2.0, 0.0, 0.0
        self.trust = spread(1.0)
        clear(self.kalman)
        for season in self.seasons:
            season.count = 0.0
