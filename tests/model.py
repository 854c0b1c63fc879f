"""A ledger beside a plain model of it. Every operation is made on both, and their answers compared."""

import shutil
import warnings
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest
from workbench import flip, hashes, rounds_of, sql

import saol_es
from saol_es import ConflictError, DamagedCacheWarning, InputError, StoreError
from saol_es.history import Tip
from saol_es.history.cursor import Cursor
from saol_es.ledger import Decide, Observe
from saol_es.model.events import CORRECTED, DECIDED, DECISION, KNOWN, OBSERVED, OUTCOME, WHOLE_ROUND, Events
from saol_es.model.times import to_datetime
from saol_es.model.timing import set_due

STREAMS = ("", "north")
FAULTS = ("none", "full disk", "failed write", "lost acknowledgement")
HOUR = 3_600e6


def hour_of(key):
    """A round's time follows from its id, so that a backtest's outcomes are held for various spans."""
    return 5 * int(key[1:])


def moment(hours):
    return None if hours is None else to_datetime(hours * HOUR)


def corrected(events):
    """The events as they would have been had each first outcome been right."""
    newest = {key: outcome for kind, key, outcome, *_ in events if kind == CORRECTED}
    return [
        (kind, key, outcome if kind == DECIDED else newest.get(key, outcome), *rest)
        for kind, key, outcome, *rest in events
        if kind != CORRECTED
    ]


class PlainStream:
    """A dict of rounds, a list of events, and the public reducer fed one event at a time."""

    def __init__(self, name):
        self.name, self.names, self.rounds, self.events = name, [], {}, []
        self.state, self.era, self.reduced, self.pruned_events = None, None, 0, 0

    def open(self, key, context, outcome=None, issued=None):
        self.names += sorted(context.keys() - set(self.names))
        outcomes = [] if outcome is None else [outcome]
        self.rounds[key] = {
            "number": len(self.rounds) + 1,
            "context": context,
            "outcomes": outcomes,
            "issued": issued,
        }
        self._add(WHOLE_ROUND if outcomes else DECIDED, key, outcome, None)

    def settle(self, key, outcome, known=None):
        self._add(CORRECTED if self.rounds[key]["outcomes"] else OBSERVED, key, outcome, known)
        self.rounds[key]["outcomes"].append(outcome)

    def _add(self, kind, key, outcome, known):
        self.events.append((kind, key, outcome, known, tuple(self.names)))
        if kind in (WHOLE_ROUND, OBSERVED):
            self.rounds[key]["settled_by"] = len(self.events)

    def is_pruned(self, key):
        return self.rounds.get(key, {}).get("settled_by", np.inf) <= self.pruned_events

    def catch_up(self, era):
        """Reduce the new events. Under new settings, begin again from the first event that they could see."""
        if self.reduced == len(self.events):
            return
        events = self.events[self.reduced :]
        if era.number != self.era:
            start, rounds = era.starts.get(self.name, (0, 0))
            past = self.events[start : self.reduced]
            events = (corrected(past) if era.settings.format > 2 else past) + events
            self.state, self.era = saol_es.init(era.settings, self.name, rounds=rounds), era.number
        layout = era.settings.layout
        for kind, key, outcome, known, names in events:
            held, records = self.rounds[key], np.full((1, layout.width(len(names))), np.nan)
            hours = np.array([hour_of(key), held["issued"], known], float)
            records[0, : KNOWN + 1], records[0, OUTCOME] = [kind, held["number"], *hours * HOUR], outcome
            layout.context(records)[0] = [held["context"].get(name, np.nan) for name in names]
            set_due(era.settings, records)
            self.state.widen(len(names))
            self.state, made = saol_es.reduce(self.state, Events(records, names))
            held.setdefault("value", made.records[0, DECISION])
        self.reduced = len(self.events)


