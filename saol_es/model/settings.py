"""The settings of a log, which its hashes cover."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Self

import msgpack
from attrs import asdict, fields, frozen

from saol_es.model import plugins
from saol_es.model.errors import ConflictError, DamagedLogError, InputError
from saol_es.model.events import PAIRED, PLAIN, Layout
from saol_es.model.limits import MAX_COLUMNS, MAX_PENDING
from saol_es.model.problems import PROBLEMS, ProblemType
from saol_es.model.setting_values import FORMATS, normalised
from saol_es.model.times import span_text

DEFAULT_FORECAST = ("forecast", "coin-betting", "default")
DEFAULT_BANDIT = ("bandit", "none", "default")
# Ridge regression keeps a square matrix for each interval.
MAX_RIDGE_COLUMNS = 1_000

_USUAL_PENDING = 4_096
# Format 1 stores every other setting. These are stored only where they differ from their defaults, as any
# later one must be, so that adding one changes no log's hash.
_SINCE_FORMAT_3 = ("series", "timezone", "relearned")
_NOT_IN_FORMAT_1 = ("format", "calendar", "assumes_timing", "quantiles", "expert_quantiles", *_SINCE_FORMAT_3)


@frozen(init=False, kw_only=True)
class Settings:
    """Everything that the reducer's arithmetic depends on. Options are checked, and the rest filled in.

    Args:
        problem: "forecast", "experts", "regression", "classification", "convex" or "bandit".
        loss, meta, learner: The loss and the rule, by name. `revision` picks an older form of the rule.
        together: Decide this many rounds, or a calendar "1d" or "1w", before learning from any of them.
        delay: Learn this late: a number of rounds, or a span such as "3d".
        quantiles: Levels to issue beside the point forecast.

    The manual's page on problems and rules lists the others.

    >>> settings = saol_es.Settings(meta="none", learner="mlpol", together="1d")
    >>> settings.loss, settings.calendar
    ('square', '1d')
    """

    problem: str = "forecast"
    loss: str = "square"
    meta: str = "coin-betting"
    learner: str = "default"
    seed: int = 0
    together: int = 1
    delay: int = 0
    delay_microseconds: int = 0
    max_pending: int = _USUAL_PENDING
    # The least and the greatest loss.
    bounds: tuple[float, float] | None = None
    quantile: float = 0.5
    # Whether the default forecast may correct its convex mix.
    offset: bool = True
    # Whether to follow one interval, drawn by weight, instead of their average.
    draw: bool = False
    # The convex problem's domain: a ball about the origin, or a box with one range for all coordinates.
    domain: str = "ball"
    radius: float = 1.0
    box: tuple[float, float] = (0.0, 1.0)
    # Fixed-Share and Exp3.S tune their share and rate for this many switches, unless given them.
    switches: int = 1
    share: float | None = None
    rate: float | None = None
    revision: int = 1
    # A plugin's revision, or 0 for a built-in learner or loss.
    learner_revision: int = 0
    loss_revision: int = 0

    # New logs have the newest format. In format 1, events have no issue or known times, no column leaves,
    # and an outcome whose round has expired teaches nothing.
    format: int = 1
    # "1d" or "1w", where rounds are decided together by the calendar.
    calendar: str = ""
    # Whether no timing was given, so that a backtest with only times takes the safe reading of them.
    assumes_timing: bool = False
    quantiles: tuple[float, ...] = ()
    # Whether each expert may give its own quantiles at those levels.
    expert_quantiles: bool = False
    # Whether a stream holds several series, which learn together.
    series: bool = False
    # The zone of the log's calendar. Before format 3, that was a note outside the chain.
    timezone: str = ""
    # How often it was asked to learn its corrected history again.
    relearned: int = 0

    def __init__(self, **options: Any) -> None:
        chosen = _completed(normalised(options))
        for name, place in _misplaced(chosen).items():
            raise InputError(f"{name} applies only {place}. Leave it out.")
        self.__attrs_init__(**chosen)

    @property
    def problem_type(self) -> ProblemType:
        return PROBLEMS[self.problem]

    @property
    def layout(self) -> Layout:
        if self.problem == "forecast":
            is_extended = self.series or self.timezone not in ("", "UTC")
            return _forecast_layout(self.quantiles, self.expert_quantiles, is_extended)
        return PAIRED if PROBLEMS[self.problem].is_paired else PLAIN

    @property
    def rule(self) -> tuple[str, str, str]:
        return self.problem, self.meta, self.learner

    def newest_revision(self, format: int = FORMATS[-1]) -> int:
        return _newest_revision(self.to_mapping(), format)

    def upgraded(self) -> Self:
        """The same choices, under the rule that a new log would have for them."""
        if (self.problem, self.learner, self.share, self.rate) == ("bandit", "exp3s", None, None):
            kept = ("problem", "seed", "together", "delay", "max_pending", "timezone")
            return type(self)(**{name: self.options()[name] for name in kept})
        return self.changed(revision=self.newest_revision())

    @property
    def max_columns(self) -> int:
        has_ridge = self.learner == "ridge" or (self.problem_type.has_features and not self.learner_revision)
        return MAX_RIDGE_COLUMNS if has_ridge or self.rule == DEFAULT_BANDIT else MAX_COLUMNS

    @property
    def cuts_days(self) -> bool:
        """Whether an assumed day is cut into groups. A panel's is large for its width, and stays whole."""
        return self.assumes_timing and not self.series

    @property
    def lets_columns_leave(self) -> bool:
        """Ridge's matrix, and a plugin's state, have no part that belongs to one column alone."""
        is_separable = self.learner != "ridge" and not self.learner_revision
        return self.format > 1 and self.problem == "forecast" and is_separable

    def require(self, **options: Any) -> None:
        """Refuse options that contradict these settings."""
        given = normalised(options)
        if self.problem == "bandit":
            _imply_bandit(given, self.format)
        for name, value in given.items():
            if value != getattr(self, name):
                raise ConflictError(
                    f"the log has {self._contrast(name, options)}. Leave the option out, or record a change "
                    "of settings with `saol change`."
                )

    def _contrast(self, name: str, options: Mapping[str, Any]) -> str:
        if name in ("together", "calendar", "delay", "delay_microseconds", "assumes_timing"):
            asked = (f"{key} {options[key]}" for key in ("together", "delay") if options.get(key) is not None)
            held = "together {together} and delay {delay}".format_map(self.options())
            return f"{'the default timing' if self.assumes_timing else held}, not {' and '.join(asked)}"
        return f"{name} {getattr(self, name)}, not {options[name]}"

    def options(self) -> dict[str, Any]:
        """The settings under the names, and in the spellings, that users give them."""
        shown = asdict(self, recurse=False) | {
            "together": self.calendar or self.together,
            "delay": span_text(self.delay_microseconds) if self.delay_microseconds else self.delay,
        }
        return {
            name: value for name, value in shown.items() if name not in ("calendar", "delay_microseconds")
        }

    def changed(self, **options: Any) -> Self:
        """The options given, with every choice here that still applies. A change takes the newest format."""
        given = normalised(options)
        if all(value == getattr(self, name) for name, value in given.items()):
            return self
        usual = Settings(problem=self.problem, meta=self.meta)
        kept = {name: value for name, value in asdict(self).items() if value != getattr(usual, name)}
        kept |= {name: getattr(self, name) for name in ("problem", "meta", "assumes_timing", "revision")}
        kept.pop("format", None)
        if any(
            given.get(name, getattr(self, name)) != getattr(self, name)
            for name in ("problem", "meta", "learner")
        ):
            del kept["revision"]
        if self.bounds == (0.0, 1.0) and self.problem == "bandit" and "learner" in given:
            kept.pop("bounds", None)  # Those of Exp3.S, unless others were given.
        for kind in given.keys() & {"learner", "loss"}:
            kept.pop(f"{kind}_revision", None)
        if given.keys() & {"together", "delay", "series"} and self.max_pending == _room(
            self.together + self.delay, bool(self.delay_microseconds or self.series)
        ):
            kept.pop("max_pending", None)
        for name in _misplaced(_completed(kept | given)):
            kept.pop(name, None)
        return type(self)(**kept | given)

    def to_mapping(self) -> dict[str, Any]:
        """The settings as a log or an export stores them."""
        return {
            name: value
            for name, value in sorted(asdict(self).items())
            if name not in _NOT_IN_FORMAT_1 or value != _DEFAULTS[name]
        }

    @classmethod
    def from_mapping(cls, stored: Mapping[Any, Any]) -> Self:
        """Take stored settings. Their plugins need not be registered."""
        left_out = {name: _DEFAULTS[name] for name in _NOT_IN_FORMAT_1}
        return cls(**left_out | {str(name): value for name, value in stored.items()})

    def to_bytes(self) -> bytes:
        return bytes(msgpack.packb(self.to_mapping()))

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        try:
            stored = msgpack.unpackb(packed, use_list=False)
        except (ValueError, TypeError, msgpack.UnpackException):
            stored = None
        if not isinstance(stored, dict):
            raise DamagedLogError("the log's settings cannot be decoded. Restore the log from a backup.")
        try:
            return cls.from_mapping(stored)
        except InputError as error:
            raise InputError(
                f"the log has settings that this release does not know: {error.message} "
                "It may come from a later release, so upgrade saol-es. The log is untouched."
            ) from None


