"""Giving cells their types, and noting the rows in which one has none."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from attrs import evolve

from saol_es.inputs.cells import Cells
from saol_es.inputs.columns.refusal import refuse_doubtful_table
from saol_es.inputs.columns.survey import Survey
from saol_es.inputs.faults import Fault, Faults, faults_where, listed, quoted
from saol_es.inputs.names import as_word, folded
from saol_es.inputs.request import NO_LOG, Request
from saol_es.inputs.rows import READ_FIELDS, ROLE_FIELDS, SUBJECT_ROLES, TIME_ROLES, Rows, is_there
from saol_es.inputs.table.quantile_columns import with_quantiles
from saol_es.inputs.time_columns import TimeColumns
from saol_es.inputs.values import keys
from saol_es.inputs.values.arrays import Column, by_column, codes_of, is_present
from saol_es.inputs.values.features import read_feature
from saol_es.inputs.values.numbers import NOT_A_NUMBER, NumberReader
from saol_es.inputs.values.texts import read_flags, read_labels, read_names, read_texts
from saol_es.model.events import Bools
from saol_es.model.names import is_feature
from saol_es.model.options import Option

Parser = Callable[[Column], tuple[Any, Faults]]

_NAMELESS = Fault(
    ("is in a column with no name. Name it, or choose the others with ", Option("columns"), ".")
)
_NOT_FINITE = Fault("is not a finite number. Leave the cell empty if there is no such bound.")
_SKIPPED_HOUR = Fault(
    (
        "does not exist, as the clock goes forward and skips that hour. If the times ignore summer time, "
        "give their offset, like ",
        *(Option("timezone", "+01:00"), "; otherwise remove the row, or set it aside with "),
        *(Option("rejects", True), "."),
    )
)
_NO_ARM = (
    *("would make this column an arm. If it describes the request, name it in ", Option("features")),
    *(', or nest it in an object "features". Else leave it out with ', Option("ignore")),
    *(", or name all the arms with ", Option("columns"), "."),
)


def text_readers(problem: str, missing: Collection[str] = ()) -> dict[str, Parser]:
    """The roles that hold text in a problem, and how each is read."""
    readers: dict[str, Parser] = dict.fromkeys(("id", *SUBJECT_ROLES), read_texts)
    if problem == "classification":
        readers |= {"outcome": partial(read_labels, missing=missing), "decision": read_labels}
    elif problem in ("experts", "bandit"):
        readers["decision"] = read_names
    return readers


def numeric_roles(problem: str) -> set[str]:
    return {"outcome", "decision", "propensity", "value"} - text_readers(problem).keys()


class Converter:
    """Converts the batches of one source. Unless it is a feed, some rows show how to read the others."""

    def __init__(self, request: Request) -> None:
        self._request, self.numbers = (
            request,
            NumberReader(request.dialect.decimal, request.selection.missing),
        )
        self._is_judged = request.log is NO_LOG or request.keys_only
        self._times: TimeColumns | None = None
        self._parsers: dict[str, Parser] = {
            "outcome": partial(self.numbers.read, takes_truth=True),
            **dict.fromkeys(("decision", "propensity"), self.numbers.read),
            **{
                role: read
                for role, read in text_readers(request.problem, request.selection.missing).items()
                if role not in SUBJECT_ROLES
            },
            **dict.fromkeys(("model", "fold"), keys.read_models),
            "level": keys.read_levels,
            "correction": read_flags,
        }

    def convert(self, all_cells: Cells) -> Rows:
        """The rows that are neither faulty nor blank, and a reject for the first fault of each other."""
        request, cells = self._request, _wanted(all_cells, self._request)
        rows = self._typed(cells)
        if len(rows) and not self._is_judged:
            self._is_judged = True
            with np.errstate(all="ignore"):  # The numbers have yet to be checked.
                refuse_doubtful_table(Survey(cells, rows, request, self.numbers))
            _note_unfilled(cells, rows, request)
        is_skipped = _note_unplaced(cells, rows, request)
        rejects = cells.faulty_rows(rows)
        keep = _has_any(rows, "time", "outcome", "id", *SUBJECT_ROLES, "decision", "propensity") & ~is_skipped
        keep[list(rejects)] = False
        rows = evolve(
            rows.where(keep),
            rejects=tuple(sorted((*cells.rejects, *rejects.values()), key=lambda reject: reject.line)),
            skipped=len(all_cells.lines) - len(cells.lines) + int(is_skipped.sum()),
        )
        return with_quantiles(rows, request.bounds(cells.header), request)

    def _typed(self, cells: Cells) -> Rows:
        request, values = self._request, dict(cells.parts("value", "expert"))
        if not request.is_feed:
            numeric = cells.parts("expert", *numeric_roles(request.problem))
            self.numbers.survey(cell for name, cell in numeric if not (is_feature(name) and cells.has_types))
        fields: dict[str, Any] = {"zone": request.dialect.timezone, "categories": {}}
        for role, parse in self._parsers.items():
            for named in cells.parts(role):
                fields[READ_FIELDS[role]] = cells.parsed(named, parse)
        for role in filter(cells.parts, SUBJECT_ROLES):
            parts = cells.parts(role)
            readers = {"horizon": keys.read_horizons} if len(parts) > 1 else {}
            names = [cells.parsed(named, readers.get(named[0], keys.read_keys)) for named in parts]
            fields[READ_FIELDS[role]] = keys.joined_keys(names)
        if times := cells.parts(*TIME_ROLES):
            self._times = self._times or TimeColumns(request, self.numbers, *times[0])
            fields |= self._times.read(cells, fields)
        rows = Rows(
            source=request.source,
            unit=cells.unit,
            lines=cells.lines,
            names=tuple(values),
            values=by_column(len(cells.lines), len(values)),
            roles=cells.roles,
            notices=(*(self._times.notices if self._times else ()), *_notices(cells, request)),
            progress=cells.progress,
            **fields,
        )
        self._fill_values(cells, rows, fields["categories"])
        return evolve(rows, named=None if cells.parts("value") else _named(cells, rows, request))

    def _fill_values(self, cells: Cells, rows: Rows, categories: dict[float, str]) -> None:
        request, bounds = self._request, self._request.bounds(cells.header)
        takes_truth, strangers = request.problem in ("regression", "classification"), {}
        for values, named in zip(rows.values.T, cells.parts("value", "expert"), strict=True):
            name, column = named
            if is_feature(name):
                values[:], faults = read_feature(
                    column, name, self.numbers, categories, has_types=cells.has_types
                )
            else:
                values[:], faults = self.numbers.read(column, takes_truth=takes_truth)
            if name in bounds:
                faults |= faults_where(np.isinf(values), _NOT_FINITE)
            if _is_new_arm(name, cells, request):
                faults = {
                    row: Fault(_NO_ARM) if fault is NOT_A_NUMBER else fault for row, fault in faults.items()
                }
                strangers[name] = column, ~np.isnan(values)
            cells.note(named, faults)
        is_real = bool(strangers) and _are_real_plays(cells, rows, request)
        for name, (column, is_given) in strangers.items():
            # A table is stopped, as all its rows are alike.
            cells.note((name, column), faults_where(is_given & is_real, Fault(_NO_ARM, not request.is_feed)))
        for named in cells.parts("nameless"):
            cells.note(named, faults_where(is_present(read_names(named[1])[0]), _NAMELESS))


def _wanted(cells: Cells, request: Request) -> Cells:
    """The rows of the kinds that are used, and of the models that are not left out."""
    kinds, is_used = ("quantile", "point", *("mean", "median") * cells.is_target_data), np.True_
    for _, column in cells.parts("kind"):
        is_used = _are_among(column, kinds, or_missing=False)
    for _, column in cells.parts("model"):
        if request.selection.columns:
            is_used = is_used & _are_among(
                column, [*request.selection.columns, cells.roles.decision or ""], or_missing=True
            )
        if request.selection.ignore:
            is_used = is_used & ~_are_among(column, request.selection.ignore, or_missing=False)
    return cells if is_used.all() else cells.take(np.flatnonzero(is_used))


def _are_among(column: Column, names: Iterable[str], *, or_missing: bool) -> Any:
    (codes, texts), wanted = codes_of(keys.read_keys(column)[0]), set(map(folded, names))
    return np.array([*(folded(text) in wanted for text in texts.to_pylist()), or_missing])[codes]


def _notices(cells: Cells, request: Request) -> Iterator[str]:
    for name in request.selection.ignore if not cells.roles.issued else ():
        if as_word(name) in request.usual_names("issued") and name in cells.header:
            yield (
                f"{quoted(name)} is left out, so forecasts may learn from outcomes that came after their "
                "issue, and then score better than they could have."
            )
    bounds, used = (
        request.bounds(cells.header),
        dict(cells.parts(*cells.columns)).keys() | request.selection.ignore,
    )
    if unused := [name for name, bound in bounds.items() if bound.level is None and name not in used]:
        yield f"Left out, as parameters or as bounds that do not give their level: {listed(unused)}."


def _named(cells: Cells, rows: Rows, request: Request) -> Bools | None:
    """Only in a record with no values does it matter which names are there as nulls."""
    if cells.names_of is None:
        return None
    is_choice = rows.are_choices
    named: Bools = ~np.isnan(rows.values) & is_choice
    is_empty = ~named.any(axis=1) & bool(rows.names)
    if request.is_feed and rows.outcomes is not None and request.problem != "bandit":
        # A feed with a fixed schema sends its outcomes with null forecasts, and may send them early.
        is_empty &= ~is_there(rows.outcomes)
    for row in np.flatnonzero(is_empty).tolist():
        named[row] = list(map(set(cells.names_of(row)).__contains__, rows.names))
    return np.asarray(named & is_choice)


def _is_new_arm(name: str, cells: Cells, request: Request) -> bool:
    is_open = request.problem == "bandit" and request.selection.columns is None and not cells.parts("value")
    return is_open and not is_feature(name) and folded(name) not in request.experts


def _are_real_plays(cells: Cells, rows: Rows, request: Request) -> Bools:
    """Only a simulation knows every arm's loss. No feed is one, nor a row with a reward or an offer."""
    is_arm = rows.are_choices
    arms, lacks_loss = np.array(rows.names, object)[is_arm], np.isnan(rows.values[:, is_arm])
    is_real = request.is_feed | (
        np.zeros(len(rows), bool) if rows.outcomes is None else is_there(rows.outcomes)
    )
    for row in np.flatnonzero(~is_real & lacks_loss.any(axis=1) & ~lacks_loss.all(axis=1)).tolist():
        is_real[row] = cells.names_of and not set(cells.names_of(row)).isdisjoint(arms[lacks_loss[row]])
    return is_real


