"""The sets of options that would read a refused table. Each open question multiplies them by its answers.

None drops a column that may say when a forecast was made, since forecasts would then see their future.
"""

import re
from collections.abc import Mapping
from typing import Any

from saol_es.inputs.columns.doubts import (
    LEAD,
    OUTCOME_WORDS,
    POOR,
    SERIES_NAMES,
    TIMES,
    doubts_beside,
)
from saol_es.inputs.columns.layouts import IN_LONG_TABLES
from saol_es.inputs.columns.survey import Survey
from saol_es.inputs.columns.times import is_horizon
from saol_es.inputs.names import as_word
from saol_es.inputs.rows import TIME_ROLES
from saol_es.inputs.table.calendars import shifted

Choice = dict[str, Any]

_ISSUE_WORDS = re.compile(r"issue|base|origin|made|creat|run|init|vintage|cutoff|^forecast_?(date|time)")
_FEW, _MOST_CHOICES = 8, 16


class Choices:
    """Each question takes a choice as far as it is made, and gives the ways to go on from it."""

    def __init__(self, survey: Survey, doubts: Mapping[str, str]) -> None:
        self._survey, self._doubts, self._roles = survey, doubts, survey.rows.roles
        self._numbers = [name for name in survey.experts if name not in doubts]
        self._timing = [name for name in doubts if doubts[name] in (TIMES, LEAD)]
        self._others = [name for name in survey.cells.header if name in doubts and name not in self._timing]
        self._models = _named_as("model", self._others)
        self._keys = list(filter(self._is_key, self._others))

    def listed(self, *, lacks_outcome: bool) -> list[Choice]:
        choices = self._outcomes() if lacks_outcome else [{}]
        for question in (self._dates, self._leads, self._shapes, self._leaving_out):
            choices = [choice | answer for choice in choices for answer in question(choice)][:_MOST_CHOICES]
        return list(filter(None, choices))

    def _has(self, role: str, choice: Choice) -> Any:
        return choice.get(role) or getattr(self._roles, role)

    def _outcomes(self) -> list[Choice]:
        """Those named as such; else any of a few numbers; else a column of a few words, or one at an end."""
        survey, numbers, later = self._survey, self._numbers, self._survey.request.stored.outcome or "y"
        if (named := list(filter(OUTCOME_WORDS.search, numbers))) or len(numbers) < 2 or self._models:
            return [{"outcome": name} for name in named or [later]]
        if len(numbers) <= _FEW:
            return [{"outcome": name} for name in numbers]
        # Counts may be of what happened, so are no features.
        features = [name for name in numbers if (survey.columns[name] % 1 > 0).any()]
        labels = [
            {"problem": "classification", "outcome": name, "columns": features}
            for name in (self._others if features and not (self._keys or survey.request.experts) else ())
            if not survey.has_numbers(name) and 1 < survey.count(survey.columns[name]) <= _FEW
        ]
        return labels or [{"outcome": name} for name in (numbers[0], numbers[-1], later)]

    def _dates(self, choice: Choice) -> list[Choice]:
        dated = [name for name in self._timing if self._doubts[name] == TIMES]
        issues = [name for name in dated if _ISSUE_WORDS.search(as_word(name))]
        others = [name for name in dated if name not in issues]
        issued = {"issued": issues[0]} if issues and not self._roles.issued else {}
        answers = []
        for time in others if others and not self._roles.time else [None]:
            answer, rest = {"time": time} | issued if time else issued, [x for x in others if x != time]
            unfilled = [role for role in TIME_ROLES if rest and not self._has(role, answer)]
            answers += [answer | {role: rest[0]} for role in unfilled] or [answer]
        return answers

    def _leads(self, choice: Choice) -> list[Choice]:
        """A lead's units, each with the table's times as the forecasts' own, and as their issues."""
        survey, moments = self._survey, self._survey.rows.moments
        names = [name for name in (*self._timing, *self._roles.subject) if is_horizon(name)]
        if not (names and survey.has_numbers(names[0])) or self._is_timed(choice):
            return [{}]
        name, leads = names[0], survey.columns[names[0]]
        units = [word[0] for word in ("hour", "day", "week") if word in as_word(name)] or [
            "d",
            "w",
            "h",
            "mo",
        ]
        issued, time = self._has("issued", choice), self._roles.time
        ways: list[tuple[Choice, Any]] = [
            ({"lead": name, "lead_unit": unit}, moments) for unit in units if not issued
        ]
        for unit in units if issued or (time and not as_word(time).startswith(("target", "valid"))) else ():
            times = shifted(moments, leads, unit, survey.request.dialect.zone)
            ways.append(({"issued": issued or time, "lead": name, "lead_unit": unit}, times))
        if survey.has_numbers(outcome := self._has("outcome", choice)):
            # A time has one outcome, and outcomes that agree where two issues forecast it bear a reading out.
            keys = [survey.columns[key] for key in self._keys]
            sound = [
                way for way in ways if survey.has_one_outcome_each(survey.columns[outcome], *keys, way[1])
            ]
            ways = (
                [way for way in sound if survey.count(way[1]) < survey.count(moments, leads)] or sound or ways
            )
        return [answer for answer, _ in ways]

    def _is_timed(self, choice: Choice) -> bool:
        return sum(bool(self._has(role, choice)) for role in ("time", "issued", "lead")) > 1

    def _is_key(self, name: str) -> bool:
        """Whether a column may name series or models: most times have a row for most of its values."""
        survey, column = self._survey, self._survey.columns[name]
        times = [survey.rounds, *map(survey.columns.get, self._timing)]
        count, rounds, pairs = survey.count(column), survey.count(*times), survey.count(*times, column)
        is_timed = self._roles.time or rounds > 1
        return bool(
            (is_timed and pairs > rounds and (self._roles.model or pairs >= 0.9 * count * rounds))
            # The first rows may all be of one series.
            or (count == 1 and (survey.cells.progress != 1 or name in survey.spare))
            or (SERIES_NAMES.fullmatch(as_word(name)) and 2 * count <= len(column))
        )

    def _shapes(self, choice: Choice) -> list[Choice]:
        """The columns that tell apart the rows of one time may name series, or models."""
        request, outcome = self._survey.request, self._has("outcome", choice)
        if request.problem == "bandit" and self._others:
            # Beside a reward, no column is an arm's loss.
            return [{"features": [*request.roles.features, *self._others, *self._numbers * bool(outcome)]}]
        levels = _named_as("level", self._numbers)[:1]
        unfit = {outcome, *levels, *doubts_beside(outcome, self._survey, self._doubts)}
        values = [name for name in self._numbers if name not in unfit and not self._roles.model]
        guesses = [key for key in self._keys if len(values) == 1 and not SERIES_NAMES.fullmatch(as_word(key))]
        long = [
            {"model": model, "value": value}
            | ({"level": levels[0]} if levels else {})
            | self._as_series(model)
            for model in (self._models or guesses)[-1:]
            for value in _named_as("value", values) or values
        ]
        return long if long and self._models else [self._as_series(), *long]

    def _as_series(self, model: str = "") -> Choice:
        role, keys = self._survey.request.panel_role, [key for key in self._keys if key != model]
        return {role: [*filter(None, [getattr(self._roles, role)]), *keys]} if keys else {}

    def _leaving_out(self, choice: Choice) -> list[Choice]:
        """Doubted columns with no role go. A poor one may be a real expert, so it may go or stay."""
        survey, outcome = self._survey, self._has("outcome", choice)
        doubts = {**self._doubts, **doubts_beside(outcome, survey, self._doubts)}
        doubts |= dict.fromkeys(survey.experts if "model" in choice else (), "")
        used = {name for names in choice.values() for name in (names if isinstance(names, list) else [names])}
        used.update(() if self._is_timed(choice) else self._timing)
        unused = [
            name for name in survey.cells.header if name in doubts.keys() - used and "columns" not in choice
        ]
        if outcome in unused or (survey.experts and set(unused).issuperset(survey.experts)):
            return []  # There would be nothing to learn from.
        sure = [name for name in unused if doubts[name] != POOR]
        ways = [unused] if sure == unused else [unused, sure]
        return [{"ignore": [*survey.request.roles.ignore, *names]} if names else {} for names in ways]


def _named_as(role: str, names: list[str]) -> list[str]:
    return [name for name in names if as_word(name) in IN_LONG_TABLES[role]]
