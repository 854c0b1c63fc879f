"""How other tools lay out their tables, as data: the names that give roles, and those that mark bounds."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from saol_es.model.setting_values import rounded_level

# By role, the names that give a column that role when the user names none, best first.
USUAL = {
    "outcome": ("y", "outcome"),
    "time": ("time", "timestamp", "datetime", "date"),
    "id": ("id",),
    "stream": ("stream",),
    "propensity": ("propensity",),
    "correction": ("correction",),
}
# Further names in tables of forecasts. Elsewhere these may well be features.
IN_FORECASTS = {
    "time": ("ds", "target_end_date", "target_date", "valid_time"),
    "series": ("series",),
    "issued": ("issued", "cutoff", "issued_at", "issue_time", "issue_date", "reference_date", "origin_date"),
    "known": ("known", "known_at"),
    "fold": ("fold", "window", "cv_fold", "cv_window"),
}
IN_LONG_TABLES = {
    "model": ("model_id", "model"),
    "value": ("value",),
    "level": ("output_type_id", "quantile", "quantile_level", "level"),
}
HUB_LEVEL, HUB_MODEL, HUB_VERSION = "output_type_id", "model_id", "as_of"


class Layout(NamedTuple):
    """A table has this layout if it has all of the `marks`. Patterns match whole names."""

    marks: set[str]
    roles: Mapping[str, tuple[str, ...]] = {}
    # The columns that name a stream together, and those that say nothing of use.
    streams: str = "(?!)"
    passed_over: str = "(?!)"
    # For a table of the future, which has no outcomes and does not say when it was made: its outcome's name.
    later_outcome: str | None = None
    # The column that tells a panel's series apart, if it is not `unique_id`.
    panel: tuple[str, ...] = ()


_HUB_ROLES = IN_LONG_TABLES | {"issued": (*IN_FORECASTS["issued"], "forecast_date")}
_HUB_SERIES = "age_group|location|target"
_HUB_ASIDES = "forecast_date|origin_date|index|level_0|row|row_nr"
_AUTOGLUON_ROLES = {"outcome": ("y", "outcome", "target")}

HUB = Layout({"output_type", HUB_LEVEL, "value"}, _HUB_ROLES | {"kind": ("output_type",)}, ".*", _HUB_ASIDES)
TARGET_DATA = Layout(
    set(),
    {"outcome": ("oracle_value", "observation", "value"), "known": (HUB_VERSION,), "kind": ("output_type",)},
    _HUB_SERIES,
)
PLAIN = Layout(set())
LAYOUTS = (
    HUB,
    # The COVID-19 hubs that came before the hubverse.
    Layout(
        {"forecast_date", "target_end_date", "type", "quantile", "value"},
        _HUB_ROLES | {"kind": ("type",)},
        "location|target",
        "location_name",
    ),
    # Nixtla's libraries, melted and as they come.
    Layout({"unique_id", "ds", HUB_MODEL, "value"}, IN_LONG_TABLES, later_outcome="y"),
    Layout({"unique_id", "ds"}, later_outcome="y"),
    # A hub's point forecasts.
    Layout({HUB_MODEL, "value"}, _HUB_ROLES, _HUB_SERIES, _HUB_ASIDES),
    # AutoGluon's predictions, of several models and of one.
    Layout(
        {"item_id", "timestamp", "model", "mean"},
        _AUTOGLUON_ROLES | {"value": ("mean",)},
        later_outcome="target",
        panel=("item_id",),
    ),
    Layout({"item_id", "timestamp"}, _AUTOGLUON_ROLES, later_outcome="target", panel=("item_id",)),
    # Prophet's predictions, with the parts of each.
    Layout(
        {"ds", "yhat", "trend"},
        passed_over=r"trend|cap|floor|\w+_terms|extra_regressors_\w+|daily|weekly|monthly|yearly|holidays",
    ),
)


def layout_of(words: Collection[str]) -> Layout:
    return next((layout for layout in LAYOUTS if all(mark in words for mark in layout.marks)), PLAIN)


class Bound(NamedTuple):
    """A column that belongs to an expert, and is none itself."""

    expert: str
    # A quantile's level, POINT, or None for a parameter or for a bound that does not give its level.
    level: float | None


# The level under which an expert's point forecast stands among its quantiles.
POINT = 0.0
# The expert whose columns carry no name, as AutoGluon's and R's do not.
UNNAMED_EXPERT = "forecast"

_STEM, _PERCENT, _LEVEL = r"(?:(?P<expert>.+?)[-_. ])?", r"(?P<percent>\d\d?(?:\.\d+)?)", r"(?P<level>0\.\d+)"
# Each pattern, with the pattern of a column that must stand beside it, in which {} is the expert's name.
_BOUNDS = [
    (re.compile(pattern, re.ASCII | re.IGNORECASE), beside)
    for pattern, beside in (
        # Nixtla's gam-lo-80 and R's "Lo 80". R and SQL turn hyphens into points or underscores.
        (rf"{_STEM}(?P<side>lo|hi)[-_. ]{_PERCENT}", None),
        # Nixtla's gam_ql0.9 and gam-ql0.9, darts' gam_q0.900, AutoGluon's 0.9, and our own gam-q0.9.
        (rf"(?:{_STEM}ql?)?{_LEVEL}", None),
        # TimeGPT-q-90.
        (r"(?P<expert>.+)-q-(?P<cut_off>\d\d?)", None),
        (rf"(?P<expert>.+)-q[-_. ]{_PERCENT}", None),
        # sktime's ("y", 0.9, "lower").
        (rf"{_STEM}(?P<coverage>0\.\d+)[_ ](?P<side>lo|up)(?:wer|per)", None),
        (r"(?P<expert>.+)-(?P<median>median)", "{}"),
        (r"(?P<expert>.+)[-_. ](?P<median>median)", r"{}[-_. ](?:lo|hi|ql?)[-_. ]?[\d.]+"),
        (r"(?P<point>mean|point[_. ]forecast)", r"q?0\.\d+|(?:lo|hi)[-_. ][\d.]+"),
        # Prophet's yhat_lower, and its like.
        (rf"{_STEM}(?:lower|upper|lwr|upr)(?:[-_. ]?(?:bound|limit|ci|\d\d))?|.+[-_.](?:lo|hi)", None),
        (r"(?:.+[-_. ])?(?:(?:interval|ci|pi)[-_. ]width|std[-_. ]?(?:err|error|dev))|mean_se", None),
        # The parameters of neuralforecast's distributions, and of darts'.
        (r"(?P<expert>.+)-(?:loc|scale|df|logits|log_mu|total_count)", None),
        (r"(?P<expert>.+)-(?:lambda|weight|mu|std|total_count|probs)-\d+", "{}"),
        (r"(?P<expert>.+)_(?P<point>mu)", "{}_(?:sigma|b|beta)"),
        (r"(?P<expert>.+)_(?:sigma|b|beta)", "{}_mu"),
        (r"(?P<expert>.+)_(?:r|k|gamma)", "{}_(?:p|lambda|xzero)"),
        (r"(?P<expert>.+)_(?:p|lambda|xzero)", "{}_(?:r|k|gamma)"),
    )
]


@lru_cache(maxsize=1 << 10)
def bounds_among(names: tuple[str, ...], levels: tuple[float, ...] = ()) -> dict[str, Bound]:
    """The columns of a table of forecasts that belong to an expert. `levels` are those that the log has.

    >>> bounds_among(("gam", "gam-lo-80", "gam-scale", "ensemble-median"))
    {'gam-lo-80': Bound(expert='gam', level=0.1), 'gam-scale': Bound(expert='gam', level=None)}
    """
    found, lines = {}, "\n".join(names)
    for name in names:
        for parts, beside in _readings(name):
            expert = parts.get("expert", UNNAMED_EXPERT)
            if not beside or re.search(f"(?im)^(?:{beside.format(re.escape(expert))})$", lines):
                found[name] = Bound(expert, _level(parts, names, levels))
                break
    return found


@lru_cache(maxsize=1 << 14)
def _readings(name: str) -> list[tuple[dict[str, str], str | None]]:
    matches = ((match, beside) for pattern, beside in _BOUNDS if (match := pattern.fullmatch(name)))
    return [
        ({key: part for key, part in match.groupdict().items() if part}, beside) for match, beside in matches
    ]


def _level(parts: Mapping[str, str], names: Collection[str], levels: Collection[float]) -> float | None:
    if "point" in parts or "median" in parts:
        return POINT if "point" in parts else 0.5
    share = float(parts.get("level") or parts.get("coverage") or 0) or float(parts.get("percent", 0)) / 100
    if "side" in parts:
        share = 0.5 - share / 2 if parts["side"].lower() == "lo" else 0.5 + share / 2
    if "cut_off" in parts:
        # TimeGPT cuts a level off at whole percents, so that 0.025 and 0.975 are q-2 and q-97.
        percent = int(parts["cut_off"])
        has_mirror = [f"{parts['expert']}-q-{total - percent}" in names for total in (99, 100)]
        share = (percent + 0.5 * (has_mirror == [True, False])) / 100
        share = next((level for level in levels if int(100 * level) == percent), share)
    return rounded_level(share) or None
