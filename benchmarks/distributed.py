"""PostgreSQL, NATS, several cores and many streams, on generated data and on servers that this starts.

python benchmarks/distributed.py [postgres] [nats] [cores] [streams] [--scale 0.1]
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from measuring import fresh, generated, race, rate, seconds, show, show_ratio, write_parquet

import saol_es

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Nats, Postgres

REPEATS = 3


class StockPostgres(Postgres):
    settings = ()


def ingest(log: str | Path, source: Path) -> None:
    with saol_es.open(log) as ledger:
        ledger.ingest(source)


def postgres(folder: Path, scale: float) -> None:
    rounds, calls = int(1e6 * scale), 1000
    source = write_parquet(folder / "bulk.parquet", rounds)
    with StockPostgres() as server:
        # Neither side's earlier logs are removed: space that was just freed is quicker to write to.
        ours, theirs = race(
            lambda: ingest(server.new_log(), source),
            lambda: ingest(folder / f"{os.urandom(8).hex()}.saol", source),
            repeats=REPEATS,
        )
        show_ratio("bulk ingest, PostgreSQL / SQLite (target 0.5x)", (rounds, ours), (rounds, theirs))
        [(size,)] = server.sql("SELECT pg_database_size(current_database()) - pg_database_size('template1')")
        show("bytes a round in PostgreSQL", f"{size / (REPEATS + 1) / rounds:.0f}")
        context = {f"e{number}": float(number) for number in range(10)}
        with saol_es.open(server.new_log()) as ledger:
            [taken] = race(lambda: [ledger.decide(context) for _ in range(calls)], repeats=REPEATS)
        show("durable decide on PostgreSQL, one writer", rate(calls, taken))


def nats(folder: Path, scale: float) -> None:
    from nats.js.api import AckPolicy, ConsumerConfig

    count, batch = int(1e5 * scale), 8192
    rows = generated(count).to_pylist()
    messages = [json.dumps({"id": f"r{number}"} | row).encode() for number, row in enumerate(rows)]

    async def drain(client) -> None:
        """As quick as the library goes: large fetches, one acknowledgement each, and no payload read."""
        config, left = ConsumerConfig(ack_policy=AckPolicy.ALL, max_ack_pending=2 * batch), count
        subscription = await client.jetstream().pull_subscribe(subject, os.urandom(8).hex(), config=config)
        while left:
            fetched = await subscription.fetch(min(batch, left), timeout=30)
            await fetched[-1].ack_sync(timeout=30)
            left -= len(fetched)

    def follow(log: str | Path) -> None:
        with saol_es.open(log) as ledger:
            assert ledger.follow(broker.url(subject), until_idle=True).added == count

    with Nats() as broker:
        subject = broker.new_stream()
        broker.publish(subject, messages)
        ours, theirs = race(
            lambda: follow(fresh(folder / "feed.saol")), lambda: broker.run(drain), repeats=REPEATS
        )
        show_ratio("follow / nats-py draining alone (target 0.8x)", (count, ours), (count, theirs))
        subject = broker.new_stream()
        broker.publish(
            subject, [b'{"stream": "%d", %s' % (n % 1000, one[1:]) for n, one in enumerate(messages)]
        )
        with StockPostgres() as server:
            taken = seconds(lambda: follow(server.new_log()))
        show("follow into PostgreSQL, 1,000 interleaved streams", rate(count, taken))


def _verify_on(cores: list[int], log: Path) -> float:
    os.sched_setaffinity(0, cores)  # Threads started from here inherit it.
    return seconds(lambda: saol_es.verify(log))


def cores(folder: Path, scale: float) -> None:
    rounds, log, available = int(4e6 * scale), folder / "long.saol", sorted(os.sched_getaffinity(0))
    ingest(log, write_parquet(folder / "long.parquet", rounds))
    turns = [[_verify_on(available[:count], log) for count in (2, 1)] for _ in range(REPEATS + 1)]
    os.sched_setaffinity(0, available)
    two, one = map(statistics.median, zip(*turns[1:], strict=True))
    show_ratio("verify on two cores / on one (target 1.7x)", (rounds, two), (rounds, one))


def _measured_ingest(log: Path, source: Path) -> tuple[float, int]:
    taken = seconds(lambda: ingest(log, source))
    # Unlike getrusage's figure, this one does not start from the parent's.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return taken, 1024 * int(peak)


def streams(folder: Path, scale: float) -> None:
    count, each = 100_000, int(100 * scale)
    names = np.array([f"shop {number}" for number in range(count)], object)
    orders = {"one after another": lambda rows: rows // each, "interleaved": lambda rows: rows % count}
    for order, stream_of in orders.items():
        source = write_parquet(
            folder / "streams.parquet",
            count * each,
            lambda first, size, stream_of=stream_of: {"stream": names[stream_of(first + np.arange(size))]},
        )
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            taken, peak = process.submit(_measured_ingest, fresh(folder / "streams.saol"), source).result()
        what = f"{count:,} streams of {each}, {order}"
        show(what, f"{peak / 1e6:.0f} MB", f"{rate(count * each, taken)} (target 1,000 MB)")


def main() -> None:
    parts = {part.__name__: part for part in (postgres, nats, cores, streams)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)} (default: all)")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the usual rounds to run")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), arguments.scale)


if __name__ == "__main__":
    main()
