"""A log's settings and events as a JSON Lines or Parquet file, and the rows of one.

A row is an event. The first of each block also has the block's names and era, and the last its head, so the
file carries the log's own hash chain. A summary is the first line, or the Parquet file's metadata.
"""

import base64
import json
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgpack
import numpy as np
import pyarrow as pa

from saol_es.history import History, StreamHistory, Tip
from saol_es.history.blocks import Blocks
from saol_es.history.kept import PrunedStart, pruned_start
from saol_es.model.events import (
    ABSENT,
    DECISION,
    DUE,
    FOREIGN,
    ISSUED,
    KIND,
    KIND_NAMES,
    KNOWN,
    OFFSET,
    OUTCOME,
    PROPENSITY,
    ROUND,
    SERIES,
    TIME,
    Floats,
    Layout,
)
from saol_es.replay.export.arrow_columns import MOMENT, ids, listed, moments, named, numbers, whole_numbers
from saol_es.storage.block import Block, unpack_commits
from saol_es.storage.sealed import COUNTS, portable_notes, read_note, unpack_note

KEY = "saol_events"
# Of these files, whatever the format of the log. Version 1 has no eras, commit times or pruned start, and
# version 2 no series, offsets, names or counts.
VERSION = 3
MOMENTS = {"time": TIME, "issued": ISSUED, "known": KNOWN, "due": DUE}
NUMBERS = {"decision": DECISION, "foreign": FOREIGN, "outcome": OUTCOME}
EXTRAS = {"series": SERIES, "offset": OFFSET}
SCHEMA = pa.schema(
    {"stream": pa.string(), "kind": pa.string(), "round": pa.int64(), "id": pa.string()}
    | dict.fromkeys(MOMENTS, MOMENT)
    | dict.fromkeys((*NUMBERS, "propensity", *EXTRAS), pa.float64())
    | dict.fromkeys(("context", "feedback", "quantiles", "expert_quantiles"), pa.list_(pa.float64()))
    | dict.fromkeys(("columns", "labels"), pa.list_(pa.string()))
    | {
        "era": pa.int64(),
        "committed": MOMENT,
        "head": pa.string(),
        "checksum": pa.int64(),
        "kept": pa.string(),
    }
)
_LETTERS_PER_ROW = 1 << 20


class Preface(NamedTuple):
    """What a stream has beside its events. Rows that lead the stream hold it, packed and in base 64."""

    names: Sequence[tuple[float, str]] = ()
    # The rest is of a pruned stream: what it kept, and its counts.
    start: PrunedStart | tuple[()] = ()
    counts: Sequence[int] | None = None
    # Of a block that was cut: the events that it lost, the fields that it omits, and its commits until then.
    split: tuple[int, int, bytes] | None = None

    @property
    def cut(self) -> Tip:
        return self.start.tip if self.start else Tip()


def lists_of(layout: Layout, records: Floats) -> dict[str, Floats]:
    """Views of the parts of records that are lists in a file, of those that the layout has."""
    parts = {
        "context": (True, layout.context),
        "feedback": (layout.is_paired, layout.feedback),
        "quantiles": (bool(layout.levels), layout.quantiles),
        "expert_quantiles": (layout.has_expert_quantiles, layout.expert_quantiles),
    }
    return {name: view(records) for name, (is_there, view) in parts.items() if is_there}


def numbers_of(layout: Layout) -> dict[str, int]:
    extras = EXTRAS if layout.is_extended else {}
    return NUMBERS | ({"propensity": PROPENSITY} if layout.is_paired else extras)


def summary_checksum(fields: dict[str, Any]) -> int:
    """Notes and commit times lie outside the chain, so they have checksums against accidents."""
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())


