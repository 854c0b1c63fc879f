"""Fixtures that read a source whole, into plain values that tests can compare."""

import math
from itertools import product

import pyarrow as pa
import pytest
from attrs import evolve, fields_dict, frozen

from saol_es.inputs import Dialect, Roles, read
from saol_es.inputs.rows import ROLE_FIELDS, TIME_ROLES
from saol_es.model.errors import InputError
from saol_es.model.times import to_text


@frozen
class Result:
    batches: list
    error: str | None = None

    @property
    def records(self):
        """A dict for each row, of its roles and columns that are not absent."""
        records = []
        for rows in self.batches:
            if rows.only_settles:
                continue
            columns = dict(zip(rows.names, rows.values.T, strict=True))
            for (at, name), (place, level) in product(enumerate(rows.names), enumerate(rows.levels)):
                columns[name, level] = rows.quantiles[:, at, place]
            columns |= {role: getattr(rows, field) for role, field in ROLE_FIELDS.items()}
            for row in range(len(rows)):
                cells = {name: column[row] for name, column in columns.items() if column is not None}
                cells = {
                    name: c.as_py() if isinstance(c, pa.Scalar) else c.item() for name, c in cells.items()
                }
                record = {name: cell for name, cell in cells.items() if _is_there(cell)}
                records.append(
                    record | {role: to_text(record[role]) for role in TIME_ROLES if role in record}
                )
        return records

    def column(self, name):
        return [record.get(name) for record in self.records]

    @property
    def lines(self):
        return [line for rows in self.batches for line in rows.lines.tolist()]

    @property
    def rejects(self):
        return [reject for rows in self.batches for reject in rows.rejects]

    @property
    def settling(self):
        """The outcomes that are offered to rounds which the log already has."""
        return Result(
            [evolve(rows, only_settles=False) for rows in self.batches if rows.only_settles]
        ).records

    @property
    def skipped(self):
        return sum(rows.skipped for rows in self.batches)

    @property
    def notices(self):
        return [notice for rows in self.batches for notice in rows.notices]

    @property
    def roles(self):
        return next((rows for rows in self.batches if len(rows)), self.batches[0]).roles


def _is_there(cell):
    return cell is not None and cell is not False and not (isinstance(cell, float) and math.isnan(cell))


@pytest.fixture
def gather():
    return Result


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    """Read a source, or the contents of a file, keeping the error with the rows before it."""
    monkeypatch.chdir(tmp_path)

    def attempt(
        source,
        name="in.csv",
        *,
        problem="forecast",
        stored=None,
        by_time=False,
        experts=(),
        streams=(),
        **options,
    ):
        if isinstance(source, str | bytes) and source != "-":
            (tmp_path / name).write_bytes(source.encode() if isinstance(source, str) else source)
            source = name
        roles = Roles(**{key: options.pop(key) for key in fields_dict(Roles) if key in options})
        batches, log = [], {"by_time": by_time, "experts": experts, "streams": lambda: streams}
        try:
            dialect = Dialect(**options)
            for rows in read(source, problem=problem, roles=roles, stored=stored, dialect=dialect, **log):
                batches.append(rows)
        except InputError as error:
            return Result(batches, error.message)
        return Result(batches)

    return attempt


@pytest.fixture
def load(attempt):
    """Read what must be faultless."""

    def load(*args, **options):
        result = attempt(*args, **options)
        assert (result.error, result.rejects) == (None, [])
        return result

    return load


@pytest.fixture
def block_bytes(monkeypatch):
    """Set the size of the blocks in which text is read."""
    return lambda size: monkeypatch.setattr("saol_es.inputs.formats.lines.BLOCK_BYTES", size)
