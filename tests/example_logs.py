"""Small generated logs of every problem, with all that can happen to a round, and what was issued in them."""

from random import Random

import saol_es

RULES = {
    "forecast": {},
    "delayed": {"delay": 2, "together": 3},
    "drawn": {"meta": "saol", "bounds": (0, 100), "draw": True},
    "experts": {"problem": "experts"},
    "bandit": {"problem": "bandit"},
    "regression": {"problem": "regression"},
    "classification": {"problem": "classification"},
    "convex": {"problem": "convex", "loss": "quadratic"},
}


def live_log(log=":memory:", rounds=40, streams=("",), **settings):
    """An open ledger, and each decision that it returned. What happens does not depend on the settings.

    Outcomes come late, out of order, revised or never. "loss" joins at round 10, and "b" is often absent.
    """
    ledger, random, decisions = saol_es.open(log, **settings), Random(7), []
    problem = ledger.settings.problem
    for stream in streams:
        waiting = []
        for number in range(1, rounds + 1):
            names = ["a", "b", "loss"]
            if problem != "convex":
                names = [name for name in names[: 2 + (number >= 10)] if name != "b" or number % 4]
            values = {name: random.random() for name in names}
            context = names if problem in ("experts", "bandit", "convex") else values
            time = f"2024-01-{1 + number // 24:02}T{number % 24:02}:00Z"
            decisions.append(ledger.decide(context, id=f"r{number}", time=time, stream=stream))
            waiting += [(decisions[-1], values)] * (number % 13 != 0)
            while waiting and random.random() < 0.6:
                decision, values = waiting.pop(random.randrange(len(waiting)))
                ledger.observe(decision, _outcome(problem, decision, values))
                if decision.round % 7 == 0:
                    ledger.correct(
                        decision, _outcome(problem, decision, {k: v / 2 for k, v in values.items()})
                    )
    return ledger, decisions


def _outcome(problem, decision, values):
    if problem in ("experts", "convex"):
        return values
    if problem == "classification":
        return ("low", "mid", "high")[int(3 * values["a"])]
    return values[decision.value] if problem == "bandit" else 0.9 * values["a"]
