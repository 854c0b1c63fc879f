"""Reading a file of events back as blocks, each checked against the hash that the file gives for it."""

import base64
import json
import time
import zlib
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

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
from saol_es.storage.codec import BLOCK_EVENTS, Block, Hasher, open_envelope
from saol_es.storage.sealed import LOG, is_portable, unpack_pruned_row

_BYTES_PER_READ = 4 << 20
_LONGEST_LINE = 64 << 20
_MALFORMED = (
    *(pa.ArrowException, ValueError, TypeError, LookupError, OSError, RecursionError, AttributeError),
    *(zlib.error, DamagedLogError),
)


class FileBlock(NamedTuple):
    stream: str
    # None for a stream that has no events left.
    block: Block | None
    # These come with a stream's first block in the file.
    preface: Preface
    start: PrunedStart | None


class EventFile:
    """An open file of events, which can be read more than once."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self.name = file, name
        self._is_parquet = file.read(4) == b"PAR1"
        file.seek(0)
        try:
            line = pq.read_metadata(file).metadata[KEY.encode()] if self._is_parquet else self._line()
            summary = json.loads(line)
            self._version, checksum = summary[KEY], summary.pop("checksum", None)
            is_known = self._version in range(1, VERSION + 1)
            if is_whole := is_known and (self._version == 1 or checksum == summary_checksum(summary)):
                self._take(summary)
        except InputError as error:
            raise InputError(
                f"{name} has settings that this release does not know: {error.message}"
            ) from None
        except _MALFORMED:
            raise InputError(
                f"{name} is not a whole file from `saol export --events`. For a table, use `saol ingest`."
            ) from None
        if not is_known:
            raise InputError(
                f"{name} is an export of version {self._version}, and this release reads versions up to "
                f"{VERSION}. Upgrade saol-es to import it."
            )
        if not is_whole:
            raise self._refusal("its settings and notes do not match their checksum")

    def _take(self, summary: dict[str, Any]) -> None:
        changes = [
            (Settings.from_mapping(one).to_bytes(), *rest) for one, *rest in summary.get("changes", ())
        ]
        self.eras = chained(Settings.from_mapping(summary["settings"]).to_bytes(), changes)
        notes = summary["notes"] if self._version > 1 else {"roles": summary["roles"]}
        self.notes = {(LOG, key): value for key, value in notes.items() if value and is_portable((LOG, key))}
        self.events, self.head = int(summary["events"]), str(summary["head"])
        self.was_shared = bool(summary.get("shared"))
        Roles(**notes.get("roles") or {})

    def _line(self) -> bytes:
        return self._file.readline(_LONGEST_LINE)

    def blocks(self) -> Iterator[FileBlock]:
        """Each block, once it has matched its hash; and at the end, a refusal unless the file was whole."""
        heads: dict[str, bytes] = {}
        stream, tip, columns, events, rows = None, Tip(), tuple[str, ...](), 0, 0
        try:
            for table in self._block_tables():
                [name], preface, start = table["stream"].unique().to_pylist(), Preface(), None
                if name != stream:
                    preface, start = _stream_start(name, table)
                    tip, columns = (start.tip, start.kept[2]) if start else (Tip(), ())
                block, own = None, table.slice(len(table) - table["kept"].null_count)
                if len(own):
                    block = self._block(name, tip, columns, own, preface.split)
                    tip, columns = block.tip, block.header.columns
                if tip.head.hex() != table["head"][-1].as_py() or (name != stream and name in heads):
                    raise self._refusal(f"{self._place(rows, len(table))} do not match their hash")
                yield FileBlock(name, block, preface, start)
                stream, heads[name], events, rows = name, tip.head, events + len(own), rows + len(table)
        except InputError:
            raise
        except _MALFORMED as error:
            raise self._refusal(
                f"what follows its first {events:,} events cannot be read ({error})"
            ) from None
        if events != self.events:
            raise self._refusal(f"it holds {events:,} events in whole blocks, not {self.events:,}")
        if self.eras[-1].combined(heads) != self.head:
            raise self._refusal("its streams do not add up to the head that it names")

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

    def _place(self, passed: int, count: int) -> str:
        unit, first = ("rows", passed + 1) if self._is_parquet else ("lines", passed + 2)
        return f"{unit} {first} to {first + count - 1}" + ", or the settings," * (not passed)

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"{self.name} was edited or cut off: {cause}. Export the events again.")

    def _block_tables(self) -> Iterator[pa.RecordBatch]:
        rest = SCHEMA.empty_table()
        for table in self._tables():
            rest, start = pa.concat_tables([rest, table]).combine_chunks(), 0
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
                table = source.read_row_group(group, use_threads=False)
                given = dict(zip(table.column_names, table.columns, strict=True))
                yield pa.table({name: given.get(name, pa.nulls(len(table))) for name in SCHEMA.names}).cast(
                    SCHEMA
                )
            return
        self._line()
        parsing = pa.json.ParseOptions(explicit_schema=SCHEMA, unexpected_field_behavior="error")
        while lines := self._file.read(_BYTES_PER_READ) + self._line():
            whole = pa.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
            yield pa.json.read_json(pa.BufferReader(lines), whole, parsing)


def _stream_start(stream: str, table: pa.RecordBatch) -> tuple[Preface, PrunedStart | None]:
    """From a stream's first rows: its preface, and what is left of its pruned events."""
    if not (letters := "".join(table["kept"].drop_null().to_pylist())):
        return Preface(), None
    fields = msgpack.unpackb(zlib.decompress(base64.b64decode(letters)), use_list=False)
    if isinstance(fields, tuple):  # Version 2 has only the rows and the note.
        fields = {"start": (fields[0], open_envelope(stream, *fields[0][-1][:2]).tip, fields[1], None)}
    if not (preface := Preface(**fields)).start:
        return preface, None
    rows, tip, kept, erased = preface.start
    if any(unpack_pruned_row(stream, row) is None for row in rows):
        raise ValueError("what is kept of the pruned events is damaged")
    return preface, PrunedStart(rows, Tip(*tip), kept, erased)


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
    records[:, ROUND] = to_floats(table["round"])
    for name, at in MOMENTS.items():
        if table[name].null_count < len(table):
            records[:, at] = to_floats(table[name].cast(pa.int64()))
    for name, at in numbers_of(layout).items():
        records[:, at] = to_floats(table[name])
    for name, part in lists_of(layout, records).items():
        part[:] = to_floats(table[name].flatten()).reshape(part.shape)
    has_ids = table["id"].null_count < len(table)
    return Events(
        records, columns, labels, pack_ids(table["id"].fill_null("").to_pylist()) if has_ids else b""
    )