_DEFAULTS = {field.name: field.default for field in fields(Settings)}


@lru_cache(maxsize=64)
def _forecast_layout(levels: tuple[float, ...], has_expert_quantiles: bool, is_extended: bool) -> Layout:
    return Layout(levels=levels, has_expert_quantiles=has_expert_quantiles, is_extended=is_extended)


def _newest_revision(chosen: Mapping[str, Any], format: int) -> int:
    """Each format has brought a revision of the default forecast rule, and format 3 one of a few others."""
    if (chosen["problem"], chosen["meta"], chosen["learner"]) == DEFAULT_FORECAST:
        return format
    has_screen = PROBLEMS[chosen["problem"]].has_features and not chosen["learner_revision"]
    return 2 if format > 2 and (has_screen or chosen["learner"] in ("ridge", "exp3s")) else 1


def _misplaced(chosen: Mapping[str, Any]) -> dict[str, str]:
    """The options that are set but would do nothing, each with where it does apply."""
    problem, domain = chosen["problem"], chosen.get("domain", "ball")
    is_convex, shares = problem == "convex", chosen["learner"] in ("fixed-share", "exp3s")
    places = {
        "quantile": (chosen["loss"] == "pinball", "to the pinball loss"),
        **dict.fromkeys(
            ("offset", "quantiles", "series"), (problem == "forecast", "to the forecast problem")
        ),
        "expert_quantiles": (chosen.get("quantiles"), "with quantiles"),
        "domain": (is_convex, "to the convex problem"),
        "radius": (is_convex and domain == "ball", "to the convex problem on a ball"),
        "box": (is_convex and domain == "box", "to the convex problem on a box"),
        **dict.fromkeys(("switches", "share", "rate"), (shares, "to learners fixed-share and exp3s")),
        "draw": (chosen["meta"] == "saol" and problem != "experts", "to meta saol, outside experts"),
    }
    if chosen["format"] < 3:
        places |= dict.fromkeys(_SINCE_FORMAT_3, (False, "from format 3 on"))
    if chosen["format"] == 1:
        places |= dict.fromkeys(_NOT_IN_FORMAT_1, (False, "from format 2 on"))
    return {
        name: place
        for name, (applies, place) in places.items()
        if not applies and chosen.get(name, _DEFAULTS[name]) != _DEFAULTS[name]
    }


