"""Checking that each outcome repeats its decision and comes in turn, however far apart the two lie.

Each event is cut down to a summary, with fingerprints of what it must repeat. They are keyed by a secret
drawn for each run, so nobody can prepare two records that share one.
"""

import hashlib
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from saol_es.history import StreamHistory, stream_prefix
from saol_es.history.ids import id_hashes
from saol_es.history.kept import read_kept
from saol_es.model.errors import DamagedLogError
from saol_es.model.events import (
    CORRECTED,
    DECIDED,
    DECISION,
    FOREIGN,
    ISSUED,
    KIND,
    OBSERVED,
    PROPENSITY,
    ROUND,
    TIME,
    WHOLE_ROUND,
    Bools,
    Events,
    Floats,
    Ints,
    Layout,
)
from saol_es.model.names import is_feature

# A summary is a row of these. Quantiles are compared only between events of one layout, since a change of
# settings may have dropped some in between.
_ROUND, _KIND, _LAYOUT, _PRINT, _QUANTILES_PRINT = range(5)
NO_SUMMARIES: Ints = np.empty((0, 5), np.int64)
_ANY_LAYOUT = -1
_CORRECTED_PER_READ = 1 << 16


@np.errstate(over="ignore")
def _fingerprints(records: Floats, fields: Ints, keys: NDArray[np.uint64]) -> Ints:
    """Add up a scrambling (SplitMix64's) of each value under its field's key. Absent ones add nothing."""
    values = records.take(fields, axis=1)
    mixed = values.view(np.uint64) ^ keys
    for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(multiplier)
    return np.asarray(np.einsum("rf,rf->r", mixed.view(np.int64), ~np.isnan(values)))


@lru_cache(maxsize=16)
def _keyed_fields(
    secret: bytes, layout: Layout, columns: tuple[str, ...]
) -> list[tuple[Ints, NDArray[np.uint64]]]:
    """The fields that an outcome repeats, each with a key by its name. The quantiles come apart."""

    def keys(names: tuple[str, ...], count: int) -> NDArray[np.uint64]:
        digests = (hashlib.shake_128(secret + name.encode()).digest(8 * count) for name in names)
        return np.frombuffer(b"".join(digests), np.uint64).reshape(len(names), count)

    fields = np.arange(layout.width(len(columns)), dtype=np.float64)
    keyed = np.concatenate([keys(("\0",), layout.header)[0], keys(columns, layout.stride).ravel()])
    shared = [TIME, ISSUED, DECISION, FOREIGN, *[PROPENSITY] * layout.is_paired]
    features = layout.feedback(fields)[
        [place for place, name in enumerate(columns) if layout.is_paired and is_feature(name)]
    ]
    groups = (
        (shared, layout.context(fields), features),
        (layout.quantiles(fields), layout.expert_quantiles(fields).ravel()),
    )
    chosen = [np.concatenate(group).astype(np.int64) for group in groups]
    return [(some, keyed[some]) for some in chosen]


def _summaries(secret: bytes, events: Events, layout: Layout, layout_number: int) -> Ints:
    core, quantiles = (
        _fingerprints(events.records, *keyed) for keyed in _keyed_fields(secret, layout, events.columns)
    )
    # A round with no series has the key 0 in one layout and no field in another, and adds nothing in either.
    core ^= layout.series(events.records).astype(np.int64) * (int.from_bytes(secret[:7]) | 1)
    numbers, kinds = events.records[:, [ROUND, KIND]].astype(np.int64).T
    return np.column_stack(
        [numbers, kinds, np.full(len(events), layout_number), core ^ id_hashes(events), quantiles]
    )


def summaries_of(secret: bytes, history: StreamHistory, events: Events, era: int) -> Ints:
    """The summaries of those events of an era that are not whole rounds."""
    is_apart = events.records[:, KIND] != WHOLE_ROUND
    if not is_apart.any():
        return NO_SUMMARIES
    layouts = history.blocks.log.layouts
    summaries = _summaries(secret, events, layouts[era], layouts.index(layouts[era]))
    return summaries if is_apart.all() else summaries[is_apart]


def _in_order_of_round(summaries: Ints) -> tuple[Ints, Bools]:
    """The summaries sorted, and whether each one rightly follows the one before it."""
    summaries = summaries[summaries[:, _ROUND].argsort(kind="stable")]
    earlier, later = summaries[:-1], summaries[1:]
    is_in_turn = later[:, _KIND] == np.where(earlier[:, _KIND] == DECIDED, OBSERVED, CORRECTED)
    is_same = (earlier == later).T
    has_same_quantiles = is_same[_QUANTILES_PRINT] | ~is_same[_LAYOUT] | (later[:, _LAYOUT] == _ANY_LAYOUT)
    follows = is_in_turn & is_same[_ROUND] & is_same[_PRINT] & has_same_quantiles
    return summaries, np.concatenate([[False], follows])[: len(summaries)]


def unmatched(summaries: Ints) -> Ints:
    """What is left once each decision that is followed by its own outcome is struck out with it."""
    summaries, follows = _in_order_of_round(summaries)
    is_outcome = follows & (summaries[:, _KIND] == OBSERVED)
    return summaries.compress(~(is_outcome | np.roll(is_outcome, -1)), axis=0)


def check_outcomes(secret: bytes, history: StreamHistory, summaries: Ints) -> None:
    """Judge the summaries of a whole stream, given in order."""
    layout, layouts = history.settings.layout, history.blocks.log.layouts
    layout_number = 0 if len(set(layouts)) == 1 else _ANY_LAYOUT
    if history.pruned.events:
        summaries = np.concatenate(
            [_summaries(secret, read_kept(history.blocks).awaited, layout, layout_number), summaries]
        )
    summaries = unmatched(summaries)
    _refuse(history, summaries[(summaries[:, _KIND] != DECIDED) & (summaries[:, _KIND] != CORRECTED)])
    corrected = np.unique(summaries[summaries[:, _KIND] == CORRECTED, _ROUND]).astype(np.float64)
    for start in range(0, len(corrected), _CORRECTED_PER_READ):
        events = history.events_where(ROUND, corrected[start : start + _CORRECTED_PER_READ])
        summaries, follows = _in_order_of_round(_summaries(secret, events, layout, layout_number))
        _refuse(history, summaries[~follows & (summaries[:, _KIND] > DECIDED)])


def _refuse(history: StreamHistory, unsound: Ints) -> None:
    if len(unsound):
        raise DamagedLogError(
            f"{stream_prefix(history.name)}an outcome of round {unsound[0, _ROUND]} does not repeat its "
            "decision, or comes out of turn. Restore the log from a backup."
        )
