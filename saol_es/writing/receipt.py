"""What became of some rows of input."""

from typing import Any, Self

from attrs import asdict, define, field

from saol_es.display import Displayed, View
from saol_es.display.view import listed
from saol_es.inputs.rows import Roles
from saol_es.model.events import Counts, Ints
from saol_es.model.options import Option, Phrase, spelled

_COUNTS = (
    "rows",
    "added",
    "settled",
    "corrected",
    "repeats",
    "superseded",
    "pruned",
    "undecided",
    "unmatched",
    "parked",
    "rejected",
    "skipped",
    "wild",
    *Counts._fields,
)
_NAMES = ("columns", "features", "new_columns", "new_streams", "new_series")
_LISTS = (*_NAMES, "remarks")
_WARNINGS: dict[str, Phrase] = {
    "wild": (
        "Wild outcomes lie far from every forecast, and were scored as they stand. If they are a code such "
        "as -999, make the log again with ",
        Option("missing"),
        ", or correct them.",
    ),
    "superseded": (
        "Superseded rows have an outcome that a later revision replaced, and changed nothing. To go back to "
        "one, send it with ",
        Option("corrections", True),
        ", and with no earlier known time.",
    ),
    "pruned": (
        "Rows that fall in the pruned part of the log were taken as repeats, and not compared. Any new round "
        "or revised outcome among them is not in the log.",
    ),
    "unmatched": ("Unmatched outcomes are for no round of the log, and were passed over.",),
    "expired": (
        "Expired rounds waited too long for their outcomes. One that comes now is still scored, but teaches "
        "as if its round were decided anew. To wait longer, raise ",
        Option("max_pending"),
        ".",
    ),
    "untaught": ("Untaught rounds had values so wild that the rule did not learn from them.",),
    "corrected_late": (
        "Late corrections count in the scores, but the outcomes that they replace had been learned already. "
        "`saol change LOG --relearn` would learn from them.",
    ),
}
_NAMES_SHOWN = 12
_NO_ROLES = Roles()


@define
class Receipt(Displayed):
    """What became of some rows, once they were committed.

    Attributes:
        rows: How many were read, apart from those `skipped` as being of another kind.
        added: New rounds. Those with nothing to decide from are also counted as `undecided`.
        settled, corrected: Earlier rounds that got their first outcome, and another.
        repeats: Rows that the log held already. The `superseded` ones have an outcome that was since revised,
            and the `pruned` ones were taken for pruned rounds, whose values cannot be compared.
        unmatched: Outcomes in a table of their own that found no round, and were passed over.
        parked, rejected: Outcomes that wait for their decisions, and records that were set aside.
        wild: Outcomes so far from every forecast that they are likely a glitch, or a code like -999.
        expired, untaught: Rounds that are no longer awaited, and outcomes that the rule set aside as wild.
        corrected_late: Corrections that came after their outcome was learned. `change(relearn=True)` learns
            from them.
        roles, columns: Which of the source's columns is which, and its experts, inputs or arms.
        features: Those of a bandit.
        new_columns, new_streams, new_series: Those that joined a log which had others.
        respelled: The log's own spelling of each name that the source spells another way.
        timing: When the outcomes of backtested rounds were learned from, in plain words.
        notices: Sentences on how the source was read, and on any change that the log made for it.
            `remarks` has the same, with their options not yet spelled for Python or for the command.
        progress, asked, rejected_lines: Of one batch: the share of the source read, the rounds of rows with
            no outcome, and the lines that were set aside.
        source, opened: Of one batch too: its source, and by stream the row there of each new round.

    >>> with saol_es.open(":memory:") as ledger:
    ...     rows = [{"id": "r1", "gam": 61.2, "y": 62.4}]
    ...     ledger.ingest(rows).added, ledger.ingest(rows).repeats
    (1, 1)
    """

    rows: int = 0
    added: int = 0
    undecided: int = 0
    settled: int = 0
    corrected: int = 0
    repeats: int = 0
    superseded: int = 0
    pruned: int = 0
    unmatched: int = 0
    parked: int = 0
    rejected: int = 0
    skipped: int = 0
    wild: int = 0
    expired: int = 0
    untaught: int = 0
    corrected_late: int = 0
    roles: Roles = _NO_ROLES
    columns: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    new_columns: tuple[str, ...] = ()
    new_streams: tuple[str, ...] = ()
    new_series: tuple[str, ...] = ()
    respelled: dict[str, str] = field(factory=dict)
    timing: str | None = None
    remarks: tuple[str | Phrase, ...] = ()
    progress: float | None = None
    asked: dict[str, list[int]] = field(factory=dict, repr=False)
    opened: dict[str, Ints] = field(factory=dict, repr=False, eq=False)
    source: str = field(default="", repr=False, eq=False)
    rejected_lines: tuple[int, ...] = field(default=(), repr=False)

    def __add__(self, later: Self) -> Self:
        sums: dict[str, Any] = {name: getattr(self, name) + getattr(later, name) for name in _COUNTS + _LISTS}
        sums |= {name: tuple(dict.fromkeys(sums[name])) for name in _LISTS if getattr(later, name)}
        return type(self)(
            **sums,
            roles=later.roles if later.columns or not self.columns else self.roles,
            respelled=self.respelled | later.respelled,
            timing=later.timing or self.timing,
            progress=later.progress,
        )

    @property
    def notices(self) -> tuple[str, ...]:
        return tuple(spelled(remark, for_python=True) for remark in self.remarks)

    def as_dict(self) -> dict[str, Any]:
        """The receipt as JSON can hold it."""
        assigned = {} if self.roles is _NO_ROLES else asdict(self.roles)
        roles = {role: name for role, name in assigned.items() if isinstance(name, str) and role != "assumed"}
        facts = {name: getattr(self, name) for name in (*_COUNTS, *_NAMES, "respelled", "timing")}
        return facts | {"notices": tuple(map(spelled, self.remarks)), "roles": roles}

    def view(self) -> View:
        facts = self.as_dict()
        respelled = [f"{given} as {own}" for given, own in self.respelled.items()]
        shown = {"roles": listed(facts["roles"]) or None}
        shown |= {name: _some(facts[name]) for name in _NAMES}
        shown |= {"taken": _some(tuple(respelled)), "timing": self.timing}
        shown |= {name: facts[name] for name in _COUNTS if facts[name] or name in ("rows", "added")}
        return View("Receipt", shown, notes=[*self.remarks, *self._warnings()])

    def warnings(self) -> list[str]:
        """Sentences on counts that call for a look."""
        return list(map(spelled, self._warnings()))

    def _warnings(self) -> list[Phrase]:
        return [warning for count, warning in _WARNINGS.items() if getattr(self, count)]


def _some(names: tuple[str, ...]) -> str | None:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "") or None
