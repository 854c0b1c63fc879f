"""What a long life costs: experts that come and go, outcomes in no order, many ids, and pruning."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from measuring import fresh, generated, race, seconds, show

import saol_es
from saol_es.writing.commit.id_index import IdIndex

SCALE = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
PRESENT, ROUNDS_PER_JOIN = 20, 10


def hours(count: int) -> pa.Array:
    return pa.array(np.datetime64("2000-01-01T00", "s") + 3600 * np.arange(count))


def turnover(experts: int) -> pa.Table:
    """A long table, in which one of 20 experts is replaced every ten rounds."""
    rounds = (experts - PRESENT + 1) * ROUNDS_PER_JOIN
    random, rows = np.random.default_rng(0), np.repeat(np.arange(rounds), PRESENT)
    numbers = rows // ROUNDS_PER_JOIN + np.tile(np.arange(PRESENT), rounds)
    outcomes = np.sin(rows / 50)
    return pa.table(
        {
            "time": hours(rounds).take(rows),
            "y": outcomes,
            "model": pa.array([f"m{number}" for number in range(experts)]).take(numbers),
            "value": outcomes + random.normal(0, 1, len(rows)),
        }
    )


def ingest(log: Path, *tables: pa.Table, **options: str) -> None:
    with saol_es.open(fresh(log)) as ledger:
        for table in tables:
            ledger.ingest(table, **options)


def coming_and_going(folder: Path) -> None:
    log, taken = folder / "turnover", []
    for experts in (100, int(500 * SCALE), int(5000 * SCALE)):
        table = turnover(experts)
        actions = {
            "ingest": lambda table=table: ingest(log, table, model="model", value="value"),
            "verify": lambda: saol_es.verify(log),
            "audit": lambda: saol_es.audit(log),
            "export of events": lambda: saol_es.export(log, fresh(folder / "out.parquet"), events=True),
        }
        taken.append(
            {name: seconds(action) for name, action in actions.items()} | {"space": log.stat().st_size}
        )
    for name, cost in taken[2].items():
        detail = f"{cost / 1e6:.1f} MB" if name == "space" else f"{cost:.2f} s"
        show(f"ten times the experts over a life: {name}", f"{cost / taken[1][name]:.1f}x", detail)


def shuffled_outcomes(folder: Path) -> None:
    rounds = int(200_000 * SCALE)
    table = generated(rounds).append_column("time", hours(rounds))
    table = table.append_column("id", pa.array(np.arange(rounds)).cast(pa.string()))
    pending, outcomes = table.set_column(0, "y", pa.nulls(rounds, pa.float64())), table.select(["id", "y"])
    logs = folder / "ordered", folder / "shuffled"
    ingest(logs[0], pending, outcomes)
    ingest(logs[1], pending, outcomes.take(np.random.default_rng(0).permutation(rounds)))
    for name, read in {
        "audit --by month": lambda log: saol_es.audit(log, by="month"),
        "verify": saol_es.verify,
    }.items():
        ordered, shuffled = race(*(lambda log=log, read=read: read(log) for log in logs), repeats=3)
        show(
            f"shuffled outcomes over ordered ones: {name}", f"{shuffled / ordered:.2f}x", f"{shuffled:.2f} s"
        )


def many_ids() -> None:
    index, random = IdIndex(), np.random.default_rng(0)
    for batch in range(1, 101):
        index.extend(random.integers(1, 2**63, int(100_000 * SCALE)) | 1)
        if batch in (10, 100):
            show(
                f"a writer's memory for {batch * int(100_000 * SCALE):,} ids", f"{index.nbytes / 1e6:.0f} MB"
            )


def pruning(folder: Path) -> None:
    rounds, log = int(1_000_000 * SCALE), folder / "pruned"
    table = generated(rounds).append_column("time", hours(rounds))
    ingest(log, table)
    size, before = log.stat().st_size, table["time"][rounds * 9 // 10].as_py()
    taken = seconds(lambda: saol_es.prune(log, before, archive=folder / "archive"))
    show(
        "the size left after pruning nine tenths",
        f"{log.stat().st_size / size:.0%}",
        f"in {taken:.1f} s, archived",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        coming_and_going(Path(temporary))
        shuffled_outcomes(Path(temporary))
        many_ids()
        pruning(Path(temporary))
