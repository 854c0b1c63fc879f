"""Reading a file of events back as blocks, each checked against the hash that the file gives for it."""

import base64
import json
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import IO

import msgpack
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq

from saol_es.history import Tip
from saol_es.history.eras import chained
from saol_es.history.kept import PrunedStart
from saol_es.history.tally import advanced, next_block, tallied
from saol_es.inputs import Roles
from saol_es.inputs.values.arrays import is_present, to_floats
from saol_es.model.errors import DamagedLogError, InputError
from saol_es.model.events import ABSENT, KIND, KIND_NAMES, ROUND, Events, Ints, Layout, pack_ids
from saol_es.model.settings import Settings
from saol_es.replay.copying.event_format import (
    KEY,
    MOMENTS,
    SCHEMA,
    VERSION,
    Preface,
    lists_of,
    numbers_of,
    summary_checksum,
)
from saol_es.storage.block import BLOCK_EVENTS, Block, Hasher
from saol_es.storage.codec import open_envelope
from saol_es.storage.sealed import LOG, is_portable, unpack_pruned_row

_BYTES_PER_READ = 4 << 20
_LONGEST_LINE = 64 << 20
_MALFORMED = (
    *(pa.ArrowException, ValueError, TypeError, LookupError, OSError, RecursionError, AttributeError),
    *(zlib.error, DamagedLogError),
)


Streams = Iterator[tuple[str, Preface, Iterator[Block]]]


