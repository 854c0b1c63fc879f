"""Live calls of one stream as rows, which the general way takes as it does a feed's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from saol_es.inputs.columns.layouts import POINT
from saol_es.inputs.conversion import text_readers
from saol_es.inputs.rows import Rows, is_there
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, Floats
from saol_es.model.names import feature_column, is_feature
from saol_es.model.settings import Settings
from saol_es.writing.live.arguments import feature, numbers_by_name, text
from saol_es.writing.live.calls import PlainDecide, PlainKey, PlainObserve


def decision_rows(settings: Settings, calls: Sequence[PlainDecide]) -> Rows:
    problem, method, categories = settings.problem_type, calls[0].method, dict[float, str]()
    contexts, takes_levels = [call.context for call in calls], problem.has_experts and problem.is_numeric
    if problem.has_propensities and any(is_feature(name) for each in contexts for name in each):
        raise InputError("an arm's name may not begin with the character U+001F.", place=method)
    fields = _by_name(method, contexts, takes_levels)
    if any(call.features for call in calls):
        features = _by_name(method, [_coded(call, categories) for call in calls])
        fields["names"] += tuple(map(feature_column, features["names"]))
        fields["values"] = np.hstack([fields["values"], features["values"]])
    named = ~np.isnan(fields["values"])
    if problem.is_paired:
        fields["values"][:, [not is_feature(name) for name in fields["names"]]] = ABSENT
    return _rows(
        calls,
        ids=_texts([call.id for call in calls]),
        times=np.array([call.time for call in calls]),
        issued=np.array([call.issued for call in calls]),
        decisions=_column(settings, "decision", [call.decision for call in calls]),
        propensities=np.array([call.propensity for call in calls]),
        named=named,
        categories=categories,
        **fields,
    )


def outcome_rows(settings: Settings, calls: Sequence[PlainObserve], keys: Sequence[PlainKey]) -> Rows:
    outcomes, is_one = [call.outcome for call in calls], settings.problem_type.has_outcome_column
    fields = _by_name(calls[0].method, [{}] * len(calls) if is_one else outcomes)
    rows = _rows(
        calls,
        ids=_texts([key if type(key) is str else None for key in keys]),
        times=np.array([key if isinstance(key, float) else ABSENT for key in keys]),
        rounds=np.array([-key if type(key) is int else ABSENT for key in keys], np.float64),
        outcomes=_column(settings, "outcome", outcomes) if is_one else None,
        known=np.array([call.known for call in calls]),
        known_is_date=np.array([call.known_is_date for call in calls]),
        corrections=np.array([call.is_correction for call in calls]),
        **fields,
    )
    is_empty = np.isnan(rows.values).all(axis=1) if rows.outcomes is None else ~is_there(rows.outcomes)
    if is_empty.any():
        raise InputError(
            "the outcome is empty. Leave the round pending until it is known.",
            place=rows.place(int(is_empty.argmax())),
        )
    return rows


def _rows(calls: Sequence[PlainDecide | PlainObserve], **fields: Any) -> Rows:
    streams, series = (
        _texts([call.stream or None for call in calls]),
        _texts([call.series or None for call in calls]),
    )
    return Rows(
        source=calls[0].method,
        unit="item",
        lines=np.arange(len(calls)),
        streams=streams,
        series=series,
        **fields,
    )


def _texts(texts: list[str | None]) -> pa.StringArray | None:
    return pa.array(texts, pa.string()) if any(texts) else None


def _column(settings: Settings, role: str, values: list[Any]) -> Any:
    """Outcomes or decisions. Labels and names are spelled as they would be if read from a file."""
    if all(value is None for value in values):
        return None
    read = text_readers(settings.problem).get(role)
    return read(_texts(values))[0] if read else np.array(values, np.float64)


def _coded(call: PlainDecide, categories: dict[float, str]) -> dict[str, float]:
    """The call's features as numbers. The texts of its categories are noted by their codes."""
    named = {text(call.method, "a feature's name", key): x for key, x in (call.features or {}).items()}
    coded = {name: feature(call.method, name, given, categories) for name, given in named.items()}
    return {name: value for name, value in coded.items() if value is not ABSENT}


def _by_name(call: str, dicts: Sequence[dict[Any, Any]], takes_levels: bool = False) -> dict[str, Any]:
    """The names, values and any quantiles of rows."""
    dicts = [numbers_by_name(call, each, takes_levels) for each in dicts]
    names = tuple({name: None for each in dicts for name in each})
    cells = [each.get(name, ABSENT) for each in dicts for name in names]
    levels = sorted({level for cell in cells if type(cell) is dict for level in cell} - {POINT})

    def at(level: float) -> Floats:
        found = [x.get(level, ABSENT) if type(x) is dict else ABSENT if level else x for x in cells]
        return np.array(found, np.float64).reshape(len(dicts), len(names))

    quantiles = np.stack(list(map(at, levels)), axis=-1) if levels else None
    return {"names": names, "values": at(POINT), "levels": tuple(levels), "quantiles": quantiles}
