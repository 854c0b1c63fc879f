"""The other tools, each set up to do its nearest job as quickly as it can."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import vowpalwabbit
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event
from measuring import fresh
from river import base, ensemble


def on_one_core(action: Callable[[], None]) -> None:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        action()
    finally:
        os.sched_setaffinity(0, cores)


def vowpal_wabbit(table: pa.Table, folder: Path) -> Callable[[], None]:
    """One pass of its own driver, with --coin, over a cache that is built here beforehand."""
    data = fresh(folder / "examples.vw")
    line = " ".join(["%.6g |", *(f"{name}:%.6g" for name in table.column_names[1:])])
    np.savetxt(data, np.column_stack(table.columns), fmt=line)

    def learn() -> None:
        workspace = vowpalwabbit.Workspace(arg_list=["-d", str(data), "--coin", "-c", "--quiet"])
        examples = workspace.get_weighted_examples()
        workspace.finish()
        assert examples == len(table)

    learn()
    return learn


class _Column(base.Regressor):
    """An expert that costs river next to nothing: it reads its forecast from the context."""

    def __init__(self, name: str) -> None:
        self.name = name

    def predict_one(self, x: dict) -> float:
        return x[self.name]

    def learn_one(self, x: dict, y: float) -> None:
        pass


def river_ewa(rounds: list[tuple[dict, float]]) -> None:
    model = ensemble.EWARegressor([_Column(name) for name in rounds[0][0]], learning_rate=0.01)
    for context, outcome in rounds:
        model.predict_one(context)
        model.learn_one(context, outcome)


class _Rounds(Aggregate):
    @event("Played")
    def play(self, forecasts: list[float], decision: float, outcome: float) -> None:
        pass


def eventsourcing_bulk_save(rounds: list[tuple[dict, float]], path: Path) -> None:
    """Record every round on one aggregate, learning nothing, and save them all at once."""
    application = Application(
        env={"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(fresh(path))}
    )
    aggregate = _Rounds()
    for context, outcome in rounds:
        aggregate.play(list(context.values()), outcome, outcome)
    application.save(aggregate)
    application.close()


def bare_commits(count: int, path: Path) -> None:
    """One record a commit, under the same durability as a log."""
    with closing(sqlite3.connect(fresh(path), isolation_level=None)) as database:
        database.executescript(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "CREATE TABLE events (key INTEGER PRIMARY KEY, record BLOB)"
        )
        record = bytes(128)
        for key in range(count):
            database.execute("INSERT INTO events VALUES (?, ?)", (key, record))
