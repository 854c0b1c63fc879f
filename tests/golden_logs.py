"""The golden logs, which pin each format and every rule's bits. Their data is generated.

Usage: python tests/golden_logs.py [PATTERN...]    replay them all, or those whose names match
       python tests/golden_logs.py add             write those that are missing; none is ever replaced
"""

import lzma
import random
import sys
import tempfile
import warnings
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import saol_es
from saol_es.model.problems import PROBLEMS
from saol_es.model.setting_values import METAS

FOLDER = Path(__file__).parent / "golden"
ENDING = ".saol.xz"
OPTIONS = [
    {"together": 24},
    {"delay": 5},
    {"delay": "3h"},
    {"max_pending": 2},
    {"offset": False},
    {"meta": "saol", "draw": True},
    {"meta": "saol", "loss": "log"},
    {"problem": "convex", "domain": "box"},
    {"problem": "convex", "domain": "simplex"},
]


def rules():
    """The settings of every rule, loss and option of format 1, by the name of its golden log."""
    chosen = [
        {"problem": problem, "meta": meta, "learner": learner}
        for problem, problem_type in PROBLEMS.items()
        for meta in (("none",) if problem == "bandit" else METAS)
        for learner in (("exp3s",) if problem == "bandit" else problem_type.learners)
    ]
    chosen += [
        {"problem": problem, "loss": loss} for problem in PROBLEMS for loss in PROBLEMS[problem].losses[1:]
    ]
    return {
        "_".join(
            str(value) if name in ("problem", "meta", "learner") else f"{name}-{value}"
            for name, value in options.items()
        ): options
        for options in chosen + [{"problem": "forecast"} | options for options in OPTIONS]
    }


