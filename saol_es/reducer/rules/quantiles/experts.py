"""Candidates from the experts' own quantiles, as in a forecast hub.

With few rounds and some wild experts, robustness is worth more than learning. So every candidate starts
from a median or a trimmed mean, and no expert counts for more than a few scales from the median.
"""

from typing import Any

from saol_es.model.events import ABSENT
from saol_es.reducer.arrays import weighted_sum
from saol_es.reducer.compiler.compiling import step
from saol_es.reducer.compiler.lanes import (
    WIDTH,
    any_lane,
    lane,
    larger,
    largest,
    smaller,
    spread,
    total,
    where,
)
from saol_es.reducer.compiler.structs import (
    Array,
    Struct,
    array,
    integer,
    lanes,
    number,
    part,
    per_column,
    per_quantile,
)
from saol_es.reducer.portable import NEGLIGIBLE, clip, flushed, is_present
from saol_es.reducer.records import ExpertForecast
from saol_es.reducer.rules.forecast_shared.mlpol import Account
from saol_es.reducer.rules.quantiles.levels import Band, eight_from, per_band, with_lane
from saol_es.reducer.rules.quantiles.proposals import Source
from saol_es.reducer.rules.quantiles.ranking import Ranking
from saol_es.reducer.rules.quantiles.scale import WILD, Outlook, Scale

# In scales.
_RADIUS = 3.0
# A record covers about this many rounds, and starts with this many at par.
_RECORD_MEMORY, _ROUNDS_AT_PAR = 32.0, 4.0
# Evidence on the width is the curvature of the loss, of which a hub's round brings about 1/6.
_PRIOR_EVIDENCE, _MOST_EVIDENCE = 4.0, 32.0


@step
def _sort_present(given: Array[float], values: Array[float]) -> None:
    """Copy values into rising order, leaving each absent one in its place."""
    for index in range(len(given)):
        value, place = given[index], index
        for earlier in range(index - 1, -1, -1):
            if values[earlier] <= value or not is_present(value):
                break
            if is_present(values[earlier]):
                values[place], place = values[earlier], earlier
        values[place] = value


class Submission(Struct):
    """One expert's quantiles in one round, put in order."""

    bands = array(lanes(ABSENT), per_band)
    has_any = integer()

    def read(self, forecast: ExpertForecast, scratch: Array[float]) -> None:
        given, rises = forecast.quantiles, spread(0.0)
        for index in range(len(self.bands)):
            self.bands[index] = values = eight_from(given, index * WIDTH, ABSENT)
            rises = rises + where(values <= eight_from(given, index * WIDTH + 1, ABSENT), 1.0, 0.0)
        self.has_any = is_present(given[0])
        # Few leave out a level or cross, and only those need a closer look.
        if is_present(forecast.point) and total(rises) < len(given) - 1:
            _sort_present(given, scratch)
            for index in range(len(self.bands)):
                self.bands[index] = values = eight_from(scratch, index * WIDTH, ABSENT)
                self.has_any |= any_lane(values == values)


class Consensus(Struct):
    """One band of levels in one round, before anything impossible is cut off."""

    median = lanes()
    trimmed = lanes()
    by_level = lanes()
    pooled = lanes()


class Submissions(Struct):
    experts = array(part(Submission), per_column)
    consensus = array(part(Consensus), per_band)
    width = number()


class Workspace(Struct):
    rankings = array(part(Ranking), per_band)
    values = array(number(), per_quantile)


class Standing(Struct):
    """One expert's record."""

    # MLpol's sums (Gaillard, Stoltz and van Erven, 2014) in each band.
    accounts = array(part(Account), per_band)
    # Sums over its recent rounds: of (its loss - the trimmed mean's) / (their sum), and of 1.
    excess = number()
    rounds = number()
    # About the cube of the trimmed mean's loss over its own.
    weight = number(1.0)
    # MLpol's sums over all levels, and the weight that they give.
    pooled_regret = number()
    pooled_squares = number()
    pooled_weight = number()

    def add(self, excess: float, regret: float, emphasis: float) -> None:
        """Count one round. Rounds that wait together err much alike, so each has less emphasis."""
        self.pooled_regret += flushed(regret)
        self.pooled_squares += flushed(regret) * flushed(regret)
        self.pooled_weight = larger(self.pooled_regret, 0.0) / (self.pooled_squares + 0.25)
        kept = 1.0 - emphasis / _RECORD_MEMORY
        self.excess = flushed(kept * self.excess + emphasis * excess)
        self.rounds = kept * self.rounds + emphasis
        ratio = (self.rounds + _ROUNDS_AT_PAR - self.excess) / (self.rounds + _ROUNDS_AT_PAR + self.excess)
        self.weight = ratio * ratio * ratio


