"""Giving cells their types, and noting the rows in which one has none."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc
from attrs import evolve

from saol_es.inputs.cell_faults import CellFaults
from saol_es.inputs.cells import Cells
from saol_es.inputs.columns.refusal import refuse_doubtful_table
from saol_es.inputs.columns.survey import Survey
from saol_es.inputs.columns.times import is_horizon
from saol_es.inputs.faults import Fault, listed, quoted
from saol_es.inputs.features import NO_ARM, FeatureReader, accidental_arms
from saol_es.inputs.names import as_word, folded
from saol_es.inputs.request import NO_LOG, Request
from saol_es.inputs.rows import ROLE_FIELDS, SUBJECT_ROLES, TIME_ROLES, Rows, is_there
from saol_es.inputs.table.quantile_columns import with_quantiles
from saol_es.inputs.time_columns import TimeColumns
from saol_es.inputs.values import keys
from saol_es.inputs.values.arrays import (
    Column,
    canonical,
    codes_of,
    from_texts,
    is_present,
    only_where,
    to_floats,
)
from saol_es.inputs.values.mixed import NOT_TEXT, Reader, floats_of, text_parts, texts_of
from saol_es.inputs.values.numbers import NOT_A_NUMBER, NumberReader
from saol_es.inputs.values.texts import read_flags, read_labels, read_names, read_texts
from saol_es.model.events import Bools, Floats
from saol_es.model.names import is_feature
from saol_es.model.options import Option

_NAMELESS = Fault(
    ("is in a column with no name. Name it, or choose the others with ", Option("columns"), ".")
)
_NO_ROUND = Fault("does not say which round the row belongs to.")
_NOT_FINITE = Fault("is not a finite number. Leave the cell empty if there is no such bound.")
_SKIPPED_HOUR = Fault(
    (
        "does not exist, as the clock goes forward and skips that hour. If the times ignore summer time, "
        "give their offset, like ",
        Option("timezone", "+01:00"),
        "; otherwise remove the row, or set it aside with ",
        Option("rejects", True),
        ".",
    )
)
_KEYS = (
    ("model", "models", keys.read_models),
    ("level", "row_levels", keys.read_levels),
    ("fold", "folds", keys.read_models),
)


def text_readers(problem: str) -> dict[str, Reader]:
    """The roles that hold text in a problem, and how each is read."""
    readers: dict[str, Reader] = dict.fromkeys(("id", *SUBJECT_ROLES), read_texts)
    if problem == "classification":
        readers |= {"outcome": read_labels, "decision": read_labels}
    elif problem in ("experts", "bandit"):
        readers["decision"] = read_names
    return readers


def numeric_roles(problem: str) -> set[str]:
    return {"outcome", "decision", "propensity", "value"} - text_readers(problem).keys()


class Converter:
    """Converts the batches of one source. Unless it is a feed, some rows show how to read the others."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.numbers = NumberReader(request.dialect.decimal, request.missing)
        self._text_readers = text_readers(request.problem)
        self._is_judged = request.log is NO_LOG or request.keys_only
        self._faults = CellFaults()
        self._times = TimeColumns(request, self.numbers, self._faults)

    def convert(self, cells: Cells) -> Rows:
        """The rows that are neither faulty nor blank, and a reject for the first fault of each other."""
        size, self._faults.columns = len(cells.lines), []
        cells, models = self._wanted(cells)
        rows = self._typed(cells)
        if len(rows) and not self._is_judged:
            self._judge(cells, rows)
        self._note_accidental_arms(cells, rows)
        is_skipped = self._note_unplaced(cells, rows)
        rejects = self._faults.rejects(cells, rows)
        keep = _is_given(rows, ("times", "outcomes", "ids", "streams", "series", "decisions", "propensities"))
        keep[[*rejects, *np.flatnonzero(is_skipped)]] = False
        rows = evolve(
            rows if keep.all() else rows.take(np.flatnonzero(keep)),
            rejects=tuple(sorted((*cells.rejects, *rejects.values()), key=lambda reject: reject.line)),
            skipped=size - len(cells.lines) + int(is_skipped.sum()),
            nameable=(*cells.header, *models) if rows.models is not None else (),
        )
        return with_quantiles(rows, self.request.bounds(cells.header), self.request)

    def _wanted(self, cells: Cells) -> tuple[Cells, list[str]]:
        """The rows of the kinds that are used and the models that are not left out, and all models' names."""
        request, is_used, models = self.request, np.ones(len(cells.lines), np.bool_), []
        for _, column in cells.parts("kind"):
            is_used &= keys.is_of_kind(
                column, ("quantile", "point", *("mean", "median") * cells.is_target_data)
            )
        for _, column in (
            cells.parts("model") if request.chosen or request.ignored() or cells.roles.decision else ()
        ):
            codes, names = codes_of(keys.read_models(column)[0])
            models = names.to_pylist()
            wanted = set(map(folded, [*(request.chosen or models), cells.roles.decision or ""]))
            wanted -= set(map(folded, request.ignored()))
            is_used &= np.array([*(folded(model) in wanted for model in models), True])[codes]
        return cells if is_used.all() else cells.take(np.flatnonzero(is_used)), models

    def _typed(self, cells: Cells) -> Rows:
        request, roles = self.request, {role for role, _ in cells.assigned}
        values = dict(cells.parts("value")) | cells.values
        if not request.is_feed:
            in_roles = [column for role in numeric_roles(request.problem) for _, column in cells.parts(role)]
            own = (
                column for name, column in cells.values.items() if not (is_feature(name) and cells.has_types)
            )
            self.numbers.survey(text_parts([*in_roles, *own]))
        fields = {
            name: self._role(cells, role)
            for role, name in ROLE_FIELDS.items()
            if role in roles - {*TIME_ROLES}
        }
        for role, name, read in _KEYS:
            for part in cells.parts(role):
                fields[name], faults = read(part[1])
                self._faults.note(*part, faults)
        fields = self._times.read(cells, fields)
        features = FeatureReader(self.numbers, has_types=cells.has_types)
        matrix = self._convert_values(cells, values, features).T
        return Rows(
            source=request.source,
            unit=cells.unit,
            lines=cells.lines,
            names=tuple(values),
            values=matrix,
            named=None if "value" in roles else self._named(cells, matrix, fields.get("outcomes")),
            categories=features.categories,
            roles=cells.roles,
            notices=tuple(self._notices(cells)),
            progress=cells.progress,
            **fields,
        )

    def _judge(self, cells: Cells, rows: Rows) -> None:
        """Refuse a table by its first rows. Words among numbers are only typos."""
        pairs, texts = zip(rows.names, rows.values.T, strict=True), dict[str, Column]()
        numbers = {name: values for name, values in pairs if not is_feature(name)}
        if rows.roles.outcome and isinstance(rows.outcomes, np.ndarray):
            numbers[rows.roles.outcome] = rows.outcomes
        for name, column in cells.parts("spare") + [
            part for part in cells.parts(*SUBJECT_ROLES) if is_horizon(part[0])
        ]:
            values, faults = floats_of(column, self.numbers.read, NOT_A_NUMBER)
            numbers, texts = (
                (numbers, texts | {name: column}) if faults else (numbers | {name: values}, texts)
            )
        for name, column, faults in self._faults.columns:
            words = sum(fault is NOT_A_NUMBER for fault in faults.values())
            if name in numbers and words >= max(2, len(rows) / 2) and np.isnan(numbers[name]).all():
                texts[name] = column
                del numbers[name]
        refuse_doubtful_table(Survey(cells, rows, numbers, texts, self.request))
        self._note_unfilled(cells, rows, "stream", "" in self.request.log.streams())
        self._note_unfilled(cells, rows, "series", False)
        self._is_judged = True

    def _note_unfilled(self, cells: Cells, rows: Rows, role: str, may_be_unnamed: bool) -> None:
        names = getattr(rows, ROLE_FIELDS[role])
        if names is None or rows.named is not None or may_be_unnamed or not names[0].is_valid:
            return
        is_named = is_present(names)
        if 2 * is_named.sum() < len(rows) and is_named.sum() == len(codes_of(names)[1]):
            cause = f"follows the only row of a {role}, as merged cells do. Fill in each row's {role}."
            self._faults.note_where(cells.parts(role), ~is_named, Fault(cause, is_ambiguity=True))

    def _notices(self, cells: Cells) -> Iterator[str]:
        request = self.request
        yield from self._times.notices
        for name in request.ignored() if not cells.roles.issued else ():
            if as_word(name) in request.usual_names("issued") and name in cells.header:
                yield (
                    f"{quoted(name)} is left out, so forecasts may learn from outcomes that came after their "
                    "issue, and then score better than they could have."
                )
        used = {name for name, _ in cells.assigned.values()}.union(request.ignored())
        bounds = request.bounds(cells.header).items()
        if unused := [name for name, bound in bounds if bound.level is None and name not in used]:
            yield f"Left out, as parameters or as bounds that do not give their level: {listed(unused)}."

    def _convert_values(self, cells: Cells, columns: dict[str, Any], features: FeatureReader) -> Floats:
        has_features = self.request.problem in ("regression", "classification")
        read = partial(self.numbers.read, takes_truth=has_features)
        by_column, bounds = np.empty((len(columns), len(cells.lines))), self.request.bounds(cells.header)
        for values, (name, column) in zip(by_column, columns.items(), strict=True):
            is_own = is_feature(name)
            values[:], faults = (
                features.read(name, column) if is_own else floats_of(column, read, NOT_A_NUMBER)
            )
            self._faults.note(name, column, faults)
            if name in bounds:
                self._faults.note_where([(name, column)], np.isinf(values), _NOT_FINITE)
        for column in cells.nameless:
            self._faults.note_where([("", column)], is_present(texts_of(column, read_names)[0]), _NAMELESS)
        return canonical(by_column)

    def _named(self, cells: Cells, values: Floats, outcomes: Any) -> Bools | None:
        """Only in a record with no values does it matter which names are there as nulls."""
        if cells.names_of is None:
            return None
        named: Bools = ~np.isnan(values) & np.array([not is_feature(name) for name in cells.values], bool)
        is_empty = ~named.any(axis=1) & bool(cells.values)
        if self.request.is_feed and outcomes is not None and self.request.problem != "bandit":
            # A feed with a fixed schema sends its outcomes with null forecasts, and may send them early.
            is_empty &= ~is_there(outcomes)
        for row in np.flatnonzero(is_empty).tolist():
            names = cells.names_of(row)
            named[row] = [name in names and not is_feature(name) for name in cells.values]
        return named

    def _role(self, cells: Cells, role: str) -> Any:
        parts = cells.parts(role)
        name, column = parts[0]
        if role in SUBJECT_ROLES:
            streams, by_part = keys.read_streams(parts)
            for part, faults in zip(parts, by_part, strict=True):
                self._faults.note(*part, faults)
            return streams
        if role in self._text_readers:
            converted, faults = texts_of(column, self._text_readers[role])
            if role == "outcome" and self.request.missing:
                is_missing = to_floats(pc.is_in(converted, from_texts(self.request.missing))) == 1
                converted = only_where(converted, is_present(converted) & ~is_missing)
        elif role == "correction":
            flags, faults = floats_of(column, read_flags, NOT_TEXT)
            converted = flags == 1
        else:
            read = partial(self.numbers.read, takes_truth=role == "outcome")
            numbers, faults = floats_of(column, read, NOT_A_NUMBER)
            converted = canonical(numbers.copy())
        self._faults.note(name, column, faults)
        return converted

    def _note_accidental_arms(self, cells: Cells, rows: Rows) -> None:
        """A table is stopped, as all its rows are alike. Text in such a column is told the same way out."""
        fault = Fault(NO_ARM, is_ambiguity=not self.request.is_feed)
        for name, is_doubted in accidental_arms(cells, rows, self.request):
            for faults in (faults for other, _, faults in self._faults.columns if other == name):
                faults |= {row: Fault(NO_ARM) for row in faults if faults[row] is NOT_A_NUMBER}
            self._faults.note_where([(name, cells.values[name])], is_doubted, fault)

    def _note_unplaced(self, cells: Cells, rows: Rows) -> Bools:
        """Note the rows that no round can hold, and return which of them are only to be passed over."""
        is_skipped = np.zeros(len(rows), np.bool_)
        if (
            rows.times is not None
            and rows.second_times is not None
            and (rows.times > rows.second_times).any()
        ):
            # Exports with a row for each hour of the clock leave the hour that it skips empty.
            never, is_filled = (
                rows.times > rows.second_times,
                _is_given(rows, ["outcomes"]) | self.request.keys_only,
            )
            self._faults.note_where(cells.parts("time"), never & is_filled, _SKIPPED_HOUR)
            is_skipped |= never & ~is_filled
        if rows.models is not None:
            is_unnamed = _is_given(rows, ()) & ~is_present(rows.models)
            self._faults.note_where(cells.parts("model"), is_unnamed, Fault("names no model."))
        if rows.models is not None or cells.parts("kind"):
            is_unplaced = ~_is_given(evolve(rows, values=rows.values[:, :0]), ("ids", "times"))
            if cells.parts("kind"):
                is_skipped |= is_unplaced  # Such as a hub's forecasts of a season's peak.
            elif is_unplaced.any():
                is_faulty = is_unplaced & _is_given(rows, ["outcomes"])
                self._faults.note_where(cells.parts("time") or cells.parts("id"), is_faulty, _NO_ROUND)
        return is_skipped


def _is_given(rows: Rows, fields: Sequence[str]) -> Bools:
    """Whether each row has a value, or any of these fields."""
    given = np.zeros(len(rows), np.bool_)
    for name in fields:
        if (column := getattr(rows, name)) is not None and not given.all():
            given |= is_there(column)
    return given if given.all() else given | ~np.isnan(rows.values).all(axis=1)
