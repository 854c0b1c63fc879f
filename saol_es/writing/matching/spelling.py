"""Names and ids that are only another spelling of ones that a stream has."""

import re
from collections.abc import Iterator
from itertools import compress, filterfalse

import numpy as np
from attrs import evolve

from saol_es.history.ids import id_hashes
from saol_es.inputs.names import folded
from saol_es.model.events import ABSENT, Bools, Events, pack_ids
from saol_es.model.names import is_feature
from saol_es.model.settings import Settings
from saol_es.writing.commit.stream import OpenStream
from saol_es.writing.matching.stored import are_held
from saol_es.writing.names import Names

# A whole number: any leading zeros, its digits, and any decimal zeros.
_WHOLE_NUMBER = re.compile(r"(0*)(0|-?[1-9]\d*)(\.0+)?", re.ASCII)
# Marks between words, which R and spreadsheets swap for each other. Between digits they change a number.
_WORD_BREAK = re.compile(r"(?<=[^\W\d_])[ _.-]+(?=[^\W_])|(?<=\d)[ _.-]+(?=[^\W\d_])")


def plain_spelling(name: str) -> str:
    """What the spellings of one name share: "Auto ARIMA" and "auto_arima", or "7" and "007"."""
    name = folded(name)
    return number[2] if (number := _WHOLE_NUMBER.fullmatch(name)) else _WORD_BREAK.sub("", name)


def respelled_columns(
    settings: Settings, events: Events, known: Names, has_header: bool
) -> tuple[Events, dict[str, str]]:
    """The events with the stream's own spellings, and what was respelled.

    Two spellings that a header has, or that one record uses together, are two columns.
    """
    # A category's code depends on its feature's name, so features are left as they are.
    known = tuple(filterfalse(is_feature, known))
    strangers = set(filterfalse(is_feature, events.columns)).difference(known)
    if not strangers or not (known if has_header else settings.problem_type.has_experts):
        return events, {}
    lacking = {plain_spelling(name): name for name in sorted(set(known).difference(events.columns))}
    if not has_header:
        return _respelled_records(settings, events, known, tuple(lacking.values()))
    own = {name: lacking.pop(plain_spelling(name), name) for name in sorted(strangers)}
    changed = {name: spelling for name, spelling in own.items() if spelling != name}
    return evolve(events, columns=tuple(changed.get(name, name) for name in events.columns)), changed


def _respelled_records(
    settings: Settings, events: Events, known: Names, lacking: Names
) -> tuple[Events, dict[str, str]]:
    """Records are judged one by one, so that it makes no difference how a feed is cut into batches."""
    layout, columns = settings.layout, events.columns + lacking
    spellings = {name: plain_spelling(name) for name in columns}
    if len(set(spellings.values())) == len(columns):
        return events, {}
    records = np.full((len(events), layout.width(len(columns))), ABSENT)
    records[:, : events.records.shape[1]] = events.records
    cells, changed = layout.by_column(records), {}
    first_uses = (~np.isnan(cells[:, :, 0])).argmax(axis=0)
    holders = {spellings[name]: columns.index(name) for name in sorted(known)}
    for column in np.argsort(first_uses, kind="stable").tolist():
        is_used = ~np.isnan(cells[:, column, 0])
        if columns[column] in known or not is_used.any():
            continue
        holder = holders.setdefault(spellings[columns[column]], column)
        moved = np.flatnonzero(is_used & ~np.logical_or.accumulate(is_used & ~np.isnan(cells[:, holder, 0])))
        if len(moved):
            cells[moved, holder], cells[moved, column] = cells[moved, column], ABSENT
            for field in settings.problem_type.column_fields:
                records[moved[records[moved, field] == column], field] = holder
            changed[columns[column]] = columns[holder]
    return evolve(events, records=records, columns=columns), changed


def respelled_ids(stream: OpenStream, events: Events, has_added: bool) -> Events:
    """Saving a table again can turn the id 2 into 2.0, or 007 into 7. They take the stream's spelling."""
    packed = events.packed_ids
    may_overlap = (
        packed
        and stream.state.rounds
        and not has_added
        and _WHOLE_NUMBER.fullmatch(packed[: packed.index(0)].decode())
    )
    if not (may_overlap or 0 < packed.count(b".0\0") < len(events)):
        return events
    ids = events.ids()
    unknown = list(compress(ids, ~_are_held(stream, ids)))
    others = {other: given for given in unknown for other in _other_spellings(given, stream.first_round.id)}
    own = {others[other]: other for other in sorted(compress(others, _are_held(stream, list(others))))}
    first_spellings: dict[str, str] = {}
    for given in filter(_WHOLE_NUMBER.fullmatch, unknown):
        own.setdefault(given, first_spellings.setdefault(given.partition(".")[0], given))
    respelled = pack_ids([own.get(given, given) for given in ids])
    return events if respelled == packed else evolve(events, packed_ids=respelled)


def _other_spellings(given: str, example: str) -> Iterator[str]:
    if number := _WHOLE_NUMBER.fullmatch(given):
        yield from (number[2], f"{number[2]}.0")
        if style := _WHOLE_NUMBER.fullmatch(example):
            yield number[2].zfill(len(style[1] + style[2]) if style[1] else 0) + (style[3] or "")


def _are_held(stream: OpenStream, ids: list[str]) -> Bools:
    hashes = id_hashes(Events(np.empty((len(ids), 0)), (), (), pack_ids(ids)))
    return are_held(stream, hashes, stream.state.rounds)