class FromExperts(Source):
    names = (
        "median",
        "trimmed mean, rescaled",
        "by skill, rescaled",
        "by skill, rescaled, moved to the point forecast",
        "by skill, rescaled, halfway to logistic",
        "by skill, skewed",
        "by regret at each level",
        "by regret over all levels, rescaled",
    )
    memo_type = Submissions
    work_type = Workspace

    standings = array(part(Standing), per_column)
    # The share by which the experts' quantiles should lie further from the centre.
    widening = number()

    def locate(self, memo: Any, work: Any, record: Any, bands: Array[Band], scale: Scale) -> float:
        """The centre is that of the median quantiles, and the size is the scale that they imply."""
        for column in range(len(self.standings)):
            memo.source.experts[column].read(record.experts[column], work.values)
        for index, ranking in enumerate(work.rankings):
            ranking.empty()
            for expert, standing in zip(memo.source.experts, self.standings):
                if expert.has_any:
                    ranking.add(expert.bands[index], standing.weight)
            ranking.sort()
            memo.source.consensus[index].median = ranking.median(memo.outlook.point, scale.reach())
        memo.outlook.centre = centre = self.centre(memo, work, bands, scale)
        width = standard = 0.0
        for index in range(len(bands)):
            is_given = work.rankings[index].counts > 0.0
            width += total(where(is_given, abs(memo.source.consensus[index].median - centre), 0.0))
            standard += total(where(is_given, abs(bands[index].standard), 0.0))
        memo.source.width = width = width / standard if standard > NEGLIGIBLE else 0.0
        return width

    def given_near(self, work: Any, start: int, direction: int) -> int:
        """The first level from `start` on that some expert gave, or -1."""
        while 0 <= start < self.shape.quantiles:
            if lane(work.rankings[start // WIDTH].counts, start) > 0.0:
                return start
            start += direction
        return -1

    def between(self, memo: Any, bands: Array[Band], low: int, high: int, standard: float) -> float:
        """Interpolate the median quantiles of two levels, as if the distribution were logistic."""
        start, stop = lane(bands[low // WIDTH].standard, low), lane(bands[high // WIDTH].standard, high)
        first = lane(memo.source.consensus[low // WIDTH].median, low)
        last = lane(memo.source.consensus[high // WIDTH].median, high)
        return first + (last - first) * ((standard - start) / (stop - start)) if stop > start else first

    def centre(self, memo: Any, work: Any, bands: Array[Band], scale: Scale) -> float:
        """The quantile at 1/2, or the point forecast where all the levels given lie on one side of that."""
        lower = upper = 0
        for index in range(self.shape.quantiles):
            lower += self.settings.quantile_levels[index] < 0.5
            upper += self.settings.quantile_levels[index] <= 0.5
        low, high = self.given_near(work, upper - 1, -1), self.given_near(work, lower, 1)
        point: float = memo.outlook.point
        if low < 0 and high < 0:
            return point
        if low >= 0 and high >= 0:
            return self.between(memo, bands, low, high, 0.0)
        nearest = self.between(memo, bands, max(low, high), max(low, high), 0.0)
        return point if abs(point - nearest) <= WILD * scale.usual_error else nearest

    def fill_gaps(self, memo: Any, work: Any, bands: Array[Band]) -> None:
        """Give a median to each level that no expert gave, from its neighbours or from the scale."""
        for level in range(self.shape.quantiles):
            if lane(work.rankings[level // WIDTH].counts, level) > 0.0:
                continue
            low, high = self.given_near(work, level, -1), self.given_near(work, level, 1)
            standard, nearest = lane(bands[level // WIDTH].standard, level), max(low, high)
            if low >= 0 and high >= 0:
                value = self.between(memo, bands, low, high, standard)
            elif nearest >= 0:
                beyond = standard - lane(bands[nearest // WIDTH].standard, nearest)
                value = self.between(memo, bands, nearest, nearest, 0.0) + memo.outlook.scale * beyond
            else:
                value = memo.outlook.centre + memo.outlook.scale * standard
            consensus = memo.source.consensus[level // WIDTH]
            consensus.median = with_lane(consensus.median, level, value)

    def extremes(self, memo: Any, work: Any, record: Any) -> tuple[float, float]:
        lowest = highest = memo.outlook.centre
        for index in range(len(work.rankings)):
            is_given = work.rankings[index].counts > 0.0
            median = where(is_given, memo.source.consensus[index].median, memo.outlook.centre)
            lowest, highest = smaller(-largest(-median), lowest), larger(largest(median), highest)
        return lowest, highest

    def propose(self, memo: Any, work: Any, bands: Array[Band], outcomes: float) -> None:
        self.fill_gaps(memo, work, bands)
        outlook: Outlook = memo.outlook
        # Before any outcome, a scale that is not the experts' own width rests on what may be wild points.
        radius = _RADIUS * (outlook.scale if outlook.usual_error > 0.0 else memo.source.width)
        # And until then, nothing speaks against the experts' consensus.
        reshaping = radius if outlook.usual_error > 0.0 else 0.0
        moved = clip(outlook.point - outlook.centre, -reshaping, reshaping)
        for index, (consensus, proposed) in enumerate(zip(memo.source.consensus, memo.proposals)):
            consensus.trimmed, skilled = work.rankings[index].middle_halves(consensus.median, radius)
            self.mix_by_regret(memo.source, index, radius)
            wider = self.widening * (consensus.trimmed - outlook.centre)
            logistic = outlook.centre + outlook.scale * bands[index].standard
            proposed.unskewed = skilled
            proposed.candidates[0] = consensus.median
            proposed.candidates[1] = consensus.trimmed + wider
            proposed.candidates[2] = skilled + wider
            proposed.candidates[3] = skilled + wider + moved
            proposed.candidates[4] = (
                skilled + wider + 0.5 * clip(logistic - skilled - wider, -reshaping, reshaping)
            )
            proposed.candidates[5] = skilled + outlook.scale * weighted_sum(self.skews[index], outlook.signs)
            proposed.candidates[6] = consensus.by_level
            proposed.candidates[7] = consensus.pooled + wider

    def mix_by_regret(self, submissions: Submissions, index: int, radius: float) -> None:
        """MLpol's mix, at each level and over all. It is the trimmed mean while no expert is ahead of it."""
        consensus = submissions.consensus[index]
        weight = summed = pooled_weight = pooled_sum = spread(0.0)
        for expert, standing in zip(submissions.experts, self.standings):
            if expert.has_any:
                values, account = expert.bands[index], standing.accounts[index]
                offsets = clip(values - consensus.median, -radius, radius)
                weights = where(values == values, account.score(spread(0.0), spread(1.0)), 0.0)
                weight, summed = weight + weights, summed + weights * offsets
                weights = where(values == values, standing.pooled_weight, 0.0)
                pooled_weight, pooled_sum = pooled_weight + weights, pooled_sum + weights * offsets
        median, trimmed = consensus.median, consensus.trimmed
        consensus.by_level = where(weight > NEGLIGIBLE, median + summed / weight, trimmed)
        consensus.pooled = where(pooled_weight > NEGLIGIBLE, median + pooled_sum / pooled_weight, trimmed)

    def review(self, memo: Any, work: Any, bands: Array[Band], outcome: float, outcomes: float) -> None:
        for expert, standing in zip(memo.source.experts, self.standings):
            if expert.has_any:
                self.review_expert(expert, standing, memo, bands, outcome)
        outlook: Outlook = memo.outlook
        slope = width = curvature = standard = spread(0.0)
        for band, consensus in zip(bands, memo.source.consensus):
            offsets = consensus.trimmed - outlook.centre
            slope = (
                slope
                + band.shares * band.pull(consensus.trimmed + self.widening * offsets, outcome) * offsets
            )
            width = width + band.shares * abs(offsets)
            curvature = curvature + band.densities() * band.standard * band.standard
            standard = standard + abs(band.standard)
        if total(width) > NEGLIGIBLE and total(standard) > NEGLIGIBLE:
            # Newton's step, if the distribution were logistic.
            evidence = smaller(outcomes * total(curvature) / total(standard), _MOST_EVIDENCE * outlook.age)
            growth = total(slope) / (total(width) * (evidence + _PRIOR_EVIDENCE) * outlook.age)
            self.widening = clip(self.widening + (1.0 + self.widening) * growth, -0.75, 7.0)

    def review_expert(
        self, expert: Submission, standing: Standing, memo: Any, bands: Array[Band], outcome: float
    ) -> None:
        scale, per_scale = memo.outlook.scale, 1.0 / memo.outlook.scale
        excess, both, pooled_regret = spread(0.0), spread(0.0), spread(0.0)
        for band, consensus, values, account in zip(
            bands, memo.source.consensus, expert.bands, standing.accounts
        ):
            is_given = values == values
            ours, theirs = band.loss(consensus.trimmed, outcome), band.loss(values, outcome)
            excess += where(is_given, theirs - ours, 0.0)
            # The last term keeps a round in which both were nearly exact from counting in full.
            both += where(is_given, theirs + (ours + scale * band.variances()), 0.0)
            tame = clip(values, consensus.median - _RADIUS * scale, consensus.median + _RADIUS * scale)
            level_pulls = band.pull(consensus.by_level, outcome) * per_scale
            regret = where(is_given, flushed(level_pulls * (tame - consensus.by_level)), 0.0)
            account.regrets += regret
            account.squares += regret * regret
            pooled_pulls = band.shares * band.pull(consensus.pooled, outcome)
            pooled_regret += where(is_given, pooled_pulls * (tame - consensus.pooled), 0.0)
        standing.add(total(excess) / total(both), total(pooled_regret) * per_scale, 1.0 / memo.outlook.age)
