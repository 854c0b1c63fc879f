"""The pieces that `naive_default` puts together. They share no code with the product."""

import math
from collections import defaultdict
from statistics import fmean


def gap(value, reference):
    return value - reference if abs(value - reference) > 2**-40 * abs(reference) else 0.0


def clip(value, low, high):
    return min(max(value, low), high)


def dot(first, second):
    return sum(a * b for a, b in zip(first, second, strict=False))


def solve(matrix, targets):
    """Gauss-Jordan elimination, for a positive definite matrix."""
    rows = [[*row, target] for row, target in zip(matrix, targets, strict=True)]
    for i in range(len(rows)):
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[value - row[i] * other for value, other in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[-1] for row in rows]


class RecentMaximum:
    def __init__(self):
        self.values = []

    def get(self):
        window = (len(self.values) - 1) // 256
        return max(self.values[max(window - 1, 0) * 256 :], default=0.0)

    def add(self, value):
        self.values.append(value)
        return self.get()


class Bettor:
    """A candidate whose intervals have this length."""

    def __init__(self, length=math.inf):
        self.length = length
        self.begin(1)

    def begin(self, t):
        self.first, self.gains, self.squares, self.wealth = t, 0.0, 0.0, 1.0

    def bet(self):
        a = self.gains / (self.squares + 0.5)
        return a / math.sqrt(1 + a * a)

    def stake(self, t):
        return math.sqrt(min(self.length, t)) * (self.bet() * self.wealth + 1 / 1024)

    def pay(self, gain):
        self.wealth = clip(self.wealth * (1 + self.bet() * gain / 8), 2**-250, 1e100)
        self.gains = max(self.gains + gain, 0.0)
        self.squares += gain * gain


class Mlpol(Bettor):
    def __init__(self, length=math.inf):
        super().__init__(length)
        self.regret, self.square, self.largest = defaultdict(float), defaultdict(float), 0.0

    def keep(self, of_regrets, of_squares):
        self.largest *= of_squares
        for name in self.regret:
            self.regret[name] *= of_regrets
            self.square[name] *= of_squares

    def forecast(self, values):
        scores = {
            name: self.regret[name] / (self.square[name] + self.largest / 8)
            for name in values
            if self.regret[name] > 0
        }
        return fmean([values[name] for name in scores], scores.values()) if scores else fmean(values.values())

    def learn(self, values, own, slope):
        for name, value in values.items():
            regret = slope * (own - value)
            self.regret[name] += regret
            self.square[name] += regret**2
            self.largest = max(self.largest, regret**2)


class Ridge(Bettor):
    def __init__(self, size, length=math.inf, penalty=4, wariness=1, tolerance=16, doubt=0.25, period=None):
        super().__init__(length)
        self.size, self.penalty, self.wariness = size, penalty, wariness
        self.tolerance, self.doubt, self.period = tolerance, doubt, period
        self.moments = [[0.0] * (size + 1) for _ in range(size + 1)]  # of the features, then the error
        self.rounds = self.samples = self.tilt = self.unexplained = 0.0
        self.coefficients, self.precisions = [], [0.0] * (size + 1)
        self.phases = defaultdict(lambda: [0.0] * 8)

    def scale(self, factor):
        self.moments = [[factor * value for value in row] for row in self.moments]

    def refit(self):
        size, errors = self.size, self.moments[-1][-1]
        penalty = self.penalty / max(self.samples, 1 / 256)
        matrix = [list(row) for row in self.moments]
        for i in range(size + 1):
            matrix[i][i] += penalty * (matrix[i][i] + errors / 4)
            self.precisions[i] = 1 / matrix[i][i] if matrix[i][i] else 0.0
        self.coefficients, self.unexplained = [], 0.0
        if errors:
            fit = solve([row[:size] for row in matrix[:size]], matrix[size][:size])
            explained = dot(fit, matrix[size])
            self.unexplained = 1 - explained / matrix[size][size]
            if explained > 0:
                trust = 1 - self.doubt * size * max(errors - explained, 0) / (explained * self.samples)
                self.coefficients = [max(trust, 0) * value for value in fit]

    def leverage(self, row):
        return dot(self.precisions, [value**2 for value in row])

    def fit(self, features):
        leverage = self.leverage(features[: self.size])
        return dot(self.coefficients, features) / (1 + self.wariness * self.unexplained * leverage)

    def season(self, t):
        """The coefficients of round t's phase, or none."""
        has_season = self.period and (self.period < 168 or t >= 256)
        return self.phases[t % self.period] if has_season else []

    def learn(self, features, error, emphasis, age):
        row = [*features[: self.size], error]
        self.influence = self.leverage(row) / len(row)
        self.weight = emphasis * max(
            self.tolerance / max(self.influence * self.rounds, self.tolerance), 1 / 256
        )
        for i, first in enumerate(row):
            for j, second in enumerate(row):
                self.moments[i][j] += self.weight * first * second
        self.rounds += emphasis
        self.samples += 1 / age