class Twins:
    def __init__(self, folder, **settings):
        self.folder, self.crashes = Path(folder), 0
        self.path = self.folder / "log0"
        self.ledger = saol_es.open(self.path, **settings)
        self.plain = {name: PlainStream(name) for name in STREAMS}
        self.checkpoints = []

    def _catch_up(self):
        for plain in self.plain.values():
            plain.catch_up(self.ledger.history().era)

    def _call(self, call, refusal, fault):
        """Make the call, through the fault if there is one, and again as a caller would if it fails."""
        with warnings.catch_warnings(action="ignore", category=DamagedCacheWarning):
            with pytest.raises(refusal) if refusal else nullcontext():
                try:
                    with self._suffering(fault):
                        return call()
                except StoreError:
                    assert fault != "none"
                    return call()
            return None

    @contextmanager
    def _suffering(self, fault):
        store = self.ledger.history().store
        commit = store.commit

        def broken(change):
            if fault == "lost acknowledgement":
                commit(change)
            raise StoreError(fault)

        if fault == "full disk":
            store._file.database().execute("PRAGMA max_page_count = 1")  # No more pages than it has.
        elif fault != "none":
            store.commit = broken
        try:
            yield
        finally:
            store._file.database().execute("PRAGMA max_page_count = 1000000")
            store.commit = commit

    def _decided(self, stream, key, context, issued):
        """Make the call on the model, and return the error that it expects."""
        plain = self.plain[stream]
        if key not in plain.rounds:
            return plain.open(key, context, issued=issued)
        return (
            InputError
            if plain.is_pruned(key)
            else ConflictError
            if plain.rounds[key]["context"] != context
            else None
        )

    def _observed(self, stream, key, outcome, known):
        plain = self.plain[stream]
        if key not in plain.rounds:
            return InputError
        if not plain.rounds[key]["outcomes"]:
            return plain.settle(key, outcome, known)
        return None if plain.is_pruned(key) or outcome in plain.rounds[key]["outcomes"] else ConflictError

    def _compare(self, decision):
        held = self.plain[decision.stream].rounds[decision.id]
        assert (decision.round, decision.value) == (held["number"], held["value"])

    def decide(self, stream, key, context, fault="none", issued=None):
        refusal, times = (
            self._decided(stream, key, context, issued),
            {"time": moment(hour_of(key)), "issued": moment(issued)},
        )
        is_pruned = self.plain[stream].rounds[key]["number"] <= self._pruned(stream).rounds
        decision = self._call(
            lambda: self.ledger.decide(context, id=key, stream=stream, **times),
            refusal or (is_pruned and InputError),
            fault,
        )
        self._catch_up()
        if decision:
            self._compare(decision)

    def _pruned(self, stream):
        return self.ledger.history().pruned.get(stream, Tip())

    def observe(self, stream, key, outcome, fault="none", known=None):
        refusal = self._observed(stream, key, outcome, known)
        self._call(
            lambda: self.ledger.observe(key, outcome, stream=stream, known=moment(known)), refusal, fault
        )
        self._catch_up()

    def correct(self, stream, key, outcome, fault="none"):
        plain = self.plain[stream]
        is_held = key in plain.rounds and not plain.is_pruned(key)
        self._call(
            lambda: self.ledger.correct(key, outcome, stream=stream), None if is_held else InputError, fault
        )
        if is_held and plain.rounds[key]["outcomes"][-1:] != [outcome]:
            plain.settle(key, outcome)
        self._catch_up()

    def call_together(self, offered, fault="none"):
        """Rows as for `ingest`: a decision where there is no outcome. Failed calls are made again."""
        offered = [
            row
            for row in offered
            if row[1] not in self.plain[row[0]].rounds or not self._pruned(row[0]).rounds
        ]
        calls = [
            Decide(context, key, moment(hour_of(key)), stream)
            if outcome is None
            else Observe(key, outcome, stream)
            for stream, key, context, outcome in offered
        ]
        with warnings.catch_warnings(action="ignore", category=DamagedCacheWarning):
            with self._suffering(fault):
                results = self.ledger.call_together(calls)
            failed = [at for at, result in enumerate(results) if isinstance(result, StoreError)]
            assert fault != "none" or not failed
            if failed:
                results[failed[0] :] = self.ledger.call_together(calls[failed[0] :])
        refusals = [
            self._decided(stream, key, context, None)
            if outcome is None
            else self._observed(stream, key, outcome, None)
            for stream, key, context, outcome in offered
        ]
        self._catch_up()
        assert [type(result) if isinstance(result, InputError) else None for result in results] == refusals
        for decision in (result for result in results if isinstance(result, saol_es.Decision)):
            self._compare(decision)

    def ingest(self, offered, fault="none"):
        """Rows of (stream, key, context, outcome or None). It stops at the first conflict."""
        rows = [
            {"stream": s, "id": key, "time": moment(hour_of(key)), "y": y, **context}
            for s, key, context, y in offered
        ]
        refusal = None
        for stream, key, context, outcome in offered:
            plain = self.plain[stream]
            known = plain.rounds.get(key)
            if not known:
                plain.open(key, context, outcome)
            elif plain.is_pruned(key):
                continue
            elif known["context"] != context or (
                known["outcomes"] and outcome not in (None, *known["outcomes"])
            ):
                refusal = ConflictError
                break
            elif outcome is not None and not known["outcomes"]:
                plain.settle(key, outcome)
        self._call(lambda: self.ledger.ingest(rows, outcome="y", arrival_order=True), refusal, fault)
        self._catch_up()

    def change(self, settings, fault="none"):
        self._call(lambda: self.ledger.change(**settings), None, fault)
        self.ledger.settings.require(**{name: settings[name] for name in settings if name != "relearn"})
        if not self.ledger.history().tips():
            self.checkpoints = []  # With no events yet, it has become another log.

    def checkpoint(self):
        self.checkpoints = (
            [*self.checkpoints[-2:], saol_es.checkpoint(self.ledger)] if self.plain[""].events else []
        )

    def prune(self, hours, fault="none"):
        before, old = hashes(self.ledger), self.ledger.settings
        self._call(
            lambda: saol_es.prune(self.ledger, moment(hours), archive=self.folder / "archive"), None, fault
        )
        # An old log's move to the newest rule is recorded first, and the hashes cover that.
        has_moved = self.ledger.settings != old
        assert self.ledger.settings in (old, old.upgraded())
        assert (hashes(self.ledger) != before) == has_moved
        for name, plain in self.plain.items():
            plain.pruned_events = self._pruned(name).events

    def snapshot(self, fault="none"):
        self._call(self.ledger.snapshot, None, fault)

    def preview(self, stream, context):
        with warnings.catch_warnings(action="ignore", category=DamagedCacheWarning):
            before = hashes(self.ledger)
            self.ledger.preview(context, stream=stream)
            assert hashes(self.ledger) == before

    def restart(self):
        self.ledger.close()
        self.ledger = saol_es.open(self.path)

    def crash(self):
        """Go on from the files as they are on disk now, as if the process had died."""
        self.crashes += 1
        survivor = self.folder / f"log{self.crashes}"
        for ending in ("", "-wal"):
            if Path(f"{self.path}{ending}").exists():
                shutil.copy(f"{self.path}{ending}", f"{survivor}{ending}")
        self.ledger.close()
        self.path.unlink()
        self.path, self.ledger = survivor, saol_es.open(survivor)

    def damage_snapshot(self, which, byte):
        self.ledger.close()
        if count := sql(self.path, "SELECT count(*) FROM snapshots")[0][0]:
            flip(self.path, "snapshots", which % count, "payload", byte)
        self.ledger = saol_es.open(self.path)

    def second_writer(self):
        with pytest.raises(StoreError, match="another writer"):
            saol_es.open(self.path, wait=0)

    def check(self):
        with warnings.catch_warnings(action="ignore", category=DamagedCacheWarning):
            checked, history = saol_es.verify(self.path), self.ledger.history()
            tips = history.tips().items()
            states = {name: Cursor(history.stream(name)).seek(tip.events).digest() for name, tip in tips}
            assert (checked.head, checked.state) == hashes(self.path)
            for checkpoint in self.checkpoints:
                saol_es.verify(
                    self.path, since=checkpoint, archive=self.folder / "archive" if history.pruned else None
                )
        for name, plain in self.plain.items():
            assert (name in states) == bool(plain.rounds)
            assert not plain.rounds or states[name] == plain.state.digest()
            kept = dict(list(plain.rounds.items())[self._pruned(name).rounds :])
            if not kept:
                continue
            rounds, known = rounds_of(self.path, name), kept.values()
            expected = [[each["value"], (each["outcomes"] or [np.nan])[-1]] for each in known]
            assert rounds.ids() == list(kept)
            assert np.array_equal(rounds.records[:, [DECISION, OUTCOME]], expected, equal_nan=True)
            loss = sum((each["value"] - each["outcomes"][-1]) ** 2 for each in known if each["outcomes"])
            assert saol_es.audit(self.path, stream=name).loss == pytest.approx(loss)
