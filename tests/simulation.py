"""Seeded runs through every kind of trouble. The tests make short ones, and the benchmarks long ones."""

import os
import random
import signal
import tempfile
import time
import warnings
from bisect import bisect
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
from model import FAULTS, STREAMS, Twins, hour_of
from serving import served
from workbench import forecasts, hashes, rounds_of

import saol_es
from saol_es.history import reading

CHANGES = [
    {"delay": 0},
    {"delay": 3},
    {"delay": "7h"},
    {"together": "1d"},
    {"offset": False},
    {"offset": True},
    {"revision": 1},
    {"relearn": True},
]


def simulate(seed, steps):
    """Mix every operation with crashes, a full disk, failed writes, damaged snapshots and a second writer.

    Return how many events were pruned.
    """
    dice = random.Random(seed)
    settings = dice.choice(
        [{}, {"delay": 2}, {"together": 3}, {"max_pending": 4}, {"format": 2}, {"format": 1, "delay": 2}]
    )

    def offer(step):
        number = dice.randrange(max(0, step - 12), step + 8)
        names = "abcd"[number % 2 : 2 + min(2, number // 30)]
        context = {name: float(number % 7 + rank + (dice.random() < 0.02)) for rank, name in enumerate(names)}
        return dice.choice(STREAMS), f"r{number}", context, float(number % 5 + (dice.random() < 0.1))

    with tempfile.TemporaryDirectory() as folder:
        twins = Twins(folder, **settings)
        for step in range(steps):
            stream, key, context, outcome = offer(step)
            fault = dice.choices(FAULTS, [7, 1, 1, 1])[0]
            rows = [
                (*row[:3], dice.choice([None, row[3]]))
                for row in (offer(step) for _ in range(dice.randint(1, 9)))
            ]
            operations = [
                (
                    30,
                    twins.decide,
                    (stream, key, context, fault, dice.choice([None, None, hour_of(key) - 7])),
                ),
                (
                    30,
                    twins.observe,
                    (stream, key, outcome, fault, dice.choice([None, None, hour_of(key) + 20])),
                ),
                (6, twins.correct, (stream, key, outcome, fault)),
                (10, twins.ingest, (rows, fault)),
                (6, twins.call_together, (rows, "failed write" if fault in FAULTS[1:3] else "none")),
                (3, twins.change, (dice.choice(CHANGES), fault)),
                (2, twins.prune, (hour_of(key) - 40, fault)),
                (3, twins.preview, (stream, context)),
                (4, twins.snapshot, (fault,)),
                (2, twins.damage_snapshot, (dice.randrange(99), dice.randrange(9999))),
                *(
                    (2, operation, ())
                    for operation in (
                        twins.restart,
                        twins.crash,
                        twins.second_writer,
                        twins.checkpoint,
                        twins.check,
                    )
                ),
            ]
            [(_, operation, arguments)] = dice.choices(operations, [weight for weight, _, _ in operations])
            try:
                operation(*arguments)
                if step == steps - 1:
                    twins.check()
            except BaseException as error:
                error.add_note(f"seed {seed}, step {step}: {operation.__name__}{arguments}")
                raise
        twins.ledger.close()
    return sum(plain.pruned_events for plain in twins.plain.values())


@cache
def _table(size, **options):
    return forecasts(size, ids=True, **options)


def forecast_job(path, acknowledge):
    """The same job every time: bulk rounds, then live ones. It tells how many events are acknowledged."""
    table = _table(40_000, streams=2)
    with saol_es.open(path) as ledger:
        for end in range(5000, len(table) + 1, 5000):
            ledger.ingest(table.slice(end - 5000, 5000))
            acknowledge(end)
        for number in range(150):
            ledger.decide(
                {"e0": 50.0 + number % 3, "e1": 49.0}, id=f"live{number}", time="2030-01-01", stream="live"
            )
            acknowledge(len(table) + 2 * number + 1)
            ledger.observe(f"live{number}", 50.5, stream="live")
            acknowledge(len(table) + 2 * number + 2)


def panel_job(path, acknowledge):
    """Series with quantiles, a late correction that is relearned, and a tenant who is erased."""
    rows = np.arange(8_000)
    table = _table(len(rows)).append_column("series", pa.array((rows % 50).astype(str)))
    table = table.append_column("time", pa.array(rows // 50, pa.int32()).cast(pa.date32()))
    with saol_es.open(path, quantiles=[0.1, 0.9]) as ledger:
        if not ledger.settings.relearned:
            ledger.ingest(table[:4_000])
            acknowledge(4_000)
            ledger.ingest(table[:2_000].append_column("stream", pa.array(["tenant"] * 2_000)))
            acknowledge(6_000)
            ledger.correct(table["id"][7].as_py(), 20.0)
            acknowledge(6_001)
            ledger.change(relearn=True)
        saol_es.erase(ledger, stream="tenant")
        for end in range(5_000, len(table) + 1, 1_000):
            ledger.ingest(table[end - 1_000 : end])
            acknowledge(end + 1)


def routing_job(path, acknowledge):
    """Requests with features, through the service, which dies with its caller."""
    with served(path, problem="bandit") as client:
        for number in range(100):
            features = {"tokens": number * 37 % 900, "tenant": f"t{number % 7}"}
            call = {
                "id": f"r{number}",
                "time": "2030-01-01",
                "context": ["small", "large"],
                "features": features,
            }
            arm = client.post("/decide", json=call).raise_for_status().json()["value"]
            acknowledge(2 * number + 1)
            client.post(
                "/observe", json={"id": call["id"], "outcome": len(arm) + number % 3}
            ).raise_for_status()
            acknowledge(2 * number + 2)


JOBS = (forecast_job, panel_job, routing_job)


def _run_and_kill(path, job, steps, seconds):
    """Run the job in a child, and kill -9 it so long after it has acknowledged that many times.

    Return whether it was running, and what it acknowledged last.
    """
    listening, telling = os.pipe()
    if not (child := os.fork()):
        try:
            job(path, lambda events: os.write(telling, events.to_bytes(8)))
            os._exit(0)
        finally:
            os._exit(1)
    os.close(telling)
    with os.fdopen(listening, "rb") as pipe:
        told = pipe.read(8 * steps)
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
        ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert ending in (0, -signal.SIGKILL)
        return ending != 0, int.from_bytes((told + pipe.read())[-8:])


def kill_repeatedly(seed, kills, job):
    """No kill loses what was acknowledged, and running the job again gives the undisturbed hashes."""
    dice = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        job(Path(folder, "warm"), lambda _: None)
        times = [time.perf_counter()]
        job(Path(folder, "undisturbed"), lambda _: times.append(time.perf_counter()))
        ended, expected = time.perf_counter(), hashes(Path(folder, "undisturbed"))
    while kills > 0:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "log")
            for _ in range(min(kills, dice.randint(1, 3))):
                # Counted from an acknowledgement, so that few kills come too late for a job that resumes.
                moment = dice.uniform(times[0], ended)
                steps = bisect(times, moment) - 1
                was_running, acknowledged = _run_and_kill(path, job, steps, moment - times[steps])
                kills -= was_running
                if acknowledged:
                    assert saol_es.status(path).events >= acknowledged, f"seed {seed}"
            job(path, lambda _: None)
            assert saol_es.verify(path, expected[0]).state == expected[1], f"seed {seed}"


def _answers(path):
    with reading(path) as history:
        status = saol_es.status(history)
        yield status.head, status.state, status.rounds, status.pending
        for name in ("s0", "s1"):
            audit = saol_es.audit(history, 3, 4500, stream=name)
            yield audit.loss, audit.regret, rounds_of(history, name).records.tobytes()
        yield saol_es.verify(history).head


def _resumed(path):
    with saol_es.open(path) as ledger:
        again, new = (
            ledger.decide({"e0": 1.0}, id=key, time="2030-01-01", stream="s0") for key in ("live0", "new")
        )
        yield again.round, again.value, new.round, new.value


def flip_repeatedly(seed, flips):
    """Flip one bit anywhere in a log's file. Every answer is then the true one, or a refusal."""
    dice, results = random.Random(seed), Counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(record=True, action="always") as warned,
    ):
        path = Path(folder, "log")
        with saol_es.open(path) as ledger:
            ledger.ingest(forecasts(9400, experts=1, ids=True, streams=2))
            for number in range(8):
                ledger.decide({"e0": 1.0}, id=f"live{number}", time="2030-01-01", stream="s0")
            ledger.observe("live3", 2.0, stream="s0")
        whole = path.read_bytes()
        truths = [list(read(path)) for read in (_answers, _resumed)]
        # Events fill nearly all the file, so half of the flips aim at the ends of the other pages.
        page = 16384
        busy = [at for at in range(0, len(whole), page) if at == 0 or whole[at] in (2, 5, 10, 13)]
        for _ in range(flips):
            near_an_end = dice.choice(busy) + dice.choice(
                [dice.randrange(128), page - 1 - dice.randrange(512)]
            )
            at, bit = dice.choice([dice.randrange(len(whole)), near_an_end]), dice.randrange(8)
            for leftover in Path(folder).iterdir():
                leftover.unlink()
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1 :])
            warned.clear()
            result = "harmless"
            for read, truth in zip((_answers, _resumed), truths, strict=True):
                try:
                    for answer, true_answer in zip(read(path), truth, strict=True):
                        assert answer == true_answer
                except saol_es.SaolError:
                    result = "refused"
                except BaseException as error:
                    error.add_note(f"seed {seed}: byte {at}, bit {bit}, in {read.__name__}")
                    raise
            results["rebuilt" if warned and result == "harmless" else result] += 1
    return results
