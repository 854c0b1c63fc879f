"""The default forecast rule, slow and plain, from docs/default-rule.md and docs/guarantee.md.

It shares no code with the product, and leaves out the floors that only extreme values reach.
"""

import math
from collections import defaultdict
from statistics import fmean, median
from types import SimpleNamespace

import numpy as np

RATES = 0.5 / 4.0 ** np.arange(8)
AVERAGE = "the plain average"
SIZES = np.array([0, 2, 4, 9, 9, 13, 13, 13])
MEMORIES = np.array([4096, 32, 4096, 32, 4096, 64, 256, 4096])
HOUR = 3_600_000_000


def gap(value, reference):
    return np.where(abs(value - reference) > 2.0**-40 * abs(reference), value - reference, 0.0)[()]


class Loss:
    def __init__(self, name="square", quantile=0.5):
        self.name, self.quantile = name, quantile

    def __call__(self, p, y):
        if self.name == "log":
            return -y * math.log(max(p, 1e-15)) - (1 - y) * math.log(max(1 - p, 1e-15))
        if self.name == "pinball":
            return max(self.quantile * (y - p), (self.quantile - 1) * (y - p))
        return (
            (p - y) ** 2
            if self.name == "square"
            else abs(p - y) / (abs(y) if self.name == "percentage" else 1)
        )

    def slope(self, p, y):
        error = gap(p, y)
        if self.name == "log":
            return error / np.maximum(p * (1 - p), 1e-6)
        if self.name == "pinball":
            return (error != 0) * ((error > 0) - self.quantile)
        return (
            2 * error
            if self.name == "square"
            else np.sign(error) / (abs(y) if self.name == "percentage" else 1)
        )


class NaiveNet:
    """The net, around any forecaster. It keeps a record of each outcome, in the order learned."""

    def __init__(self, loss):
        self.loss, self.stake, self.rounds, self.exposures = loss, 0.0, 0, [0.0]
        self.scales, self.outcomes, self.usual_risk = [], [], 0.0
        self.restart(0.0)

    def restart(self, scale):
        self.scales.append(scale)
        self.wealth, self.turnover, self.set_aside = defaultdict(lambda: np.ones(8)), 0.0, []

    def decide(self, forecasts, proposed):
        self.rounds += 1
        self.stake += 4096 * (len(forecasts) + 1)
        if math.log2(self.rounds).is_integer():
            if self.scales[-1] > 32 * max(self.exposures):
                self.restart(max(self.exposures))
            self.exposures = [0.0]
        if not forecasts:
            return None
        rivals = forecasts | {AVERAGE: fmean(forecasts.values())}
        stakes = {name: RATES @ np.maximum(self.wealth[name] - 256, 0) for name in rivals}
        pull = sum(stakes[name] * (rivals[name] - proposed) for name in rivals)
        decision = proposed + pull / (self.stake + sum(stakes.values()))
        return SimpleNamespace(
            rivals=rivals,
            stakes=stakes,
            proposed=proposed,
            decision=decision,
            epoch=len(self.scales),
            turnover=self.turnover,
        )

    def learn(self, wager, y):
        own, scale, is_of_epoch = (
            self.loss(wager.decision, y),
            self.scales[-1],
            wager.epoch == len(self.scales),
        )
        regrets = {name: own - self.loss(x, y) for name, x in wager.rivals.items()}
        to_forecaster = own - self.loss(wager.proposed, y)
        true_regrets = regrets
        risk = max(abs(to_forecaster), *(abs(r) if wager.stakes[name] else r for name, r in regrets.items()))
        if risk <= scale:
            self.usual_risk = max(risk, self.usual_risk * 255 / 256)
        regrets = {name: max(regret, -max(risk, self.usual_risk)) for name, regret in regrets.items()}
        size = max(risk, *map(abs, regrets.values()))
        waited = self.turnover - wager.turnover if is_of_epoch else 0.0
        is_paid = is_of_epoch and size + 3 * waited <= scale
        outcome = SimpleNamespace(
            true_regrets=true_regrets, regrets=regrets, to_forecaster=to_forecaster, waited=waited, aside=0.0
        )
        self.outcomes.append(outcome)
        outcome.first_epoch = len(self.scales) - 1
        if size and is_paid:
            self.turnover += size
            for name, regret in regrets.items():
                gain, drift = RATES * regret / scale, RATES * waited / scale
                self.wealth[name] = np.maximum(self.wealth[name] * (1 + gain - 2 * abs(gain) * drift), 1)
        elif size:
            outcome.aside = size
            self.set_aside.append(size)
            if (others := sum(sorted(self.set_aside)[:-1])) > 16 * scale:
                self.restart(others / 8)
        self.exposures.append(size and size + 3 * waited)
        outcome.last_epoch = len(self.scales) - 1


