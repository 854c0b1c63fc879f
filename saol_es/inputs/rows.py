"""Batches of input rows: parsed and typed, but not yet matched against the log."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from attrs import asdict, evolve, field, frozen
from attrs.converters import optional

from saol_es.inputs.values.arrays import from_numpy, is_present
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, Bools, Floats, Ints
from saol_es.model.names import FEATURE_MARK, is_feature
from saol_es.model.options import Option, Phrase, as_phrase

# The field of Rows that holds the column of each role.
ROLE_FIELDS = {
    "id": "ids",
    "stream": "streams",
    "series": "series",
    "time": "times",
    "issued": "issued",
    "known": "known",
    "outcome": "outcomes",
    "decision": "decisions",
    "propensity": "propensities",
    "correction": "corrections",
}
LEAD_UNITS = ("mo", "w", "d", "h", "min")
TIME_ROLES = ("time", "issued", "known")
# The roles that say what a row is about, each of which may have several columns.
SUBJECT_ROLES = ("stream", "series")
# With the roles whose columns are gone once the table is read.
READ_FIELDS = ROLE_FIELDS | {"model": "models", "level": "row_levels", "fold": "folds"}
PER_ROW = (
    "lines",
    "origins",
    "known_is_date",
    "rounds",
    "values",
    "quantiles",
    "named",
    *READ_FIELDS.values(),
    "second_times",
)
# An origin is the number of a source, shifted by this many bits, plus a line of that source.
LINE_BITS = 40


def _texts(given: object) -> tuple[str, ...]:
    """One name or marker, or several. A frame's column may be named by a number."""
    are_several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(str(one).strip() for one in (given if are_several else [given]))  # type: ignore[attr-defined]


def _split(names: str | Iterable[object]) -> tuple[str, ...]:
    return _texts(names.split(",") if isinstance(names, str) else names)


def _joined(names: str | Iterable[object] | None) -> str | None:
    return None if names is None else ",".join(_texts(names)) or None


@frozen(kw_only=True)
class Roles:
    """Which column of a source is which. None means that it is not assigned.

    `stream`, `series` and `time` can name several columns, as "store,item" or as a list.
    """

    outcome: str | None = None
    time: str | None = field(default=None, converter=_joined)
    id: str | None = None
    stream: str | None = field(default=None, converter=_joined)
    series: str | None = field(default=None, converter=_joined)
    decision: str | None = None
    propensity: str | None = None
    issued: str | None = None
    known: str | None = None
    # The column of how far ahead each forecast looks, with what it counts; and that of a backtest's folds.
    lead: str | None = None
    lead_unit: str | None = None
    fold: str | None = None
    # In a long table: the columns of the expert's name, of its forecast, and of that quantile's level.
    model: str | None = None
    value: str | None = None
    level: str | None = None
    columns: tuple[str, ...] | None = field(default=None, converter=optional(_split))
    # In `bandit`, the columns that describe a request, and are no arms.
    features: tuple[str, ...] = field(default=(), converter=_split)
    ignore: tuple[str, ...] = field(default=(), converter=_split)
    # What the columns of numbers hold in place of a missing one, such as -999.
    missing: tuple[str, ...] = field(default=(), converter=_texts)
    # No option, but found in a hub's forecasts: how long after its time an outcome is still unknown.
    lag_seconds: int = 0
    # No option either: what was assumed, where issue or known times had to be filled in.
    assumed: str | None = None

    def __attrs_post_init__(self) -> None:
        for role in (*ROLE_FIELDS, "model", "value", "level", "lead", "fold"):
            if not isinstance(name := getattr(self, role, None), str | None):
                advice = " For an 80% interval, give quantiles=[0.1, 0.9]." * (role == "level")
                raise InputError(
                    Option(role), f" takes a column's name as text, not {type(name).__name__}.{advice}"
                )
        if self.lead_unit not in (None, *LEAD_UNITS):
            raise InputError(Option("lead_unit"), f" must be one of {', '.join(LEAD_UNITS)}.")

    def overlaid(self, other: Self) -> Self:
        """These roles, but for those that the other assigns."""
        return evolve(self, **{role: name for role, name in asdict(other, recurse=False).items() if name})

    @property
    def subject(self) -> list[str]:
        """The columns that name a row's stream, and then those that name its series."""
        return [name for names in (self.stream, self.series) if names for name in names.split(",")]


@frozen
class Reject:
    """A record that cannot be taken."""

    line: int
    cause: Phrase = field(converter=as_phrase)
    # The record as the source has it.
    text: str = ""
    place: str | None = None
    # Whether the fault is the whole source's, so that setting such records aside would lose good data.
    is_ambiguity: bool = False
    # The record's own, where they could be read. Erasing and pruning go by them.
    stream: str | None = None
    time: float | None = None

    @property
    def error(self) -> InputError:
        return InputError(*self.cause, place=self.place)

    @property
    def reason(self) -> str:
        """As in: losses.csv, line 42, column "gbm": 1.7 is outside [0, 1]."""
        return self.error.message


def taken_from(column: Any, rows: Ints) -> Any:
    if isinstance(column, pa.Array):
        return column.take(from_numpy(rows))
    if isinstance(column, list):
        return [column[row] for row in rows]
    # The first is quicker, but it copies all of an array that is not laid out by rows.
    return column.take(rows, axis=0) if column.flags.c_contiguous else column[rows]


def is_there(column: Any) -> Bools:
    return is_present(column) if isinstance(column, pa.Array) else ~np.isnan(column)