def _play(ledger, rounds):
    """Live and whole rounds; late, lost and revised outcomes; and experts who are absent, or join late."""
    dice, problem, waiting = random.Random(1), ledger.settings.problem, []
    for number in range(rounds):
        names = (
            "abc"
            if problem == "convex"
            else [name for name in "abcd"[: 3 + (number > 20)] if dice.random() < 0.9] or ["a"]
        )
        level = 0.3 + 0.4 * (number // 50 % 2) + dice.uniform(-0.1, 0.1)
        values = {
            name: round(level + dice.uniform(-0.04, 0.04) * (1 + (rank + number // 40) % 4), 3)
            for rank, name in enumerate(names)
        }
        outcome = {"classification": "xyz"[int(level * 7) % 3], "experts": values, "convex": values}.get(
            problem, round(level, 3)
        )
        if number == 400 and ledger.settings.loss == "square":
            outcome = 1e9
        key, time = (
            f"r{number}",
            f"2024-{1 + number // 672:02}-{1 + number // 24 % 28:02}T{number % 24:02}:00Z",
        )
        if number % 7 < 4 and problem != "bandit":
            ledger.ingest(
                [{"id": key, "time": time, **values, **({} if outcome is values else {"y": outcome})}]
            )
        else:
            ledger.decide(list(names) if ledger.settings.layout.is_paired else values, id=key, time=time)
            waiting.append((key, outcome))
        if len(waiting) > 3:
            late = waiting.pop(dice.randrange(len(waiting)))
            ledger.observe(*late)
        if number == rounds // 2:
            ledger.snapshot()
    ledger.correct(
        late[0],
        dict.fromkeys(late[1], 0.5)
        if isinstance(late[1], dict)
        else "x"
        if problem == "classification"
        else 0.5,
    )


def _hour(number):
    return datetime(2024, 3, 28, tzinfo=UTC) + timedelta(hours=number)


def _forecasts(dice, level, names):
    return {name: round(level + dice.uniform(-1, 1) * (1 + rank % 3), 2) for rank, name in enumerate(names)}


def _days(log, **options):
    """The assumed timing across a clock change, with quantiles; then live rounds that expire."""
    dice = random.Random(2)
    with saol_es.open(log, quantiles=[0.1, 0.5, 0.9], max_pending=4, **options) as ledger:
        rows = [
            {"stream": stream, "time": _hour(number), "y": number % 24 + dice.randrange(3)}
            | _forecasts(dice, number % 24, "abc")
            for number in range(130)
            for stream in ("north", "south")
        ]
        ledger.ingest(rows, timezone="Europe/Berlin")
        ledger.snapshot()
        late = [
            ledger.decide(_forecasts(dice, 5, "abc"), time=_hour(130 + number), stream="north")
            for number in range(9)
        ]
        ledger.observe_many((decision, 5.5) for decision in late[:7])


def _horizons(log, **options):
    """Experts' own quantiles, three horizons, and outcomes with and without a known time."""
    dice = random.Random(3)
    with saol_es.open(log, quantiles=[0.1, 0.5, 0.9], **options) as ledger:
        for day in range(40):
            for ahead in range(3):
                points = _forecasts(
                    dice, 20 + (day + ahead) % 7, [name for name in "abcd" if dice.random() < 0.9]
                )
                context = {name: {0.1: x - 1 - ahead, 0.5: x, 0.9: x + 2} for name, x in points.items()}
                ledger.decide(context, time=_hour(24 * (day + ahead)), issued=_hour(24 * day))
            ledger.observe(_hour(24 * day), 20 + day % 7, known=_hour(24 * day + 60) if day % 3 else None)
            if day == 20:
                ledger.snapshot()


def _long_life(log):
    """A log of format 1 that moves to a new rule, whose experts come and go, and is changed and pruned."""
    dice = random.Random(4)
    rows = [
        {"time": _hour(number), "y": number % 24}
        | _forecasts(dice, number % 24, [f"e{number // 5 + rank}" for rank in range(3)])
        for number in range(330)
    ]
    with saol_es.open(log, format=1) as ledger:
        ledger.ingest(rows[:20])
    with saol_es.open(log) as ledger:
        ledger.ingest(rows[20:310])
        ledger.change(loss="absolute", together="1d")
        ledger.ingest(rows[310:])
        ledger.snapshot()
    saol_es.prune(log, before=_hour(200))


def _panel(log, count=40, days=10):
    """Series of several sizes with two horizons, one that joins late, and corrections that teach."""
    dice = random.Random(5)
    rows = [
        {"unique_id": f"s{series}", "cutoff": _hour(24 * day), "ds": _hour(24 * (day + ahead))}
        | {"y": (1 + series) * (5.0 + (day + ahead) % 7)}
        | _forecasts(dice, (1 + series) * (6 + (day + ahead) % 7), "abc")
        for day in range(days)
        for series in range(count - (day < 4))
        for ahead in (1, 2)
    ]
    half = next(
        row for row in range(len(rows) // 2, len(rows)) if rows[row]["cutoff"] > rows[row - 1]["cutoff"]
    )
    with saol_es.open(log, quantiles=[0.1, 0.5, 0.9]) as ledger:
        ledger.ingest(rows[:half])
        ledger.correct(_hour(48), 9.5, series="s0")
        ledger.change(relearn=True)
        ledger.ingest(rows[half:])
        ledger.snapshot()


def _routing(log):
    """Numbers and categories, an arm that joins, rewards that are late or lost, and an erased stream."""
    dice, waiting = random.Random(6), []
    with saol_es.open(log, problem="bandit", seed=7, max_pending=8) as ledger:
        for number in range(400):
            features = {"tokens": dice.randrange(2_000), "tenant": f"t{dice.randrange(1 + number // 60)}"}
            arms = ["small", "large", "new"][: 2 + (number > 150)]
            stream = "gone" if number % 20 == 0 else ""
            waiting.append(
                ledger.decide(arms, features=features, id=f"r{number}", time=_hour(number), stream=stream)
            )
            if len(waiting) > 3 and (late := waiting.pop(dice.randrange(4))).round % 17:
                ledger.observe(late, round(dice.random() + (late.value == "large"), 3))
        ledger.snapshot()
    saol_es.erase(log, stream="gone")


def _revised(log, **options):
    with saol_es.open(log, seed=7, **options) as ledger:
        _play(ledger, 280)


# Today's release writes each of these to the same hashes. The other golden logs are only replayed.
STORIES = {
    "format_2_days": partial(_days, format=2),
    **{f"format_3{story.__name__}": story for story in (_days, _horizons, _long_life, _panel, _routing)},
    "format_3_few_series": partial(_panel, count=2, days=70),
    **{
        f"format_3_{problem}": partial(_revised, problem=problem)
        for problem in ("regression", "classification")
    },
    "format_3_ridge": partial(_revised, learner="ridge"),
    "format_3_exp3s": partial(_revised, problem="bandit", learner="exp3s"),
}


def add():
    FOLDER.mkdir(exist_ok=True)
    for name, options in rules().items():
        if not (path := FOLDER / f"{name}{ENDING}").exists():
            # The default forecast rule has windows and levels that only a longer run reaches.
            rounds = (
                1100 if name == "forecast_coin-betting_default" else 280 if "learner" not in options else 140
            )
            with tempfile.TemporaryDirectory() as folder:
                with saol_es.open(Path(folder, "log"), format=1, seed=7, **options) as ledger:
                    _play(ledger, rounds)
                path.write_bytes(lzma.compress(Path(folder, "log").read_bytes()))
    for name, story in STORIES.items():
        if not (path := FOLDER / f"{name}{ENDING}").exists():
            with tempfile.TemporaryDirectory() as folder:
                story(log := Path(folder, "log"))
                saol_es.export(log, events := Path(folder, "events.jsonl"), events=True)
                path.write_bytes(lzma.compress(log.read_bytes()))
                (FOLDER / f"{name}.events.jsonl.xz").write_bytes(lzma.compress(events.read_bytes()))


@contextmanager
def unpacked(name):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "log").write_bytes(lzma.decompress((FOLDER / f"{name}{ENDING}").read_bytes()))
        yield Path(folder, "log")


def replay(name):
    """Verifying compares every decision, the snapshots and the last state with those stored, bit for bit."""
    with unpacked(name) as log, warnings.catch_warnings(action="error", category=saol_es.DamagedCacheWarning):
        assert saol_es.verify(log).snapshots > 0


if __name__ == "__main__":
    if sys.argv[1:] == ["add"]:
        add()
    else:
        for name in sorted(path.name.removesuffix(ENDING) for path in FOLDER.glob(f"*{ENDING}")):
            if any(fnmatch(name, pattern) for pattern in sys.argv[1:] or ["*"]):
                replay(name)
                print("same bits:", name, flush=True)