def event_rows(history: History, stream: str | None) -> tuple[pa.Schema, Iterator[pa.RecordBatch], int]:
    """The rows of every stream or of the one named, and how many events they hold."""
    tips = history.tips()
    if stream is not None:
        tips = {stream: tips[stream]} if history.stream(stream).size else {}
    total = sum(tip.events - history.cut_of(name).events for name, tip in tips.items())
    summary = {
        KEY: VERSION,
        "settings": history.eras[0].settings.to_mapping(),
        "changes": [(era.settings.to_mapping(), *era.as_stored()[1:]) for era in history.eras[1:]],
        "notes": {
            name[1]: unpack_note(name, packed) for name, packed in portable_notes(history.store).items()
        },
        "shared": history.was_shared,
        "events": total,
        "head": history.era.combined({name: tip.head for name, tip in tips.items()}),
    }
    line = json.dumps(summary | {"checksum": summary_checksum(summary)})
    batches = (batch for name in tips for batch in _batches(history.stream(name)))
    return SCHEMA.with_metadata({KEY: line}), batches, total


def _batches(stream: StreamHistory) -> Iterator[pa.RecordBatch]:
    blocks = stream.blocks
    if (preface := _preface(blocks)) != Preface():
        letters = base64.b64encode(zlib.compress(msgpack.packb(preface._asdict()), 1)).decode()
        for start in range(0, len(letters), _LETTERS_PER_ROW):
            stop = start + _LETTERS_PER_ROW
            head = blocks.tip.head.hex() if blocks.first > blocks.last and stop >= len(letters) else None
            row = {"stream": stream.name, "kind": "preface", "kept": letters[start:stop], "head": head}
            yield pa.RecordBatch.from_pylist([row], SCHEMA)
    for block in map(blocks.as_of_tip, range(blocks.first, blocks.last + 1)):
        yield _as_table(blocks.log.layouts[block.header.era], block)


def _preface(blocks: Blocks) -> Preface:
    names, split = tuple(sorted(blocks.log.names(blocks.name).items())), None
    if not blocks.pruned.events:
        return Preface(names)
    if blocks.first <= blocks.last and (header := blocks[blocks.first].header).skipped:
        commits = unpack_commits(blocks[blocks.first].packed_commits)
        split = header.skipped, header.omitted, commits[commits[:, 0] <= header.skipped].tobytes()
    return Preface(names, pruned_start(blocks), read_note(blocks.store, (COUNTS, blocks.name)), split)


def _as_table(layout: Layout, block: Block) -> pa.RecordBatch:
    header, events, size = block.header, block.events, len(block.events)
    records, commits, committed = events.records, block.commits(), np.full(size, ABSENT)
    committed[commits[:, 0] - 1] = commits[:, 1]

    def in_one_row(name: str, row: int, value: object) -> pa.Array:
        kind = SCHEMA.field(name).type
        return pa.concat_arrays(
            [pa.nulls(row, kind), pa.array([value], kind), pa.nulls(size - 1 - row, kind)]
        )

    firsts = {"columns": events.columns, "labels": events.labels or None, "era": header.era or None}
    lasts = {"head": block.tip.head.hex(), "checksum": zlib.crc32(commits.tobytes())}
    columns = {
        "stream": pa.repeat(header.stream, size),
        "kind": named(records[:, KIND], KIND_NAMES),
        "round": whole_numbers(records[:, ROUND]),
        "id": ids(events),
        "committed": moments(committed),
        **{name: moments(records[:, at]) for name, at in MOMENTS.items() if not header.omitted >> at & 1},
        **{name: numbers(records[:, at]) for name, at in numbers_of(layout).items()},
        **{name: listed(part.reshape(size, -1)) for name, part in lists_of(layout, records).items()},
        **{name: in_one_row(name, 0, value) for name, value in firsts.items() if value is not None},
        **{name: in_one_row(name, size - 1, value) for name, value in lasts.items()},
    }
    arrays = [
        columns[field.name] if field.name in columns else pa.nulls(size, field.type) for field in SCHEMA
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=SCHEMA)