@frozen(kw_only=True, eq=False)
class Rows:
    """Rows of a source, one for each round or outcome. A missing number is ABSENT, and missing text null."""

    source: str
    # What `lines` counts: "line", "row", "message", or "item" in a call.
    unit: str = "line"
    # These always rise. Where rows were put in order or come from several sources, they only count the
    # rows, and `origins` says where each came from, among `sources` such as "jan.csv, line".
    lines: Ints
    origins: Ints | None = None
    sources: Sequence[str] = ()
    # The experts or features, as the source names them. `values` has a row for each row.
    names: tuple[str, ...]
    values: Floats
    # The experts' quantiles, by row, name and level. An expert can have these and no value.
    levels: tuple[float, ...] = ()
    quantiles: Floats | None = None
    # Each of these is None where the source has no such column.
    ids: pa.StringArray | None = None
    # The numbers of the rounds that a caller named.
    rounds: Floats | None = None
    # A table's names are coded. Where rows were sorted, their batches share one dictionary.
    streams: pa.StringArray | pa.DictionaryArray | None = None
    series: pa.StringArray | pa.DictionaryArray | None = None
    times: Floats | None = None
    issued: Floats | None = None
    known: Floats | None = None
    # Whether that is the start of a bare date, which may yet turn out to mean its end.
    known_is_date: Bools | None = None
    # Text in `classification`, and numbers elsewhere.
    outcomes: Floats | pa.StringArray | None = None
    # Text in `classification`, `experts` and `bandit`, and numbers elsewhere.
    decisions: Floats | pa.StringArray | None = None
    propensities: Floats | None = None
    # A bandit's features are among the `names`, marked. These are the texts of the categories, by code.
    categories: Mapping[float, str] = field(factory=dict)
    # Whether each record says that it revises an outcome.
    corrections: Bools | None = None
    # For records, which have no header: which of the names each one has, even with no value.
    named: Bools | None = None
    # These are gone once the table is read. In a long table: each row's model, and its level or ABSENT.
    models: pa.DictionaryArray | None = None
    row_levels: Floats | None = None
    folds: pa.DictionaryArray | None = None
    # Each row's time on the second pass of an hour that the clock repeats, and ABSENT in any other hour.
    second_times: Floats | None = None
    # True of a table of outcomes that is joined to forecasts. Such a table also covers times that nobody
    # forecast, so its rows settle the rounds that the log holds, and the rest are passed over.
    only_settles: bool = False
    # After the last of those: the origins of the outcomes that were joined to no forecast.
    unjoined: Ints | None = None
    # The roles as they were found in the source, and the records among these that did not parse.
    roles: Roles = field(factory=Roles)
    rejects: tuple[Reject, ...] = ()
    # For the receipt: how many of the source's rows were passed over, and sentences on how it was read.
    skipped: int = 0
    notices: tuple[str | Phrase, ...] = ()
    # The zone in which the times were read, if the source, the user or the log names one.
    zone: str | None = None
    # How much of the source has been read, from 0 to 1, where that is known.
    progress: float | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def stream_and_time(self, row: int) -> tuple[str | None, float | None]:
        time = None if self.times is None or np.isnan(self.times[row]) else float(self.times[row])
        return None if self.streams is None else self.streams[row].as_py(), time

    def line(self, row: int) -> int:
        """The row's line in its own source."""
        return int(self.lines[row] if self.origins is None else self.origins[row] % (1 << LINE_BITS))

    @property
    def are_choices(self) -> Bools:
        """For each name, whether it is an expert or an arm, and not a feature."""
        return np.array([not is_feature(name) for name in self.names], bool)

    @property
    def lines_as_read(self) -> Ints:
        """Where the rows stood before sorting numbered them anew, with the source if there are several."""
        return self.lines if self.origins is None else self.origins

    @property
    def moments(self) -> Floats:
        """When each round was issued, which is at its time if nothing else is said."""
        times = np.full(len(self), ABSENT) if self.times is None else self.times
        return times if self.issued is None else np.where(np.isnan(self.issued), times, self.issued)

    def place(self, row: int, column: str | None = None) -> str:
        if self.unit == "item":
            return (
                self.source
                + f", item {row + 1}" * (len(self) > 1)
                + (f', "{column.removeprefix(FEATURE_MARK)}"' if column else "")
            )
        own = f"{self.source}, {self.unit}"
        source = own if self.origins is None else self.sources[self.origins[row] >> LINE_BITS]
        within = f', column "{column.removeprefix(FEATURE_MARK)}"' if column else ""
        return f"{source} {self.line(row)}{within}"

    def take(self, rows: Ints) -> Self:
        rows = np.asarray(rows, np.int64)
        present = {name: column for name in PER_ROW if (column := getattr(self, name)) is not None}
        return evolve(self, **{name: taken_from(column, rows) for name, column in present.items()})

    def where(self, is_kept: Bools) -> Self:
        return self if is_kept.all() else self.take(np.flatnonzero(is_kept))

    def keys(self) -> Self:
        """The rows without their forecasts."""
        nothing: dict[str, Any] = dict.fromkeys(("quantiles", "named", "models", "row_levels"))
        return evolve(self, **nothing, names=(), levels=(), values=np.empty((len(self), 0)))

    def remarks(self) -> list[Self]:
        """What was rejected, skipped or noticed, if anything, as a batch with no rows."""
        if not (self.rejects or self.skipped or self.notices):
            return []
        return [evolve(self.take(self.lines[:0]).keys(), progress=None)]

    def without_remarks(self) -> Self:
        return evolve(self, rejects=(), skipped=0, notices=())

    def traced(self, sources: list[str]) -> Self:
        """The rows alone, with origins by which they can be mixed with those of the other `sources`."""
        if sources[-1:] != [own := f"{self.source}, {self.unit}"]:
            sources.append(own)
        origins = self.lines + ((len(sources) - 1) << LINE_BITS)
        return evolve(self.without_remarks(), origins=origins, sources=sources, named=None)
