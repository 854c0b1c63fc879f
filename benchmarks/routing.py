"""The default bandit against Vowpal Wabbit, on generated tasks: the mean loss, and the rate of live calls.

Usage: python benchmarks/routing.py [loss] [rate]
Rewards come 10 to 60 rounds late, and a fifth never come. Vowpal Wabbit is given standardised features and
losses in about [0, 1], and its best setting for each task, all in hindsight.
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import vowpalwabbit
from measuring import race, show, show_ratio

import saol_es

ROUNDS, SEEDS = 6_000, 3
VW_SETTINGS = (
    "--epsilon 0.05",
    "--epsilon 0.05 --coin",
    "--bag 5",
    "--bag 5 -l 2",
    "--squarecb",
    "--cover 3 --nounif",
)


class Task(NamedTuple):
    """A row for each round."""

    losses: np.ndarray
    numbers: np.ndarray = np.empty((ROUNDS, 0))
    tenants: np.ndarray | None = None


def models(random: np.random.Generator) -> Task:
    """Long requests are hard for every model, and larger models fail less and cost more."""
    tokens, tenants = random.lognormal(6, 1, ROUNDS), random.zipf(1.5, ROUNDS) % 50
    hardness = np.log(tokens) - 6 + random.normal(0, 1, 50)[tenants]
    failures = random.random((ROUNDS, 5)) < 1 / (1 + np.exp(np.arange(5) - 1.5 * hardness[:, None]))
    return Task(failures + 0.08 * np.arange(5), np.column_stack([tokens, random.random(ROUNDS)]), tenants)


def forecasters(random: np.random.Generator) -> Task:
    """Squared errors with heavy tails, partly shared, in calm and stormy spells."""
    storms = np.repeat(random.lognormal(0, 0.5, ROUNDS // 100), 100)[:, None]
    errors = random.standard_t(3, (ROUNDS, 1)) + random.standard_t(3, (ROUNDS, 6)) * np.linspace(0.5, 2, 6)
    return Task((storms * errors) ** 2)


def latencies(random: np.random.Generator) -> Task:
    """Each server slows under load at its own pace, and the quickest when idle sometimes times out."""
    load = random.random((ROUNDS, 1))
    waits = ([50, 80, 120, 160] + [300, 150, 50, 20] * load) * random.lognormal(0, 0.5, (ROUNDS, 4))
    waits[random.random(ROUNDS) < 0.01, 0] = 5_000
    return Task(waits, load)


def switches(random: np.random.Generator) -> Task:
    """The arms' failure rates are dealt again three times, and ten features say nothing."""
    rates = np.repeat([random.permutation([0.2, 0.3, 0.4, 0.5, 0.6]) for _ in range(4)], ROUNDS // 4, axis=0)
    return Task(1.0 * (random.random((ROUNDS, 5)) < rates), random.normal(size=(ROUNDS, 10)))


def steady(random: np.random.Generator) -> Task:
    return Task(1.0 * (random.random((ROUNDS, 8)) < np.linspace(0.1, 0.3, 8)))


def mean_loss(
    task: Task, decide: Callable[[int], tuple], observe: Callable[[object, float], object]
) -> float:
    """`decide` gives a round's arm, and whatever `observe` needs with its loss."""
    random, due, total = np.random.default_rng(0), defaultdict(list), 0.0
    delays, arrives = random.integers(10, 61, ROUNDS).tolist(), (random.random(ROUNDS) < 0.8).tolist()
    for now, losses in enumerate(task.losses.tolist()):
        arm, receipt = decide(now)
        total += losses[arm]
        if arrives[now]:
            due[now + delays[now]].append((receipt, losses[arm]))
        for reward in due.pop(now, ()):
            observe(*reward)
    return total / ROUNDS


def ours(task: Task, seed: int, learner: str = "default") -> Callable[[], float]:
    arms = [str(arm) for arm in range(task.losses.shape[1])]
    rows = [{f"f{place}": value for place, value in enumerate(row)} for row in task.numbers.tolist()]
    if task.tenants is not None:
        rows = [row | {"tenant": f"t{tenant}"} for row, tenant in zip(rows, task.tenants, strict=True)]
    bounds = None if learner == "default" else (task.losses.min(), task.losses.max())

    def run() -> float:
        with saol_es.open(":memory:", problem="bandit", learner=learner, bounds=bounds, seed=seed) as ledger:

            def decide(now: int) -> tuple:
                decision = ledger.decide(arms, features=rows[now])
                return int(decision.value), decision

            return mean_loss(task, decide, ledger.observe)

    return run


def theirs(task: Task, seed: int, setting: str) -> Callable[[], float]:
    """Its lines of text are made beforehand, as our dictionaries are."""
    actions, scale = [f"|a a{arm}" for arm in range(task.losses.shape[1])], np.quantile(task.losses, 0.99)
    scores = (task.numbers - task.numbers.mean(axis=0)) / task.numbers.std(axis=0)
    lines = [
        "shared |s " + " ".join(f"f{place}:{value:.5g}" for place, value in enumerate(row)) for row in scores
    ]
    if task.tenants is not None:
        lines = [f"{line} t{tenant}" for line, tenant in zip(lines, task.tenants, strict=True)]
    draws = np.random.default_rng(seed).random(ROUNDS).tolist()

    def run() -> float:
        workspace = vowpalwabbit.Workspace(f"--cb_explore_adf -q sa --quiet --random_seed {seed} {setting}")

        def decide(now: int) -> tuple:
            chances, left, arm = workspace.predict([lines[now], *actions]), draws[now], 0
            while arm < len(chances) - 1 and left >= chances[arm]:
                left, arm = left - chances[arm], arm + 1
            return arm, (now, arm, chances[arm])

        def observe(receipt: tuple, loss: float) -> None:
            now, arm, chance = receipt
            labelled = f"0:{loss / scale}:{chance} {actions[arm]}"
            workspace.learn([lines[now], *actions[:arm], labelled, *actions[arm + 1 :]])

        found = mean_loss(task, decide, observe)
        workspace.finish()
        return found

    return run


def loss() -> None:
    ratios = []
    for make in (models, forecasters, latencies, switches, steady):
        tasks = [make(np.random.default_rng(seed)) for seed in range(SEEDS)]
        players = {"default": ours, "exp3s": partial(ours, learner="exp3s")}
        players |= {setting: partial(theirs, setting=setting) for setting in VW_SETTINGS}
        means = {
            name: np.mean([player(task, seed)() for seed, task in enumerate(tasks)])
            for name, player in players.items()
        }
        best = min(VW_SETTINGS, key=means.__getitem__)
        ratios.append(means["default"] / means[best])
        detail = f"its best is {best}; Exp3.S has {means['exp3s'] / means[best]:.2f}"
        show(f"{make.__name__}: loss / VW's", f"{ratios[-1]:.3f}", detail)
    show("geometric mean", f"{geometric_mean(ratios):.3f}")


def rate() -> None:
    task = switches(np.random.default_rng(0))
    own, rival = race(ours(task, 0), theirs(task, 0, "--squarecb"))
    show_ratio("live in memory, 5 arms and 10 features / VW --squarecb", (ROUNDS, own), (ROUNDS, rival))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("loss", "rate"):
        {"loss": loss, "rate": rate}[part]()
