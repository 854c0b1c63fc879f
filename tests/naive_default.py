"""Revision 1 of the default forecast rule, in slow and obvious Python.

It shares no code with the product, and leaves out the floors that only values near 1e-60 would reach.
"""

import math
from collections import defaultdict
from statistics import fmean
from types import SimpleNamespace

from naive_default_parts import Bettor, Mlpol, RecentMaximum, Ridge, clip, dot, gap


class NaiveDefault:
    def __init__(self, loss="square", quantile=0.5, offset=True):
        self.loss, self.quantile, self.offset = loss, quantile, offset
        self.t, self.newest, self.pending = 0, 0, {}
        self.reach, self.jumps, self.slopes = RecentMaximum(), RecentMaximum(), RecentMaximum()
        self.scales = {1: RecentMaximum(), 2: RecentMaximum()}
        self.is_alarmed, self.last_average, self.widest_reach = False, 0.0, 0.0
        self.origin, self.precedents = 0.0, {}
        # The first never learns, and so is the plain average.
        self.combiners = [Mlpol(), Mlpol(), *(Mlpol(2**level) for level in (2, 4, 6, 8, 11))]
        self.carrier, self.last_misses, self.average_miss = Mlpol(), {}, 0.0
        self.ridges = [
            Ridge(3, penalty=1, wariness=0.25, doubt=0),
            Ridge(8, 32, penalty=1, wariness=0.25, doubt=0),
            Ridge(10, 64, penalty=1),
            Ridge(13, 1024, tolerance=4, doubt=0.5),
            Ridge(13, tolerance=64, period=7),
            Ridge(13, tolerance=4, period=24),
            Ridge(13, penalty=1, period=168),
        ]
        self.correctors = [Bettor(), *self.ridges]
        self.learned = self.broken_at = self.since_break = self.lull = 0
        self.staleness = self.last_outcome = self.change = self.last_error = 0.0
        self.errors, self.levels, self.typical = {16: 0.0, 64: 0.0}, {8: 0.0, 16: 0.0, 128: 0.0}, 0.0
        self.lean, self.lean_power = defaultdict(float), 0.0
        self.powers, self.error_power, self.seen = [0.0] * 8, 0.0, []

    def slope(self, p, y):
        if not gap(p, y):
            return 0.0
        if self.loss in ("square", "log"):
            return 2 * (p - y) if self.loss == "square" else (p - y) / max(p * (1 - p), 1e-6)
        if self.loss == "pinball":
            return (p > y) - self.quantile
        return math.copysign(1, p - y) / (abs(y) if self.loss == "percentage" else 1)

    def decide(self, forecasts):
        """Take a forecast for each present expert's name. With none, there is no decision."""
        self.t += 1
        self.start_intervals()
        if not forecasts:
            return None
        x = self.screened(forecasts)
        r = self.pending[self.t] = SimpleNamespace(t=self.t, x=x, age=self.t - self.newest)
        r.offered, r.origin = forecasts, self.origin
        r.average = clip(fmean(x.values()), min(x.values()), max(x.values()))
        r.deviations = {name: gap(value, r.average) for name, value in x.items()}
        r.leans = [mlpol.forecast(r.deviations) for mlpol in self.combiners]
        r.combined = [r.average + lean for lean in r.leans]
        r.carried = {name: x[name] + self.last_misses.get(name, self.average_miss) for name in x}
        r.carried_forecast = self.carrier.forecast(r.carried)
        r.decision = r.mix = r.average + fmean(r.leans, [one.stake(self.t) for one in self.combiners])
        if self.offset:
            self.look_back(r)
            self.correct(r)
        self.last_average = r.average
        return r.decision

    def start_intervals(self):
        for candidate in (*self.combiners, *self.correctors):
            if self.t % candidate.length == 0:
                candidate.begin(self.t)
                if isinstance(candidate, Mlpol):
                    candidate.keep(1 / 8, 1 / 8)
                else:
                    candidate.scale(1 / 8)
                    candidate.rounds, candidate.samples = candidate.rounds / 8, candidate.samples / 8
        if self.staleness >= 1:
            self.staleness = 0.0
            for ridge in self.ridges:
                ridge.refit()

    def screened(self, x):
        low, high = min(x.values()), max(x.values())
        if not high - low > 16 * self.reach.get() > 0:
            return x
        highs = {name: value for name, value in x.items() if value - low > high - value}
        lows = {name: value for name, value in x.items() if name not in highs}
        proven = [
            sum(self.has_precedent(name, value - self.origin) for name, value in half.items())
            for half in (lows, highs)
        ]
        if proven[0] != proven[1]:
            return self.screened(highs if proven[1] > proven[0] else lows)
        near = [
            half
            for half in (lows, highs)
            if any(abs(value - self.origin) <= 16 * self.reach.get() for value in half.values())
        ]
        if len(near) == 1:
            return self.screened(near[0])
        if len(highs) == len(lows):
            return self.screened(highs if self.last_average - low > high - self.last_average else lows)
        return self.screened(max(highs, lows, key=len))

    def has_precedent(self, name, departure):
        return name in self.precedents and 1 / 4 <= departure / self.precedents[name] <= 4

    def review(self, r):
        for name, value in r.offered.items():
            came_true = abs(value - r.y) < abs(r.y - r.origin) / 2
            if came_true and name not in r.x and abs(r.average - r.origin) < abs(r.average - r.y):
                self.precedents[name] = value - r.origin
            if not came_true and self.has_precedent(name, value - r.origin):
                del self.precedents[name]

    def look_back(self, r):
        r.features, r.seasonal = [0.0] * 13, [0.0] * 8
        if self.since_break and not self.is_alarmed:
            last, average = gap(self.last_outcome, r.mix), gap(r.average, r.mix)
            quick, pull, slow = (gap(level, r.mix) for level in self.levels.values())
            r.features = [
                *(last, gap(r.carried_forecast, r.mix), self.change / r.age, self.errors[16], average),
                *(abs(pull), pull and pull * abs(pull) / (abs(pull) + 16 * self.typical), self.typical),
                *(quick, fmean(map(abs, r.deviations.values())), self.leaning(r), self.errors[64], pull),
            ]
            step = clip(gap(r.average, self.last_average), -16 * self.jumps.get(), 16 * self.jumps.get())
            r.seasonal = [self.typical, last, self.last_error, self.errors[16], quick, slow, step, average]

    def leaning(self, r):
        return sum(self.lean[name] * deviation for name, deviation in r.deviations.items())

    def correct(self, r):
        reach, known = self.reach.get(), [*self.seen, *r.x.values()]
        r.fits = [clip(ridge.fit(r.features), -reach, reach) for ridge in self.ridges]
        r.corrected = [r.combined[1]]
        for ridge, fit in zip(self.ridges, r.fits, strict=True):
            shift = fit + dot(ridge.season(r.t), r.seasonal) + ridge.tilt * r.features[7]
            proposal = r.mix + clip(shift, -reach, reach)
            if self.loss == "log":
                proposal = clip(proposal, r.mix / 8, 1 - (1 - r.mix) / 8)
            r.corrected.append(clip(proposal, min(known), max(known)))
        r.decision = fmean(r.corrected, [one.stake(r.t) for one in self.correctors])

    def learn(self, t, y):
        r = self.pending.pop(t, None)
        if r is None:
            return
        r.y, r.error, r.miss = y, gap(y, r.mix), max(abs(y - value) for value in r.x.values())
        extremes = [abs(value) for value in (y, min(r.x.values()), max(r.x.values()))]
        reach = self.reach.get() or 64 * min(filter(None, extremes), default=math.inf)
        self.reach.add(min(r.miss, 4 * reach))
        self.is_alarmed = r.miss > 16 * reach
        if self.is_alarmed:
            self.review(r)
            return
        self.learn_to_combine(r)
        if self.offset:
            self.watch_units(r, max(extremes))
            if not self.broken_at or (t > self.broken_at and self.since_break >= 16):
                self.learn_to_correct(r)
            self.remember(r)
        if t > self.newest:
            self.newest, self.origin, self.average_miss = t, y, y - r.average
            self.last_misses = {name: y - value for name, value in r.x.items()}

    def pay(self, stage, candidates, proposals, mix, r):
        slope = self.slope(mix, r.y)
        regrets = [-slope * gap(proposal, mix) for proposal in proposals]
        scale = max(self.scales[stage].add(max(map(abs, regrets))), abs(slope) * r.miss / 2**20) * r.age
        for candidate, regret in zip(candidates, regrets, strict=True):
            if scale and candidate.first <= r.t:
                candidate.pay(regret / scale)

    def learn_to_combine(self, r):
        reach = self.reach.get()
        if 0 < 64 * reach < self.widest_reach:
            for mlpol in (*self.combiners, self.carrier):
                mlpol.keep((reach / self.widest_reach) ** 2, (reach / self.widest_reach) ** 4)
            self.widest_reach = reach
        self.widest_reach = max(reach, self.widest_reach)
        self.pay(1, self.combiners, r.combined, r.mix, r)
        for mlpol, lean in zip(self.combiners[1:], r.leans[1:], strict=True):
            if mlpol.first <= r.t:
                mlpol.learn(r.deviations, lean, self.slope(r.average + lean, r.y))
        carried = {name: gap(value, r.carried_forecast) for name, value in r.carried.items()}
        self.carrier.learn(carried, 0.0, self.slope(r.carried_forecast, r.y))

    def watch_units(self, r, size):
        jump = max(abs(r.y - self.last_outcome) if self.since_break else 0.0, r.miss)
        has_leapt = jump > 16 * self.jumps.get()
        self.jumps.add(jump)
        self.lull = self.lull + 1 if 2 * size < self.typical else 0
        now, last = 2 * self.typical, self.ridges[-1]
        unit = math.sqrt(last.moments[-1][-1] / max(last.rounds, 1 / 256))
        has_changed = now > 8 * unit or (8 * now < unit and self.reach.get() < 8 * unit)
        if has_changed and self.since_break >= 16 and now and unit:
            factor = (now / unit) ** 2
            for ridge in self.ridges:
                ridge.scale(factor)
                ridge.precisions = [precision / factor for precision in ridge.precisions]
            self.powers = [factor * power for power in self.powers]
            self.error_power, self.lean_power = factor * self.error_power, now**2
        if self.since_break and (has_leapt or self.lull >= 32):
            self.since_break, self.broken_at = 0, self.t

    def learn_to_correct(self, r):
        self.learned += 1
        self.pay(2, self.correctors, r.corrected, r.decision, r)
        slopes = [self.slope(proposal, r.y) for proposal in r.corrected[1:]]
        steepest = self.slopes.add(max(map(abs, [*slopes, self.slope(r.decision, r.y)]))) or 1
        for ridge, slope in zip(self.ridges, slopes, strict=True):
            emphasis = 1.0
            if self.loss not in ("square", "log"):
                ridge.tilt -= slope / steepest / math.sqrt((min(self.learned, 1024) + 16) * r.age)
                emphasis = max(abs(slope) / steepest, 1 / 256)
            ridge.learn(r.features, r.error, emphasis, r.age)
        last = self.ridges[-1]
        self.staleness += max(64 * last.influence, 64 / last.rounds, 1 / 16)
        self.learn_seasons(r)
        squares = sum(deviation**2 for deviation in r.deviations.values())
        self.lean_power += (squares + r.error**2 - self.lean_power) / min(self.learned, 64)
        step = (r.error - self.leaning(r)) / 8 / (self.lean_power + squares or 1)
        for name, deviation in r.deviations.items():
            self.lean[name] = self.lean[name] * 127 / 128 + step * deviation

    def learn_seasons(self, r):
        span = min(self.learned, 256)
        self.error_power += (r.error**2 - self.error_power) / span
        self.powers = [
            power + (f**2 - power) / span for power, f in zip(self.powers, r.seasonal, strict=True)
        ]
        direction = [
            f and f / (power + self.error_power / 16)
            for power, f in zip(self.powers, r.seasonal, strict=True)
        ]
        for ridge, fit in zip(self.ridges, r.fits, strict=True):
            if season := ridge.season(r.t):
                visits = min(self.learned / ridge.period, 4096) + 16
                left = r.error - fit - dot(season, r.seasonal)
                step = ridge.weight * left / (visits + 2 * dot(direction, r.seasonal))
                season[:] = [value + step * towards for value, towards in zip(season, direction, strict=True)]

    def remember(self, r):
        level = r.mix + clip(r.error, -2 * self.typical, 2 * self.typical) if self.since_break else r.y
        if r.t > self.newest or not self.since_break:
            self.change = gap(r.y, self.last_outcome) if self.since_break else 0.0
            self.last_outcome, self.last_error = r.y, r.error
        self.since_break += 1

        def averaged(average, news, span):
            rate = 1 / min(span, self.since_break)
            return (1 - rate) * average + rate * news

        self.errors = {span: averaged(average, r.error, span) for span, average in self.errors.items()}
        self.levels = {span: averaged(average, level, span) for span, average in self.levels.items()}
        self.typical = averaged(self.typical, abs(r.error), 64)
        values = [*self.seen, *r.x.values(), r.y]
        self.seen = [min(values), max(values)]
