"""What a source of eight candidates does, and the source that needs only point forecasts."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from saol_es.reducer.arrays import survey, weighted_sum
from saol_es.reducer.compiler.lanes import WIDTH, lane, larger, smaller, where
from saol_es.reducer.compiler.packing import packed
from saol_es.reducer.compiler.structs import Array, Struct, array, lanes, part
from saol_es.reducer.portable import clip, flushed
from saol_es.reducer.rules.quantiles.kalman import Kalman
from saol_es.reducer.rules.quantiles.levels import Band, per_band
from saol_es.reducer.rules.quantiles.scale import WILD, Outlook, Scale

CANDIDATES = WIDTH
# What a quantile starts as counts for this many outcomes.
_PRIOR_OUTCOMES = 64.0
# The length of interval that each shift follows. The fourth candidate has none.
_LENGTHS = (4_096.0, 512.0, 64.0, 0.0, 512.0, 64.0, 4_096.0, 512.0)


class Proposals(Struct):
    """One band of levels in one round."""

    candidates = array(lanes(), CANDIDATES)
    # The quantiles that the skew was added to.
    unskewed = lanes()
    blended = lanes()
    calibrated = lanes()


class Source(Struct, ABC):
    """Where candidates come from."""

    names: ClassVar[tuple[str, ...]]
    memo_type: ClassVar[type[Struct]] = Struct
    work_type: ClassVar[type[Struct]] = Struct

    kalman = part(Kalman.having(prior_variance=1 / 64))
    # For each band of levels, the coefficients of a quantile regression on the signs, in scales.
    skews = array(array(lanes(), WIDTH), per_band)

    @abstractmethod
    def locate(self, memo: Any, work: Any, record: Any, bands: Array[Band], scale: Scale) -> float:
        """Move the outlook's centre from the point forecast, if need be. Return the cue of size."""

    @abstractmethod
    def propose(self, memo: Any, work: Any, bands: Array[Band], outcomes: float) -> None:
        """Write the candidates, and the unskewed quantiles. Change no state."""

    @abstractmethod
    def extremes(self, memo: Any, work: Any, record: Any) -> tuple[float, float]:
        """The least and the greatest value that the experts think possible."""

    @abstractmethod
    def review(self, memo: Any, work: Any, bands: Array[Band], outcome: float, outcomes: float) -> None:
        """Learn whatever is this source's own."""

    def learn_skews(self, memo: Any, bands: Array[Band], outcome: float, outcomes: float) -> None:
        """Step down the pinball loss by Newton's method."""
        outlook: Outlook = memo.outlook
        # The loss is in the user's units, so a round with a large scale counts for more.
        calm = clip(outlook.usual_error / outlook.scale, 1 / WILD, WILD)
        gain = self.kalman.gain(outlook.signs, outlook.age * calm)
        for band, skew, proposed in zip(bands, self.skews, memo.proposals):
            # With today's coefficients, or late outcomes would all correct the same mistake.
            skewed = proposed.unskewed + outlook.scale * weighted_sum(skew, outlook.signs)
            step = band.pull(skewed, outcome) * band.steps(outcomes)
            for sign in range(WIDTH):
                skew[sign] = flushed(skew[sign] + step * lane(gain, sign))


class FromPoints(Source):
    """Standard quantiles around the point forecast, stretched by the scale or by the mean error."""

    names = (
        *(f"scaled, following {length} rounds" for length in (4_096, 512, 64)),
        "skewed",
        *(f"skewed, following {length} rounds" for length in (512, 64)),
        "by the usual error",
        "by the recent error",
    )

    # How far each candidate has moved each band of levels, in its own unit.
    shifts = array(array(lanes(), CANDIDATES), per_band)

    def locate(self, memo: Any, work: Any, record: Any, bands: Array[Band], scale: Scale) -> float:
        return float(abs(memo.outlook.centre))

    def extremes(self, memo: Any, work: Any, record: Any) -> tuple[float, float]:
        """Models of amounts often stray below 0, but one forecast above 1 shows that these are no shares."""
        return memo.outlook.centre, larger(survey(record.context)[3], memo.outlook.centre)

    def propose(self, memo: Any, work: Any, bands: Array[Band], outcomes: float) -> None:
        outlook: Outlook = memo.outlook
        centre, scale = outlook.centre, outlook.scale
        # These two hedge against cues that mislead. They stay near the scale, to do no harm themselves.
        usual = clip(outlook.usual_error, 0.25 * scale, 4.0 * scale) if outlook.usual_error else scale
        recent = clip(outlook.recent_error, 0.25 * scale, 4.0 * scale) if outlook.usual_error else scale
        for band, skew, shifts, proposed in zip(bands, self.skews, self.shifts, memo.proposals):
            # A scale from few outcomes is itself uncertain.
            standard = band.standard * (1.0 + 1.0 / (outcomes + 1.0))
            proposed.unskewed = centre + scale * standard
            skewed = standard + weighted_sum(skew, outlook.signs)
            for each in range(3):
                proposed.candidates[each] = centre + scale * (standard + shifts[each])
                proposed.candidates[3 + each] = centre + scale * (skewed + shifts[3 + each])
            proposed.candidates[6] = centre + usual * (standard + shifts[6])
            proposed.candidates[7] = centre + recent * (standard + shifts[7])

    def review(self, memo: Any, work: Any, bands: Array[Band], outcome: float, outcomes: float) -> None:
        """Move each shift down the pinball loss, at the rate that suits its length."""
        age, lengths = memo.outlook.age, packed(_LENGTHS)
        rates = where(lengths > 0.0, 1.0 / (smaller(lengths * age, outcomes) + _PRIOR_OUTCOMES * age), 0.0)
        if memo.outlook.usual_error > 0.0:
            for band, shifts, proposed in zip(bands, self.shifts, memo.proposals):
                steps = band.steps(outcomes)
                for each in range(CANDIDATES):
                    pull = band.pull(proposed.candidates[each], outcome)
                    shifts[each] += pull * steps * lane(rates, each)
