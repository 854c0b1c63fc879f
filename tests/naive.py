"""The paper, and the rules beside it, in plain Python: slow, obvious, and sharing no code with the product.

A context or a loss vector is a dict by column, which lacks the absent ones. So is a proposal: weights
over experts, or the coordinates of a point.
"""

import math
from collections import defaultdict


def active_intervals(t):
    """Every [i * 2^k, (i + 1) * 2^k - 1] with i >= 1 that holds t."""
    sizes = [2**k for k in range(t.bit_length())]
    return [(t // size * size, (t // size + 1) * size - 1) for size in sizes]


def normalised(weights):
    total = sum(weights.values())
    return {key: weight / total if total else 1 / len(weights) for key, weight in weights.items()}


def dot(weights, values):
    return sum(weights[key] * value for key, value in values.items())


def sign(x):
    return (x > 0) - (x < 0)


def unless_rounding(first, second):
    return first - second if abs(first - second) > 2**-46 * abs(second) else 0.0


class RecentMaximum:
    def __init__(self):
        self.values = []

    def include(self, value):
        self.values.append(value)
        window = (len(self.values) - 1) // 256
        return max(self.values[max(window - 1, 0) * 256 :])


# Learners of weights. `length` is their interval's, or the round for one that runs for ever.


class Average:
    def offers(self, present):
        return [dict.fromkeys(present, 1 / len(present))]

    def learn(self, regrets, losses, length):
        pass


class Mlpol:
    def __init__(self):
        self.regret, self.variance, self.largest = defaultdict(float), defaultdict(float), 0.0

    def offers(self, present):
        scores = {i: max(self.regret[i], 0) / (self.variance[i] + self.largest or 1) for i in present}
        return [normalised(scores)]

    def learn(self, regrets, losses, length):
        for i, r in regrets.items():
            self.regret[i] += r
            self.variance[i] += r * r
            self.largest = max(self.largest, r * r)


class Boa:
    def __init__(self):
        self.regret, self.variance = defaultdict(float), defaultdict(float)

    def rate(self, i):
        return (2.2 * self.variance[i]) ** -0.5

    def offers(self, present):
        tried = {
            i: self.rate(i) * math.exp(self.rate(i) * self.regret[i]) for i in present if self.variance[i]
        }
        mean = sum(tried.values()) / len(tried) if tried else 1
        return [normalised({i: tried.get(i, mean) for i in present})]

    def learn(self, regrets, losses, length):
        for i, r in regrets.items():
            if abs(r) > 1e-15:
                self.variance[i] += r * r
                self.regret[i] += r - self.rate(i) * r * r


class MultiplicativeWeights:
    def __init__(self):
        self.weights = defaultdict(lambda: 1.0)

    def offers(self, present):
        return [normalised({i: self.weights[i] for i in present})]

    def learn(self, regrets, losses, length):
        rate = min(0.5, math.sqrt(math.log(len(losses)) / length))
        self.multiply({i: 1 - rate * loss for i, loss in losses.items()})

    def multiply(self, factors, share=0.0):
        """The absent keep their standing: the present only share out what they had."""
        mass = sum(self.weights[i] for i in factors)
        for i, weight in normalised({i: self.weights[i] * factor for i, factor in factors.items()}).items():
            self.weights[i] = (1 - share) * mass * weight + share


class FixedShare(MultiplicativeWeights):
    """Tuned for one switch."""

    def rate(self, experts, length):
        return math.sqrt(8 * math.log(experts**2 * math.e * length) / length)

    def learn(self, regrets, losses, length):
        rate = self.rate(len(losses), length)
        self.multiply({i: math.exp(-rate * loss) for i, loss in losses.items()}, 1 / (length + 1))


class Exp3S(FixedShare):
    def rate(self, experts, length):
        return super().rate(experts, length) / math.sqrt(4 * experts)

    def explored(self, present, t):
        exploration = min(0.5, len(present) * self.rate(len(present), t) / 2)
        return {
            i: (1 - exploration) * p + exploration / len(present) for i, p in self.offers(present)[0].items()
        }


class Tracker(MultiplicativeWeights):
    inherits = True

    def offers(self, present):
        return [normalised({i: self.weights[i] ** power for i in present}) for power in (1, 4)]

    def learn(self, regrets, losses, length):
        bits = math.ceil(math.log2(len(losses))) + math.floor(math.log2(length))
        mean = dot(self.offers(losses)[0], losses)
        gains = {i: 2.5 * math.sqrt(bits / length) * (mean - loss) for i, loss in losses.items()}
        self.multiply({i: x + math.sqrt(1 + x * x) for i, x in gains.items()}, 1 / (length + 1))


class GradientDescent:
    def __init__(self, domain, dimensions):
        self.domain, self.squares = domain, 0.0
        self.diameter = {"ball": 2, "box": math.sqrt(dimensions), "simplex": math.sqrt(2)}[domain]
        self.point = [{"ball": 0, "box": 0.5, "simplex": 1 / dimensions}[domain]] * dimensions

    def offers(self, present):
        return [dict(enumerate(self.point))]

    def descend(self, gradient):
        self.squares += sum(g * g for g in gradient)
        step = self.diameter / math.sqrt(2 * self.squares) if self.squares else 0
        moved = [x - step * g for x, g in zip(self.point, gradient, strict=True)]
        if self.domain == "ball":
            self.point = [x / max(1, math.hypot(*moved)) for x in moved]
        elif self.domain == "box":
            self.point = [min(max(x, 0), 1) for x in moved]
        else:
            falling = sorted(moved, reverse=True)
            threshold = max((sum(falling[:k]) - 1) / k for k in range(1, len(moved) + 1))
            self.point = [max(x - threshold, 0) for x in moved]


class InheritingDescent(GradientDescent):
    inherits = True

    def next_interval(self):
        self.squares /= 2


# Problems: each gives a proposal's loss, the tangent of that loss at the mixture, and a learner's lesson.


class Experts:
    def loss(self, proposal, context, losses):
        return dot(proposal, losses)

    def tangent(self, proposal, mixture, context, losses):
        return dot(proposal, losses)

    def teach(self, learner, proposal, context, losses, length):
        learner.learn({i: dot(proposal, losses) - loss for i, loss in losses.items()}, losses, length)


class Forecast:
    def __init__(self, loss, quantile):
        self.value, self.slope = {
            "square": (lambda p, y: (p - y) ** 2, lambda p, y: 2 * (p - y)),
            "absolute": (lambda p, y: abs(p - y), lambda p, y: sign(p - y)),
            "pinball": (lambda p, y: (y - p) * (quantile - (y < p)), lambda p, y: (y < p) - quantile),
            "percentage": (lambda p, y: abs((p - y) / y), lambda p, y: sign(p - y) / abs(y)),
            "log": (
                lambda p, y: -y * math.log(p) - (1 - y) * math.log(1 - p),
                lambda p, y: (1 - y) / (1 - p) - y / p,
            ),
        }[loss]

    def loss(self, proposal, forecasts, y):
        return self.value(dot(proposal, forecasts), y)

    def tangent(self, proposal, mixture, forecasts, y):
        return self.slope(dot(mixture, forecasts), y) * dot(proposal, forecasts)

    def teach(self, learner, proposal, forecasts, y, length):
        own = dot(proposal, forecasts)
        regrets = {i: self.slope(own, y) * (own - x) for i, x in forecasts.items()}
        learner.learn(regrets, {i: min(self.value(x, y), 1) for i, x in forecasts.items()}, length)


class Convex:
    def __init__(self, loss):
        self.value, self.slope = {
            "linear": (lambda x, g: x * g, lambda x, g: g),
            "quadratic": (lambda x, z: (x - z) ** 2, lambda x, z: 2 * (x - z)),
            "absolute": (lambda x, z: abs(x - z), lambda x, z: sign(x - z)),
        }[loss]

    def loss(self, point, context, parameters):
        return sum(self.value(point[i], z) for i, z in parameters.items())

    def tangent(self, point, mixture, context, parameters):
        return sum(self.slope(mixture[i], z) * point[i] for i, z in parameters.items())

    def teach(self, learner, point, context, parameters, length):
        learner.descend([self.slope(point[i], z) for i, z in parameters.items()])


# The reduction.


class Candidate:
    def __init__(self, interval):
        self.rate = self.weight = min(0.5, (interval[1] - interval[0] + 1) ** -0.5)
        self.gains, self.squares, self.wealth = 0.0, 0.0, 1.0

    def bet(self):
        a = self.gains / (self.squares + 2)
        return a / math.sqrt(1 + a * a)

    def settle(self, gain):
        gain = gain if self.bet() > 0 else max(gain, 0)
        self.wealth *= 1 + gain * self.bet()
        self.gains += gain
        self.squares += gain * gain


FOR_EVER = (1, math.inf)


class Reduction:
    """Algorithm 1, with its weights or with coin betting's; or one learner alone. Losses lie in [0, 1]."""

    def __init__(self, problem, meta, new_learner, together=1):
        self.problem, self.meta, self.new_learner, self.together = problem, meta, new_learner, together
        self.t, self.learners, self.candidates, self.decided = 0, {}, {}, {}
        self.scale = RecentMaximum()
        # Weights jump where a bet passes 0, so once gains cancel there, rounding decides what follows.
        self.comparable_rounds = None

    def length(self, interval):
        return self.t if interval == FOR_EVER else interval[1] - interval[0] + 1

    def advance(self):
        self.t += 1
        intervals = [FOR_EVER] * (self.meta != "saol") + active_intervals(self.t) * (self.meta != "none")
        self.learners = {interval: self.learner_for(interval) for interval in intervals}

    def learner_for(self, interval):
        if interval in self.learners:
            return self.learners[interval]
        earlier = self.learners.get((interval[0] - self.length(interval), interval[0] - 1))
        if not hasattr(earlier, "inherits"):
            return self.new_learner()
        getattr(earlier, "next_interval", lambda: None)()
        return earlier

    def decide(self, context):
        """The mixture of the proposals, or None where nobody is present."""
        self.advance()
        return self.propose(context, self.t)

    def learn_expired(self, context, outcome):
        self.propose(context, None)
        self.learn(None, outcome)

    def propose(self, context, t):
        if not context:
            return None
        proposals = {
            (interval, index): offer
            for interval, learner in self.learners.items()
            for index, offer in enumerate(learner.offers(context)[: 2 if self.meta == "coin-betting" else 1])
        }
        candidates = {key: self.candidates.setdefault(key, Candidate(key[0])) for key in proposals}
        weights = {key: candidate.weight or 1 for key, candidate in candidates.items()}
        if self.meta == "coin-betting":
            priors = {key: math.sqrt(self.length(key[0])) for key in candidates}
            stakes = {key: priors[key] * max(c.bet(), 0) * c.wealth for key, c in candidates.items()}
            weights = stakes if any(stakes.values()) else priors
        weights = normalised(weights)
        mixture = {i: sum(weights[key] * proposals[key][i] for key in weights) for i in context}
        self.decided[t] = context, proposals, weights, mixture
        return mixture

    def learn(self, t, outcome):
        """Score what was proposed at round t, and teach the instances of that round that are still active."""
        if t not in self.decided:
            return
        context, proposals, weights, mixture = self.decided.pop(t)
        if self.meta == "saol":
            losses = {key: self.problem.loss(x, context, outcome) for key, x in proposals.items()}
        else:
            losses = {key: self.problem.tangent(x, mixture, context, outcome) for key, x in proposals.items()}
        expected = dot(weights, losses)
        regrets = {key: unless_rounding(expected, losses[key]) for key in losses if key[0] in self.learners}
        scale = self.scale.include(max(map(abs, regrets.values()), default=0)) * self.together
        for (interval, index), regret in regrets.items():
            candidate = self.candidates[interval, index]
            candidate.weight *= 1 + candidate.rate * min(max(regret, -1), 1)
            candidate.settle(regret / scale if scale else 0)
            if self.meta == "coin-betting" and candidate.squares > 0.01 and abs(candidate.gains) < 1e-12:
                self.comparable_rounds = self.comparable_rounds or self.t
            if index == 0:
                proposal = proposals[interval, 0]
                self.problem.teach(self.learners[interval], proposal, context, outcome, self.length(interval))


def format_1_timetable(events, together=1, delay=0, delay_time=0, max_pending=math.inf):
    """From ("decide", time) and ("observe", round) to ("decide", round) and ("learn", round)."""
    t, times, arrived, due = 0, {}, set(), set()
    for kind, value, *_ in events:
        if kind == "observe":
            arrived.add(value)
        else:
            for r in times:
                if math.ceil(r / together) * together + delay <= t and (
                    not delay_time or value >= times[r] + delay_time
                ):
                    due.add(r)
        for r in sorted(times.keys() & arrived & due):
            del times[r]
            yield "learn", r
        if kind == "decide":
            if len(times) == max_pending:
                del times[min(times)]
            t += 1
            times[t] = value
            if (together, delay, delay_time) == (1, 0, 0):
                due.add(t)
            yield "decide", t


def format_2_timetable(events, together=1, delay=0, delay_time=0, max_pending=math.inf):
    """The same for format 2, from ("decide", time, is whole) too. An expired round is "learn expired"."""
    t, times, arrived, counted = 0, {}, set(), set()
    for kind, value, *is_whole in events:
        if kind == "observe":
            arrived.add(value)
            if value not in times:
                yield "learn expired", value
        else:
            counted |= {r for r in times if math.ceil(r / together) * together + delay <= t}
        ready = times.keys() & arrived & counted
        if delay_time:
            ready = {r for r in ready if kind == "decide" and value >= times[r] + delay_time}
        for r in sorted(ready, key=lambda r: (times[r] if delay_time else 0, r)):
            del times[r]
            yield "learn", r
        if kind == "decide":
            if len(times.keys() - arrived) == max_pending and not any(is_whole):
                del times[min(times.keys() - arrived)]
            t += 1
            times[t] = value
            if (together, delay) == (1, 0):
                counted.add(t)
            yield "decide", t


def timetable(events, together=1, delay=0, delay_time=0, max_pending=math.inf):
    """In format 3, outcomes queue until the next decision, and no round expires before its time."""
    t, times, arrived, counted, queue = 0, {}, set(), set(), []
    for kind, value, *is_whole in events:
        if kind == "observe":
            arrived.add(value)
            if value not in times:
                yield "learn expired", value
        else:
            counted |= {r for r in times if math.ceil(r / together) * together + delay <= t}
        queue += sorted((times.keys() & arrived & counted) - set(queue))
        if kind == "observe":
            continue
        for r in sorted(queue, key=times.get) if delay_time else list(queue):
            if not delay_time or value >= times[r] + delay_time:
                del times[r]
                queue.remove(r)
                yield "learn", r
        while len(awaited := times.keys() - arrived) >= max_pending and not any(is_whole):
            if value < times[min(awaited)]:
                break
            del times[min(awaited)]
        t += 1
        times[t] = value
        if (together, delay) == (1, 0):
            counted.add(t)
        yield "decide", t