def _completed(chosen: dict[str, Any]) -> dict[str, Any]:
    """Fill in the defaults that depend on other options."""
    problem = chosen.setdefault("problem", "forecast")
    problem_type, is_new = PROBLEMS[problem], chosen.setdefault("format", FORMATS[-1]) > 1
    if problem == "bandit":
        # The options of Exp3.S ask for it.
        chosen.setdefault("learner", "exp3s" if chosen.keys() & {"switches", "share", "rate"} else "default")
        _imply_bandit(chosen, chosen["format"])
    meta = chosen.setdefault("meta", "none" if problem == "bandit" else "coin-betting")
    if meta == "saol":
        chosen.setdefault("learner", problem_type.papers_learner)
        chosen.setdefault("draw", problem_type.has_labels)
    if meta == "saol" or problem_type.needs_bounds(chosen.get("learner", "default")):
        chosen.setdefault("bounds", (0.0, 1.0))
    if "quantile" in chosen and problem == "forecast":
        chosen.setdefault("loss", "pinball")
    if "box" in chosen and problem == "convex":
        chosen.setdefault("domain", "box")
    chosen.setdefault("assumes_timing", is_new and problem == "forecast")
    _resolve(chosen, "learner", problem_type.learners)
    _resolve(chosen, "loss", problem_type.losses)
    if chosen["loss_revision"] and not problem_type.is_numeric:
        raise InputError(f"a loss of your own fits forecast and regression, not {problem}.")
    newest = _newest_revision(chosen, chosen["format"])
    if chosen.setdefault("revision", newest) > newest:
        known = " or ".join(map(str, range(1, newest + 1)))
        raise InputError(f"revision must be {known} for this rule, not {chosen['revision']}.")
    waiting = chosen.get("together", 1) + chosen.get("delay", 0)
    if waiting > 1 and chosen.get("series"):
        raise InputError(
            "a count of rounds would run across the series, and let one learn from another's future. "
            "Give together and delay as spans of time, like 1d, or keep the series as streams."
        )
    room = _room(waiting, bool(chosen.get("delay_microseconds") or chosen.get("series")))
    if chosen.setdefault("max_pending", room) < waiting:
        raise InputError(
            f"together and delay keep {waiting} rounds waiting, but max_pending is {chosen['max_pending']} "
            f"(and at most {MAX_PENDING}), so they would expire."
        )
    return chosen


