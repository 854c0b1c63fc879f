"""All that is known of a source before it is read."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property

import numpy as np
from attrs import evolve, field, frozen

from saol_es.inputs.columns.layouts import IN_FORECASTS, USUAL, Bound, bounds_among
from saol_es.inputs.dialect import Dialect
from saol_es.inputs.faults import quoted
from saol_es.inputs.names import folded
from saol_es.inputs.rows import SUBJECT_ROLES, Roles
from saol_es.model.errors import InputError
from saol_es.model.events import OUTCOME, Floats
from saol_es.model.options import Option
from saol_es.model.settings import Settings

# The roles that an option can give to a column.
ASSIGNABLE = (
    *("value", "model", "level"),
    *("outcome", "time", "id", "stream", "series", "decision", "propensity"),
    *("issued", "known", "lead", "fold"),
)


@frozen(kw_only=True)
class LogFacts:
    """What the reader of a whole table must know of the log that it goes into."""

    settings: Settings = field(factory=lambda: Settings(delay=0))
    # Whether the table is what `combine` decides, whose outcomes cannot be known yet.
    is_future: bool = False
    keeps_order: bool = False
    streams: Callable[[], Collection[str]] = tuple
    series_of: Callable[[str], Collection[str]] = lambda stream: ()
    columns_of: Callable[[str], Collection[str]] = lambda stream: ()
    # The newest records of one of its streams.
    recent: Callable[[], Floats] = lambda: np.empty((0, OUTCOME))

    @property
    def by_time(self) -> bool:
        """Whether the timing goes by the clock, so that a table with only times is put in their order."""
        settings = self.settings
        goes_by_clock = settings.calendar or settings.delay_microseconds or settings.assumes_timing
        return bool(goes_by_clock) and settings.format > 1 and not self.keeps_order


# For a feed, or a table that is read again: it is taken as it comes, and no column is doubted.
NO_LOG = LogFacts()


@frozen(kw_only=True, slots=False)
class Request:
    source: str = ""
    unit: str = "line"
    problem: str
    # The roles that the user gives now, and those that the log remembers.
    roles: Roles
    stored: Roles = field(factory=Roles)
    dialect: Dialect
    # The folded names of the log's experts or features, which stay so whatever they are called.
    experts: frozenset[str] = frozenset()
    # The features that a bandit's log already has, which never become arms.
    features: Collection[str] = ()
    levels: tuple[float, ...] = ()
    # Whether the log has series, or could begin with them. In any other, `unique_id` names streams.
    pools: bool = True
    log: LogFacts = NO_LOG
    # Whether each record stands alone, as a broker's messages do.
    is_feed: bool = False
    is_pipe: bool = False
    # Of one of several sources: the name of its model if it names none, whether it is in a team's folder of
    # a hub, whether any is a hub's, and whether any has the outcomes.
    is_one_of_several: bool = False
    file_model: str | None = None
    is_of_team: bool = False
    is_beside_hub: bool = False
    is_beside_outcomes: bool = False
    # Columns that only its path holds, as in store=7/part-0.parquet.
    partitions: Mapping[str, str] = field(factory=dict)
    # Whether to read only the columns that put the rows in order.
    keys_only: bool = False

    def __attrs_post_init__(self) -> None:
        applies = {
            "outcome": self.has_outcome,
            "series": self.is_forecast,
            "features": self.problem == "bandit",
        }
        for role in applies:
            if getattr(self.roles, role) and not applies[role]:
                raise InputError(Option(role), f" does not apply to the problem {self.problem}.")
        for name in self.roles.ignore:
            if folded(name) in _named_by(evolve(self.roles, columns=None)):
                cause = f" leaves out {quoted(name)}, to which another option gives a role. Give only one."
                raise InputError(Option("ignore"), cause)
        forecasts = [self.roles.value or "", *(self.roles.columns or ())]
        if self.roles.outcome and folded(self.roles.outcome) in map(folded, forecasts):
            cause = f" both name {quoted(self.roles.outcome)}. Give the outcomes a name of their own."
            raise InputError(
                Option("value" if self.roles.value else "columns"), " and ", Option("outcome"), cause
            )
        if self.is_feed and (self.roles.model or self.roles.value or self.roles.level or self.roles.fold):
            raise InputError(
                "a feed's record must hold all of a round, so it can have no column of models, levels or "
                'folds. Write it like {"id": "a17", "gam": 61.2, "gbm": 63.0}, or use `saol ingest`.'
            )

    @property
    def has_outcome(self) -> bool:
        return self.problem not in ("experts", "convex")

    @property
    def is_forecast(self) -> bool:
        return self.problem == "forecast"

    @cached_property
    def selection(self) -> Roles:
        """What is chosen, left out, a feature or missing. What the user asks now overrides the stored."""
        given, stored = self.roles, self.stored
        left_out = [name for name in stored.ignore if folded(name) not in _named_by(given)]
        return Roles(
            columns=stored.columns if given.columns is None else given.columns,
            features=dict.fromkeys([*stored.features, *given.features]),
            ignore=dict.fromkeys([*left_out, *given.ignore]),
            missing=given.missing or stored.missing,
        )

    @property
    def panel_role(self) -> str:
        """The role of a column by which another tool tells a panel's series apart."""
        return "series" if self.pools and self.is_forecast else "stream"

    def bounds(self, names: Collection[str]) -> dict[str, Bound]:
        """The columns that belong to an expert. One that the log or the user calls an expert stays one."""
        found = bounds_among(tuple(names), self.levels) if self.is_forecast else {}
        own = self.experts.union(map(folded, self.selection.columns or ())) if found else ()
        return {name: bound for name, bound in found.items() if folded(name) not in own}

    def place(self, line: int) -> str:
        return f"{self.source}, {self.unit} {line}"

    def usual_names(self, role: str) -> tuple[str, ...]:
        """The names that give a column a role when neither the user nor the log names one, best first."""
        # A log that has chosen its columns has passed over the rest, and its rounds must keep their keys.
        is_settled = self.stored.columns is not None and role in ("time", *SUBJECT_ROLES)
        further = (*IN_FORECASTS.get(role, ()), *["unique_id"] * (role == self.panel_role))
        applies = {
            "outcome": self.has_outcome,
            "propensity": self.problem == "bandit",
            "fold": role == "fold" and not self.is_feed and self.stored == Roles(),
        }
        names = (*USUAL.get(role, ()), *(further if self.is_forecast and not is_settled else ()))
        return names if applies.get(role, True) else ()

    def expected_names(self) -> set[str]:
        """Folded names that mark a row as the header."""
        usual = (name for role in ASSIGNABLE for name in self.usual_names(role))
        return _named_by(self.roles) | _named_by(self.stored) | set(usual)


def _named_by(roles: Roles) -> set[str]:
    """The folded names of all the columns that are given a use."""
    named = [name for role in ASSIGNABLE if (name := getattr(roles, role))]
    return set(map(folded, [*named, *",".join(named).split(","), *(roles.columns or ()), *roles.features]))
