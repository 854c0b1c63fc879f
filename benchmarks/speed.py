"""Speed as ratios to peers in the same run, on generated data.

Usage: python benchmarks/speed.py [bulk] [widths] [text] [live] [pipelines] [timing]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import peers
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from measuring import fresh, generated, race, show_ratio, write_parquet

import saol_es
from saol_es.model.events import WHOLE_ROUND

MILLION = 1_000_000


def reducer(table: pa.Table, **options: object):
    """The kernel alone, from its first round, on records in memory."""
    settings, values = saol_es.Settings(**options), np.column_stack(table.columns)
    layout, experts = settings.layout, values.shape[1] - 1
    records = np.full((len(table), layout.width(experts)), np.nan)
    records[:, 0], layout.context(records)[:] = WHOLE_ROUND, values[:, 1:]
    if settings.problem == "experts":
        layout.feedback(records)[:] = np.minimum((values[:, 1:] - values[:, :1]) ** 2 / 20, 1)
    else:
        records[:, saol_es.model.events.OUTCOME] = values[:, 0]

    def run() -> None:
        state = saol_es.init(settings)
        state.widen(experts)
        state.apply(records)

    return run


def ingest(log: Path, source: object, **settings: object) -> None:
    with saol_es.open(fresh(log), **settings) as ledger:
        ledger.ingest(source)


def as_rounds(table: pa.Table) -> list[tuple[dict, float]]:
    return [(row, row.pop("y")) for row in table.to_pylist()]


def against_vowpal_wabbit(folder: Path, experts: int, rounds: int) -> float:
    table, source, log = generated(rounds, experts), folder / "rounds.parquet", folder / "log"
    pyarrow.parquet.write_table(table, source)
    ours = {
        "default reducer": reducer(table),
        "paper's rule": reducer(table, problem="experts", meta="saol", learner="mw"),
        "durable ingest from Parquet": partial(ingest, log, source),
        "verify": partial(saol_es.verify, log),
    }
    learn = peers.vowpal_wabbit(table, folder)
    # Its two threads can be quicker sharing one core than passing examples between two.
    theirs, pinned, *times = race(learn, partial(peers.on_one_core, learn), *ours.values())
    for what, taken in zip(ours, times, strict=True):
        show_ratio(f"{experts} experts: {what} / VW", (rounds, taken), (rounds, theirs))
        show_ratio("    / VW held to one core", (rounds, taken), (rounds, pinned))
    return times[2]


def bulk(folder: Path) -> None:
    ours, rounds = against_vowpal_wabbit(folder, 10, MILLION), as_rounds(generated(50_000))
    [theirs] = race(partial(peers.eventsourcing_bulk_save, rounds, folder / "events.db"), repeats=3)
    show_ratio("durable ingest from Parquet / eventsourcing", (MILLION, ours), (len(rounds), theirs))


def widths(folder: Path) -> None:
    for experts, rounds in ((3, MILLION), (100, 200_000), (1000, 20_000)):
        against_vowpal_wabbit(folder, experts, rounds)


def text(folder: Path) -> None:
    table = generated(MILLION)
    pyarrow.csv.write_csv(table, folder / "rounds.csv")
    line = "{" + ",".join(f'"{name}":%.17g' for name in table.column_names) + "}"
    np.savetxt(folder / "rounds.jsonl", np.column_stack(table.columns), fmt=line)
    readers = {
        "csv": (pyarrow.csv.open_csv, pyarrow.csv.read_csv),
        "jsonl": (pyarrow.json.open_json, pyarrow.json.read_json),
    }
    for ending, (stream, read_whole) in readers.items():
        path = folder / f"rounds.{ending}"
        ours, streamed, whole = race(
            partial(ingest, folder / "log", path),
            lambda stream=stream, path=path: sum(map(len, stream(path))),
            partial(read_whole, path),
        )
        show_ratio(f"ingest of {ending} / pyarrow's streaming read", (MILLION, ours), (MILLION, streamed))
        show_ratio(f"ingest of {ending} / pyarrow's whole-file read", (MILLION, ours), (MILLION, whole))


def serve(log: object, rounds: list[tuple[dict, float]], ids: list) -> None:
    with saol_es.open(log if log == ":memory:" else fresh(log)) as ledger:
        for (context, outcome), round_id in zip(rounds, ids, strict=False):
            decision = ledger.decide(context, id=round_id)
            ledger.observe(round_id or decision, outcome)


def live(folder: Path) -> None:
    table, count = generated(100_000), 100_000
    rounds, ids = as_rounds(table), [f"request-{number}" for number in range(count)]
    theirs, with_ids, without = race(
        partial(peers.river_ewa, rounds),
        partial(serve, ":memory:", rounds, ids),
        partial(serve, ":memory:", rounds, [None] * count),
    )
    show_ratio("in-memory decide and observe, with ids / river", (count, with_ids), (count, theirs))
    show_ratio("in-memory decide and observe, no ids / river", (count, without), (count, theirs))
    theirs, ours = race(
        partial(peers.bare_commits, 6000, folder / "bare.db"),
        partial(serve, folder / "log", rounds[:3000], ids),
    )
    show_ratio("a durable call / a bare SQLite commit", (6000, ours), (6000, theirs))
    serve(folder / "singly", rounds, ids)
    ingest(folder / "in-bulk", table.append_column("id", pa.array(ids)))
    singly, in_bulk = race(*(partial(saol_es.verify, folder / name) for name in ("singly", "in-bulk")))
    show_ratio("replay of rounds written singly / written in bulk", (count, singly), (count, in_bulk))


def pipelines(folder: Path) -> None:
    random, rounds = np.random.default_rng(1), 5 * MILLION

    def random_ids(_: int, count: int) -> dict:
        digits = random.bytes(16 * count).hex()
        return {"id": [digits[at : at + 32] for at in range(0, len(digits), 32)]}

    def interleaved(first: int, count: int) -> dict:
        return {"stream": [f"shop-{number % 10_000}" for number in range(first, first + count)]}

    run, plain = partial(ingest, folder / "log"), write_parquet(folder / "plain.parquet", rounds)
    kinds = {
        "5M random string ids": partial(run, write_parquet(folder / "ids.parquet", rounds, random_ids)),
        "--delay 72": partial(run, plain, delay=72),
        "10,000 interleaved streams": partial(
            run, write_parquet(folder / "streams.parquet", rounds, interleaved)
        ),
    }
    baseline, *times = race(partial(run, plain), *kinds.values(), repeats=3)
    for what, taken in zip(kinds, times, strict=True):
        show_ratio(f"ingest with {what} / plain ingest", (rounds, taken), (rounds, baseline))


def timing(folder: Path) -> None:
    for rows, unit in (("hourly", "h"), ("minutely", "m")):
        times = np.datetime64("1900-01-01", "us") + np.arange(MILLION).astype(f"timedelta64[{unit}]")
        source = write_parquet(folder / "timed.parquet", MILLION, lambda *_, times=times: {"time": times})
        run = partial(ingest, folder / "log", source)
        by_days, by_rows = race(run, partial(run, delay=0))
        show_ratio(f"{rows} rows: the default timing / --delay 0", (MILLION, by_days), (MILLION, by_rows))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bulk, widths, text, live, pipelines, timing)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