class EventFile:
    """An open file of events, which can be read more than once."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name, self._place = file, name, "its summary"
        self._is_parquet = file.read(4) == b"PAR1"
        file.seek(0)
        with self._refusing():
            summary = json.loads(
                pq.read_metadata(file).metadata[KEY.encode()] if self._is_parquet else self._line()
            )
            self._version, checksum = summary[KEY], summary.pop("checksum", None)
            if self._version not in range(1, VERSION + 1):
                raise ValueError(f"it is of version {self._version}: upgrade saol-es to import it")
            if self._version > 1 and checksum != summary_checksum(summary):
                raise ValueError("it does not match its checksum")
            changes = [
                (Settings.from_mapping(one).to_bytes(), *rest) for one, *rest in summary.get("changes", ())
            ]
            self.eras = chained(Settings.from_mapping(summary["settings"]).to_bytes(), changes)
            notes = summary["notes"] if self._version > 1 else {"roles": summary["roles"]}
            self.notes = {(LOG, key): note for key, note in notes.items() if note and is_portable((LOG, key))}
            self.events, self.head, self.was_shared = (
                int(summary["events"]),
                summary["head"],
                summary.get("shared"),
            )
            Roles(**notes.get("roles") or {})

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except _MALFORMED as error:
            raise InputError(
                f"{self._name} is not a whole file from `saol export --events`, or was edited or cut off: "
                f"{self._place} cannot be used ({error}). Export the events again. For a table, use "
                "`saol ingest`."
            ) from None

    def _line(self) -> bytes:
        return self._file.readline(_LONGEST_LINE)

    def streams(self, on_progress: Callable[[float], object] | None) -> Streams:
        """Each stream with its blocks, which have matched their hashes. A cut-off file is refused."""
        for (name, preface), reads in groupby(self._blocks(on_progress), itemgetter(0, 1)):
            yield name, preface, filter(None, map(itemgetter(2), reads))

    def _blocks(
        self, on_progress: Callable[[float], object] | None
    ) -> Iterator[tuple[str, Preface, Block | None]]:
        """A stream that has no events left comes once, with no block."""
        heads, stream, events = dict[str, bytes](), None, 0
        self._place = "its first block, or its settings,"
        with self._refusing():
            for table in self._block_tables():
                [name] = table["stream"].unique().to_pylist()
                if name != stream:
                    preface = _preface_in(name, table)
                    tip, columns = preface.cut, preface.start.kept[2] if preface.start else ()
                block, own = None, table.slice(len(table) - table["kept"].null_count)
                if len(own):
                    block = self._block(name, tip, columns, own, preface.split if name != stream else None)
                    tip, columns = block.tip, block.header.columns
                if tip.head.hex() != table["head"][-1].as_py() or (name != stream and name in heads):
                    raise ValueError(f"the next {len(table):,} rows do not match their hash")
                yield name, preface, block
                stream, heads[name], events = name, tip.head, events + len(own)
                self._place = f"what follows its first {events:,} events"
                if on_progress:
                    on_progress(events / max(1, events, self.events))
            if (events, self.eras[-1].combined(heads)) != (self.events, self.head):
                raise ValueError(f"they are not the {self.events:,} that its summary names")

    def _block(
        self,
        stream: str,
        tip: Tip,
        columns: tuple[str, ...],
        table: pa.RecordBatch,
        split: tuple[int, int, bytes] | None,
    ) -> Block:
        """The block that these rows make, in a stream that has that tip and those columns."""
        era = self.eras[table["era"][0].as_py() or 0]
        layout = era.settings.layout
        events = _as_events(layout, table)
        header, tip = next_block(stream, tip, columns, self.eras[0].hash, era, events)
        skipped, omitted, earlier_commits = split or (0, header.omitted, b"")
        header = header._replace(skipped=skipped, omitted=omitted)
        fitting = events.records[: header.capacity(events.records.shape[1])]
        added, hasher = tallied(fitting, tip.rounds, header.omitted, layout.is_paired), Hasher(header)
        if added.events < len(events):
            raise ValueError("a block is too long, or has a value in a field that its hash leaves out")
        # Version 1 has no commit times.
        commits = _commits(table) if self._version > 1 else np.array([[len(events), time.time_ns() // 1000]])
        tip = advanced(tip, header, added, hasher.add(events), int(commits[-1, 1]), b"")
        return Block(
            header, events, tip, earlier_commits + np.add(commits, [skipped, 0]).tobytes(), 1, hasher
        )

    def _block_tables(self) -> Iterator[pa.RecordBatch]:
        rest = SCHEMA.empty_table()
        for table in self._tables():
            # An earlier release's file lacks some columns, which this fills with nulls.
            rest, start = pa.concat_tables([rest, table], promote_options="default").combine_chunks(), 0
            for batch in rest.to_batches():
                for last in np.flatnonzero(is_present(batch["head"])).tolist():
                    yield batch.slice(start, last + 1 - start)
                    start = last + 1
            rest = rest.slice(start)
            if rest["kept"].null_count > BLOCK_EVENTS:
                break
        if len(rest):
            raise ValueError("a block has no end")

    def _tables(self) -> Iterator[pa.Table]:
        self._file.seek(0)
        if self._is_parquet:
            source = pq.ParquetFile(self._file, pre_buffer=False)
            for group in range(source.num_row_groups):
                yield source.read_row_group(group, use_threads=False)
            return
        self._line()
        parsing = pa.json.ParseOptions(explicit_schema=SCHEMA, unexpected_field_behavior="error")
        while lines := self._file.read(_BYTES_PER_READ) + self._line():
            whole = pa.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
            yield pa.json.read_json(pa.BufferReader(lines), whole, parsing)


def _preface_in(stream: str, table: pa.RecordBatch) -> Preface:
    if not (letters := "".join(table["kept"].drop_null().to_pylist())):
        return Preface()
    fields = msgpack.unpackb(zlib.decompress(base64.b64decode(letters)), use_list=False)
    if isinstance(fields, tuple):  # Version 2 has only the rows and the note.
        fields = {"start": (fields[0], open_envelope(stream, *fields[0][-1][:2]).tip, fields[1], None)}
    if fields["start"]:
        rows, tip, *rest = fields["start"]
        if any(unpack_pruned_row(stream, row) is None for row in rows):
            raise ValueError("what is kept of the pruned events is damaged")
        fields["start"] = PrunedStart(rows, Tip(*tip), *rest)
    return Preface(**fields)


def _commits(table: pa.RecordBatch) -> Ints:
    counts = np.flatnonzero(is_present(table["committed"])) + 1
    commits = np.column_stack([counts, table["committed"].drop_null().cast(pa.int64()).to_numpy()])
    if zlib.crc32(commits.tobytes()) != table["checksum"][-1].as_py() or counts[-1] != len(table):
        raise ValueError("commit times do not match their checksum")
    return commits


def _as_events(layout: Layout, table: pa.RecordBatch) -> Events:
    columns, labels = (tuple(table[name][0].as_py() or ()) for name in ("columns", "labels"))
    records = np.full((len(table), layout.width(len(columns))), ABSENT)
    records[:, KIND] = to_floats(pc.index_in(table["kind"], pa.array(KIND_NAMES)))
    for name, at in ({"round": ROUND} | MOMENTS | numbers_of(layout)).items():
        records[:, at] = to_floats(table[name].cast(pa.int64()) if name in MOMENTS else table[name])
    for name, part in lists_of(layout, records).items():
        part[:] = to_floats(table[name].flatten()).reshape(part.shape)
    has_ids = table["id"].null_count < len(table)
    return Events(
        records, columns, labels, pack_ids(table["id"].fill_null("").to_pylist()) if has_ids else b""
    )