def _note_unfilled(cells: Cells, rows: Rows, request: Request) -> None:
    for role in ("series",) if "" in request.log.streams() else SUBJECT_ROLES:
        names = getattr(rows, ROLE_FIELDS[role])
        if names is None or rows.named is not None or not names.null_count or not names[0].is_valid:
            continue
        if len(rows) - names.null_count == len(names.drop_null().unique()) < len(rows) / 2:
            cause = f"follows the only row of a {role}, as merged cells do. Fill in each row's {role}."
            cells.refuse(role, ~is_present(names), Fault(cause, is_ambiguity=True))


def _note_unplaced(cells: Cells, rows: Rows, request: Request) -> Bools:
    """Note the rows that no round can hold, and return which of them are only to be passed over."""
    is_skipped = np.zeros(len(rows), np.bool_)
    if rows.times is not None and rows.second_times is not None:
        # Exports with a row for each hour of the clock leave the hour that it skips empty.
        never, is_filled = rows.times > rows.second_times, _has_any(rows, "outcome") | request.keys_only
        cells.refuse("time", never & is_filled, _SKIPPED_HOUR)
        is_skipped = never & ~is_filled
    if rows.models is not None and rows.models.null_count:
        cells.refuse("model", _has_any(rows) & ~is_present(rows.models), Fault("names no model."))
    if cells.parts("kind"):
        is_skipped |= ~_has_any(rows.keys(), "id", "time")  # Such as a hub's forecasts of a season's peak.
    elif rows.models is not None:
        is_faulty = ~_has_any(rows.keys(), "id", "time") & _has_any(rows, "outcome")
        role = "time" if cells.parts("time") else "id"
        cells.refuse(role, is_faulty, Fault("does not say which round the row belongs to."))
    return is_skipped


def _has_any(rows: Rows, *roles: str) -> Bools:
    """Whether each row has a value, or a cell in any of these roles."""
    given = np.zeros(len(rows), np.bool_)
    for role in roles:
        if (column := getattr(rows, ROLE_FIELDS[role])) is not None and not given.all():
            given |= is_there(column)
    return given if given.all() else given | ~np.isnan(rows.values).all(axis=1)
