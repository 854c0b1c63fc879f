"""Names and ids that are only another spelling of ones that a stream has."""

import re
from collections.abc import Iterator
from itertools import compress, filterfalse

import numpy as np
from attrs import evolve

from saol_es.history.ids import hashes_of, id_hashes
from saol_es.inputs.names import folded
from saol_es.inputs.rows import Rows
from saol_es.model.events import ABSENT, Events, pack_ids
from saol_es.model.names import Names, is_feature
from saol_es.model.settings import Settings
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.incoming import Part
from saol_es.writing.matching.keys import are_held
from saol_es.writing.matching.policy import Progress

# A whole number: any leading zeros, its digits, and any decimal zeros.
_WHOLE_NUMBER = re.compile(r"(0*)(0|-?[1-9]\d*)(\.0+)?", re.ASCII)
# Marks between words, which R and spreadsheets swap for each other. Between digits they change a number.
_WORD_BREAK = re.compile(r"(?<=[^\W\d_])[ _.-]+(?=[^\W_])|(?<=\d)[ _.-]+(?=[^\W\d_])")


def plain_spelling(name: str) -> str:
    """What the spellings of one name share: "Auto ARIMA" and "auto_arima", or "7" and "007"."""
    name = folded(name)
    return number[2] if (number := _WHOLE_NUMBER.fullmatch(name)) else _WORD_BREAK.sub("", name)


def as_spelled_by(
    stream: OpenStream, source: Rows, part: Part, progress: Progress
) -> tuple[Part, dict[str, str]]:
    """The events with the stream's own spellings, and the columns that were respelled."""
    events, changed = _respelled_columns(stream.settings, part.events, stream.columns, source.named is None)
    return _respelled_ids(stream, Part(events, *part[1:]), progress.has_added), changed


def _respelled_columns(
    settings: Settings, events: Events, known: Names, has_header: bool
) -> tuple[Events, dict[str, str]]:
    """Two spellings that a header has are two columns, as they are from the first record that uses both.

    So it makes no difference how a feed is cut into batches.
    """
    # A category's code depends on its feature's name, so features are left as they are.
    strangers, changed = set(filterfalse(is_feature, events.columns)).difference(known), dict[str, str]()
    if not strangers or not (known if has_header else settings.problem_type.has_experts):
        return events, changed
    holders = {plain_spelling(name): name for name in sorted(filterfalse(is_feature, known))}
    columns, records = list(events.columns), events.records if has_header else events.records.copy()
    cells = settings.layout.by_column(records)
    uses = np.ones((1, len(columns)), bool) if has_header else ~np.isnan(cells[:, :, 0])
    for column in np.argsort(uses.argmax(axis=0), kind="stable").tolist():
        name = columns[column]
        if name not in strangers or not uses[:, column].any():
            continue
        if (holder := holders.setdefault(plain_spelling(name), name)) not in columns:
            columns[column] = changed[name] = holder
        elif holder != name:
            other = columns.index(holder)
            moved = np.flatnonzero(
                uses[:, column] & ~np.logical_or.accumulate(uses[:, column] & uses[:, other])
            )
            cells[moved, other], cells[moved, column], uses[moved, other] = cells[moved, column], ABSENT, True
            for field in settings.problem_type.column_fields:
                records[moved[records[moved, field] == column], field] = other
            changed |= {name: holder} if len(moved) else {}
    return evolve(events, records=records, columns=tuple(columns)) if changed else events, changed


def _respelled_ids(stream: OpenStream, part: Part, has_added: bool) -> Part:
    """Saving a table again can turn the id 2 into 2.0, or 007 into 7. They take the stream's spelling."""
    events, packed = part.events, part.events.packed_ids
    is_numbered = packed and _WHOLE_NUMBER.fullmatch(packed[: packed.find(0)].decode())
    may_overlap = is_numbered and stream.state.rounds and not has_added
    if not (may_overlap or 0 < packed.count(b".0\0") < len(events)):
        return part
    ids = events.ids()
    unknown = list(compress(ids, ~are_held(stream, part.id_hashes, stream.state.rounds)))
    others = {other: given for given in unknown for other in _other_spellings(given, stream.first_round.id)}
    held = compress(others, are_held(stream, hashes_of(list(others)), stream.state.rounds))
    own, first_spellings = {others[other]: other for other in sorted(held)}, dict[str, str]()
    for given in filter(_WHOLE_NUMBER.fullmatch, unknown):
        own.setdefault(given, first_spellings.setdefault(given.partition(".")[0], given))
    events = evolve(events, packed_ids=pack_ids([own.get(given, given) for given in ids]))
    return Part(events, part.rows, id_hashes(events))


def _other_spellings(given: str, example: str) -> Iterator[str]:
    if number := _WHOLE_NUMBER.fullmatch(given):
        yield from (number[2], f"{number[2]}.0")
        if style := _WHOLE_NUMBER.fullmatch(example):
            yield number[2].zfill(len(style[1] + style[2]) if style[1] else 0) + (style[3] or "")