class RecentMaximum:
    def __init__(self):
        self.values = []

    def __call__(self, *new):
        self.values += new
        return max(self.values[max((len(self.values) - 1) // 256 - 1, 0) * 256 :], default=0.0)


class Blend:
    def __init__(self):
        self.regrets, self.squares, self.rounds = np.zeros(8), 0.0, 0.0

    def shares(self):
        scores = np.maximum(self.regrets + math.sqrt(self.squares * (1 + 4 / max(self.rounds, 1))), 0)
        return scores / scores.sum() if scores.any() else np.full(8, 1 / 8)

    def learn(self, regrets, age):
        kept = 1 - 1 / 4096
        self.regrets, self.rounds = kept * self.regrets + regrets, kept * self.rounds + 1
        self.squares = kept * self.squares + age * np.mean(regrets**2)


class Gate:
    def __init__(self):
        self.sums = np.zeros((3, 8))

    def classes(self, scale, typical):
        ratios = np.clip(scale / (typical or 1e-60), 4.0**-5, 16) / 4.0 ** np.arange(-5, 3)
        return np.maximum(np.minimum(ratios, 1 / ratios) - 1 / 4, 0)

    def opening(self, shift, scale, typical, allowance):
        if not shift:
            return 1.0
        classes = self.classes(scale, typical)
        descent, curvature, seen = self.sums @ classes
        earned = np.clip(2 * descent / curvature, 0, 1) if curvature else descent > 0
        covered = min(seen / (2 * classes @ classes * shift**2), 1)
        return covered * earned + (1 - covered) * min(allowance / abs(shift), 1)

    def learn(self, shift, scale, typical, before, after, weight=1.0):
        classes, in_units = weight * self.classes(scale, typical), shift and shift / (shift**2 + typical**2)
        news = [-before * in_units, (after - before) * in_units, shift**2]
        self.sums = self.sums * (1 - classes / 256) + np.outer(news, classes)


class Mlpol:
    def __init__(self, memory):
        self.kept, self.regrets, self.squares = 1 - 1 / memory, defaultdict(float), defaultdict(float)
        self.mean_squares = self.rounds = self.largest = 0.0

    def mix(self, values):
        if not self.mean_squares:
            return fmean(values.values())
        start = 4 * self.mean_squares / max(self.rounds, 1)
        scores = [
            (max(self.regrets[name], 0) + 6 * math.sqrt(start) / len(values))
            / (self.squares[name] + start + self.largest / 2)
            for name in values
        ]
        return np.average(list(values.values()), weights=scores)

    def learn(self, regrets):
        for name in regrets.keys() | self.regrets.keys():
            self.regrets[name] = self.kept * self.regrets[name] + regrets.get(name, 0)
            self.squares[name] = self.kept * self.squares[name] + regrets.get(name, 0) ** 2
        squares = np.square(list(regrets.values()))
        self.mean_squares, self.rounds = (
            self.kept * self.mean_squares + squares.mean(),
            self.kept * self.rounds + 1,
        )
        self.largest = max(self.kept * self.largest, squares.max())


class Ridge:
    def __init__(self, size, memory):
        self.size, self.memory, self.moments = size, memory, np.zeros((size + 1, size + 1))
        self.coefficients, self.precisions = np.zeros(size), np.zeros(size + 1)
        self.rounds = self.samples = self.unexplained = 0.0

    def confidence(self, features):
        return 1 / (1 + 2 * self.unexplained * (self.precisions[:-1] @ features[: self.size] ** 2))

    def learn(self, features, error, emphasis, age):
        row = np.r_[features[: self.size], error]
        weight = emphasis * 32 / max(np.mean(self.precisions * row**2) * self.rounds, 32)
        self.moments += weight * np.outer(row, row)
        self.rounds, self.samples = self.rounds + emphasis, self.samples + 1 / age
        return weight

    def solve(self, new_rounds):
        kept = 1 / (1 + new_rounds / self.memory)
        self.moments, self.rounds, self.samples = kept * self.moments, kept * self.rounds, kept * self.samples
        squares, errors, targets = self.moments.diagonal(), self.moments[-1, -1], self.moments[-1, :-1]
        penalties = np.r_[squares[:-1] + errors / 8, errors] / (2 * self.samples)
        self.precisions = 1 / (squares + penalties)
        solution = np.linalg.solve((self.moments + np.diag(penalties))[:-1, :-1], targets)
        explained = solution @ targets
        self.unexplained = 1 - explained / errors
        by_chance = (self.size + 2) * (errors - explained) / self.samples
        self.coefficients = solution * (1 - (by_chance / explained) ** 2 if by_chance < explained else 0)


class Corrector:
    def __init__(self, loss):
        self.loss, self.blend, self.ridges = loss, Blend(), list(map(Ridge, SIZES, MEMORIES))
        self.seasons, self.visits = defaultdict(lambda: np.zeros(8)), defaultdict(int)
        self.powers, self.tilts, self.steepest, self.rounds, self.unsolved = (
            0.0,
            np.zeros(8),
            RecentMaximum(),
            0,
            0,
        )

        self.week, self.gates = defaultdict(float), (Gate(), Gate())

    def effects(self, memo):
        effects = np.r_[np.zeros(5), [self.seasons[phase] @ memo.seasonal for phase in memo.phases]]
        effects[7] += self.week[memo.hour_of_week] * memo.seasonal[0]
        return effects

    def correct(self, memo, lowest, highest):
        if self.loss.name == "log":
            lowest, highest = max(lowest, memo.mix / 8), min(highest, 1 - (1 - memo.mix) / 8)
        confidence = np.array([ridge.confidence(memo.features) for ridge in self.ridges])
        memo.fits = confidence * [ridge.coefficients @ memo.features[: ridge.size] for ridge in self.ridges]
        shifts = memo.fits + confidence * self.effects(memo) + self.tilts * memo.features[4]
        memo.corrected = np.clip(memo.mix + shifts, lowest, highest)
        memo.in_full, typical = self.blend.shares() @ memo.corrected, memo.features[4]
        memo.shift, memo.scales = gap(memo.in_full, memo.mix), (2 * memo.features[8], abs(memo.mix))
        gates = zip(self.gates, memo.scales, strict=True)
        return memo.mix + memo.shift * min(
            gate.opening(memo.shift, scale, typical, scale) for gate, scale in gates
        )

    def learn(self, memo, y):
        slopes, error = self.loss.slope(np.r_[memo.in_full, memo.corrected[1:]], y), gap(y, memo.mix)
        self.blend.learn(-slopes[0] * gap(memo.corrected, memo.in_full), memo.age)
        for gate, scale in zip(self.gates, memo.scales, strict=True):
            gate.learn(memo.shift, scale, memo.features[4], self.loss.slope(memo.mix, y), slopes[0])
        emphases = np.ones(8)
        if self.loss.name not in ("square", "log"):
            steepness = slopes / (self.steepest(abs(slopes).max()) or 1)
            self.tilts[1:] -= (steepness / np.sqrt([memo.age * (one.rounds + 16) for one in self.ridges]))[1:]
            emphases = np.maximum(abs(steepness), 1 / 256)
        weights = [
            one.learn(memo.features, error, emphases[at], memo.age) for at, one in enumerate(self.ridges)
        ]
        self.rounds, self.unsolved = self.rounds + 1, self.unsolved + 1
        self.powers += (memo.seasonal**2 + error**2 / 8 - self.powers) / min(self.rounds, 256)
        direction, misses = memo.seasonal / self.powers, weights * (error - memo.fits - self.effects(memo))
        weeks = self.visits[memo.hour_of_week] = min(self.visits[memo.hour_of_week] + 1, 64)
        in_errors = misses[7] / weights[7] / (memo.seasonal[0] or 1e-60)
        self.week[memo.hour_of_week] += np.clip(in_errors, -4, 4) / (weeks + 4)
        for phase, miss in zip(memo.phases, misses[5:], strict=True):
            self.visits[phase] = min(self.visits[phase] + 1, 4096)
            self.seasons[phase] += (
                miss * direction / (self.visits[phase] + 64 + 2 * direction @ memo.seasonal)
            )
        if self.unsolved >= min(self.ridges[0].rounds / 64, 32):
            for ridge in self.ridges:
                ridge.solve(self.unsolved)
            self.unsolved = 0


class Lessons:
    """What a fresh start forgets."""

    def __init__(self, loss):
        self.loss, self.blend, self.correctors = loss, Blend(), [Corrector(loss) for _ in range(3)]
        self.mlpols, self.carrier = [Mlpol(8 * 4**index) for index in range(7)], Mlpol(4096)
        self.last_deviations, self.lean, self.means = {}, defaultdict(float), np.zeros(5)
        self.gate = Gate()
        self.count = self.last_miss = self.outcome = self.change = self.power = self.greatest = 0

    def corrector(self, age):
        return self.correctors[(age > 1) + (age >= 5)]

    def combine(self, memo):
        deviations = memo.deviations
        memo.proposals = memo.average + np.array([0, *(mlpol.mix(deviations) for mlpol in self.mlpols)])
        memo.mix = np.clip(
            memo.average + self.blend.shares() @ gap(memo.proposals, memo.average), *memo.range
        )
        memo.ungated, memo.lean, memo.typical = memo.mix, gap(memo.mix, memo.average), self.means[2]
        if memo.age > 1:
            opening = self.gate.opening(memo.lean, abs(memo.lean), memo.typical, 16 * memo.typical / memo.age)
            memo.mix = memo.average + opening * memo.lean
        memo.changes = {name: one - self.last_deviations.get(name, 0) for name, one in deviations.items()}
        memo.carried_lean = self.carrier.mix(memo.changes)
        memo.carried = memo.average + self.last_miss + memo.carried_lean

    def leaning(self, memo):
        return sum(self.lean[name] * deviation for name, deviation in memo.deviations.items())

    def features(self, memo, last_mix):
        quick_error, slow_error, typical, quick_level, slow_level = self.means
        mix = memo.mix
        pull, newest, carried = gap(slow_level, mix), gap(self.outcome, mix), gap(memo.carried, mix)
        quick_pull, move, to_average = gap(quick_level, mix), gap(mix, last_mix), gap(memo.average, mix)
        curve = pull and pull * abs(pull) / (abs(pull) + 32 * typical)
        features = [newest, carried, self.change / memo.age, quick_error, typical, slow_error, quick_pull]
        features += [abs(pull), memo.spread, move, curve, self.leaning(memo), to_average]
        return features, [typical, newest, quick_error, quick_pull, pull, move, carried, to_average]

    def learn(self, memo, y, is_newest):
        before, after = self.loss.slope(memo.average, y), self.loss.slope(memo.ungated, y)
        self.blend.learn(-after * gap(memo.proposals, memo.ungated), memo.age)
        if memo.age > 1:
            self.gate.learn(memo.lean, abs(memo.lean), memo.typical, before, after, 1 / memo.age)
        for mlpol, own in zip(self.mlpols, memo.proposals[1:], strict=True):
            slope, lean = self.loss.slope(own, y), gap(own, memo.average)
            mlpol.learn({name: slope * (lean - value) for name, value in memo.deviations.items()})
        slope = self.loss.slope(memo.carried, y)
        self.carrier.learn(
            {name: slope * gap(memo.carried_lean, value) for name, value in memo.changes.items()}
        )
        if memo.corrector in self.correctors:
            memo.corrector.learn(memo, y)
        if is_newest:
            self.last_deviations, self.last_miss = memo.deviations, gap(y, memo.average)
        error, typical = gap(y, memo.mix), self.means[2]
        error = np.clip(error, -4 * typical, 4 * typical) if typical else error
        level = memo.mix + error
        if is_newest or not self.count:
            self.outcome, self.change = y, self.count and gap(y, self.outcome)
        self.count += 1
        news = np.array([error, error, abs(error), level, level])
        self.means += (news - self.means) / np.minimum([8, 64, 64, 8, 64], self.count)
        squares = sum(deviation**2 for deviation in memo.deviations.values())
        self.power += (squares + error**2 - self.power) / min(self.count, 64)
        step = squares and (error - self.leaning(memo)) / (8 * (self.power + squares))
        for name, deviation in memo.deviations.items():
            self.lean[name] = self.lean[name] * 63 / 64 + step * deviation


class NaiveForecaster:
    def __init__(self, loss, offset=True):
        self.loss, self.offset, self.lessons, self.reach = loss, offset, Lessons(loss), RecentMaximum()
        self.precedents, self.seen, self.steps = defaultdict(float), [], []
        self.last_centre = self.usual_distance = self.last_mix = self.unanimity = self.sure_value = 0.0
        self.newest, self.newest_time = 0, 0.0

    def screen(self, memo):
        values, typical = list(memo.all.values()), self.lessons.means[2]
        memo.centre, memo.far, memo.distance = fmean(values), {}, self.usual_distance
        if max(values) - min(values) <= max(32 * typical, 16 * self.usual_distance):
            return memo.all
        votes = values if len(values) % 2 else [*values, self.last_centre]
        memo.centre = median(votes)
        distance = median(abs(vote - memo.centre) for vote in votes)
        if not (limit := max(32 * (typical or abs(memo.centre)), 16 * distance)):
            return memo.all
        memo.is_steady, memo.distance = abs(memo.centre - self.last_centre) <= limit, distance
        memo.far = {name: x for name, x in memo.all.items() if abs(x - memo.centre) > limit}
        proven = {
            name: x
            for name, x in memo.far.items()
            if abs(x - memo.centre) <= 32 * self.precedents[name, memo.is_steady]
        }
        return proven or {name: x for name, x in memo.all.items() if name not in memo.far}

    def propose(self, forecasts, number, time):
        memo, lessons = SimpleNamespace(all=forecasts, number=number, time=time, corrector=None), self.lessons
        values, kept = set(forecasts.values()), self.screen(memo)
        memo.range = min(kept.values()), max(kept.values())
        memo.average = np.clip(fmean(kept.values()), *memo.range)
        memo.deviations = {name: gap(x, memo.average) for name, x in kept.items()}
        memo.spread, memo.age = fmean(map(abs, memo.deviations.values())), number - self.newest
        if self.steps:
            memo.age = max(int(min((time - self.newest_time) / min(self.steps) + 0.5, memo.age)), 1)
        lessons.combine(memo)
        memo.is_unanimous = len(values) == 1 and (len(forecasts) > 1 or self.sure_value in values)
        memo.is_certain, memo.forecast = memo.is_unanimous and self.unanimity >= 0, memo.mix
        if self.offset and lessons.count and not memo.is_certain:
            reach, seen = self.reach(), [*self.seen, *memo.range]
            memo.features, memo.seasonal = (
                np.clip(some, -32 * reach, 32 * reach) for some in lessons.features(memo, self.last_mix)
            )
            counts = [number] * 3
            if time is not None:
                counts = (time + 7 * 24 * HOUR) // (2_629_746 * 10**6), time // (24 * HOUR), time // HOUR
            memo.phases = [
                (period, count % period) for period, count in zip((12, 7, 24), counts, strict=True)
            ]
            memo.hour_of_week = tuple(memo.phases[1:])
            memo.corrector = lessons.corrector(memo.age)
            memo.forecast = memo.corrector.correct(
                memo, max(min(seen), memo.mix - reach), min(max(seen), memo.mix + reach)
            )
        self.last_mix, self.last_centre = memo.mix, memo.centre
        self.usual_distance = min(memo.distance, memo.spread)
        return memo

    def learn(self, memo, y):
        if is_newest := memo.number > self.newest:
            if self.newest and memo.time is not None and memo.time > self.newest_time:
                self.steps.append(memo.time - self.newest_time)
            self.newest, self.newest_time = memo.number, memo.time
        for name, x in memo.far.items():
            came_true = abs(x - y) < abs(memo.centre - y)
            for kind in {True, memo.is_steady and came_true}:
                self.precedents[name, kind] = came_true * max(
                    abs(x - memo.centre), self.precedents[name, kind]
                )
        (lowest, highest), came_true = memo.range, memo.range == (y, y)
        self.sure_value = y if came_true else self.sure_value
        self.unanimity = np.clip(self.unanimity + memo.is_unanimous * (1 if came_true else -1), -32, 32)
        is_certainty, margin = came_true and memo.is_certain, 8 * self.reach() or 32 * max(-lowest, highest)
        if max(y - highest, lowest - y) > margin > 0 and self.loss.name != "log":
            self.reach(margin)
            return
        self.seen = [min(y, lowest, *self.seen), max(y, highest, *self.seen)]
        if not is_certainty:
            miss, greatest = max(y - lowest, highest - y), self.lessons.greatest
            if 32 * self.reach(miss) < greatest or miss > 32 * greatest:
                self.lessons = Lessons(self.loss)
            self.lessons.greatest = max(miss, self.lessons.greatest)
            self.lessons.learn(memo, y, is_newest)


class NaiveRule:
    def __init__(self, loss, offset=True):
        self.forecaster, self.net, self.pending = NaiveForecaster(loss, offset), NaiveNet(loss), {}

    def decide(self, forecasts, time=None):
        memo = self.forecaster.propose(forecasts, self.net.rounds + 1, time) if forecasts else None
        wager = self.net.decide(forecasts, memo and memo.forecast)
        if memo:
            self.pending[memo.number] = memo, wager
        return wager.decision if memo else math.nan

    def learn(self, number, y):
        if number in self.pending:
            memo, wager = self.pending.pop(number)
            self.net.learn(wager, y)
            self.forecaster.learn(memo, y)