def _room(waiting: int, is_open_ended: bool) -> int:
    """A span of time, or one time of many series, may hold any number of rounds."""
    return MAX_PENDING if is_open_ended else min(max(_USUAL_PENDING, 2 * waiting), MAX_PENDING)


def _imply_bandit(chosen: dict[str, Any], format: int) -> None:
    if chosen.get("meta", "none") != "none":
        raise InputError(
            f"meta {chosen['meta']} cannot run on a bandit: Theorem 3 of the paper shows that no algorithm "
            "is strongly adaptive under bandit feedback. Leave meta out, to run a tracking learner alone."
        )
    if format < 3 and chosen.get("learner") == "default":
        chosen["learner"] = "exp3s"


def _resolve(chosen: dict[str, Any], kind: str, built_in: Sequence[str]) -> None:
    """Settle the name and revision of the learner or the loss."""
    name, revision = chosen.setdefault(kind, built_in[0]), f"{kind}_revision"
    if name in built_in:
        if chosen.setdefault(revision, 0):
            raise InputError(f"{name} is a built-in {kind}, so it takes no {revision}.")
    elif not chosen.get(revision):
        known = plugins.revisions(kind, name)
        if not known:
            raise InputError(
                f'"{name}" is not a {kind} for the {chosen["problem"]} problem. Choose from '
                f"{', '.join(built_in)}, or pass your own to saol_es.register first."
            )
        chosen[revision] = known[-1]
