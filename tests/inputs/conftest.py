"""Fixtures that ingest a source into a log in memory, and give back plain values that tests can compare."""

import re
from functools import cached_property

import numpy as np
import pytest

import saol_es
from saol_es.model.events import KNOWN
from saol_es.model.setting_values import SettingOptions
from saol_es.model.times import to_microseconds, to_text


class Result:
    """A log after an ingest, with the receipt of each commit, and the error if there was one."""

    def __init__(self, ledger, batches=(), error=None):
        self.ledger, self.batches, self.error = ledger, batches, error
        self.receipt = sum(batches, saol_es.Receipt())
        self.roles, self.names = self.receipt.roles, self.receipt.columns
        self.notices, self.skipped = list(self.receipt.notices), self.receipt.skipped

    @cached_property
    def records(self):
        """A dict for each round, stream by stream, of what was given. Quantiles are under (expert, level)."""
        history = self.ledger.history()
        held = [
            (record[KNOWN], names.get(float(history.settings.layout.series(record))))
            for stream in history.tips()
            for names in [history.names(stream)]
            for rounds in history.stream(stream).rounds()
            for record in rounds.records
        ]
        rows = saol_es.export_table(self.ledger, context=True).to_pylist()
        return [_record(row, *own, history.settings) for row, own in zip(rows, held, strict=True)]

    def column(self, name):
        return [record.get(name) for record in self.records]

    @property
    def rejects(self):
        return self.ledger.history().rejected()

    @property
    def rejected_lines(self):
        return [int(re.search(r", (?:line|row|message) (\d+)", one.reason)[1]) for one in self.rejects]


def _record(row, known, series, settings):
    record = {name: to_text(to_microseconds(row[name])) for name in ("time", "issued") if row[name]}
    record |= {"id": row["id"], "stream": row["stream"], "known": None if np.isnan(known) else to_text(known)}
    record["series"] = series
    if not settings.layout.is_paired:
        record["outcome"] = row["outcome"]
    if row["origin"] == "foreign":
        record["decision"] = row["decision"]
    for name, value in row.items():
        if given := re.fullmatch(r"(?s)(?:context|outcome|q(0\.\d+))\.(.+)", name):
            record[(given[2], float(given[1])) if given[1] else given[2]] = value
    return {name: value for name, value in record.items() if value not in (None, "")}


@pytest.fixture
def result_of():
    return Result


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    """Ingest a source, or the contents of a file, into a new log or that of the result `after`.

    Bad records are set aside. Outcomes are learned at once, unless `delay=None` asks for the default timing.
    """
    monkeypatch.chdir(tmp_path)
    ledgers = []

    def attempt(source, name="in.csv", *, after=None, **options):
        if isinstance(source, str | bytes) and source != "-":
            (tmp_path / name).write_bytes(source.encode() if isinstance(source, str) else source)
            source = name
        settings = {key: options.pop(key) for key in SettingOptions.__annotations__ if key in options}
        if isinstance(settings.get("format"), str):
            options["format"] = settings.pop("format")
        ledgers.append(after.ledger if after else saol_es.open(":memory:", **{"delay": 0} | settings))
        batches = []
        try:
            ledgers[-1].ingest(source, on_batch=batches.append, **{"rejects": True} | options)
        except saol_es.InputError as error:
            return Result(ledgers[-1], batches, error.message)
        return Result(ledgers[-1], batches)

    yield attempt
    for ledger in ledgers:
        ledger.close()


@pytest.fixture
def load(attempt):
    """Ingest what must be faultless."""

    def load(*args, **options):
        result = attempt(*args, **options)
        assert (result.error, result.rejects) == (None, [])
        return result

    return load


@pytest.fixture
def block_bytes(monkeypatch):
    """Set the size of the blocks in which text is read."""
    return lambda size: monkeypatch.setattr("saol_es.inputs.formats.lines.BLOCK_BYTES", size)
