"""Live calls of one stream as rows, which the general way takes as it does a feed's."""

from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from saol_es.inputs.conversion import text_readers
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, Floats
from saol_es.model.names import category_code, feature_column, is_feature
from saol_es.model.settings import Settings
from saol_es.writing.live.arguments import POINT, features_by_name, numbers_by_name, text
from saol_es.writing.live.calls import PlainDecide, PlainKey, PlainObserve
from saol_es.writing.matching.incoming import CallRows


def decision_rows(settings: Settings, calls: Sequence[PlainDecide]) -> CallRows:
    problem, contexts = settings.problem_type, [call.context for call in calls]
    fields = _by_name(calls[0].method, contexts, takes_levels=problem.has_experts and problem.is_numeric)
    fields["named"] = ~np.isnan(fields["values"])
    if problem.has_propensities and any(map(is_feature, fields["names"])):
        raise InputError("an arm's name may not begin with the character U+001F.", place=calls[0].method)
    if problem.is_paired:
        fields["values"] = np.full_like(fields["values"], ABSENT)
    if any(call.features for call in calls):
        fields |= _with_features(
            fields, [features_by_name(call.method, call.features or {}) for call in calls]
        )
    if any(call.decision is not None for call in calls):
        fields["decisions"] = _column(settings, "decision", [call.decision for call in calls])
    return _rows(
        calls,
        ids=pa.array([call.id for call in calls], pa.string()),
        times=np.array([call.time for call in calls]),
        issued=np.array([call.issued for call in calls]),
        propensities=np.array([call.propensity for call in calls]),
        **fields,
    )


def outcome_rows(
    settings: Settings, calls: Sequence[PlainObserve], keys: Sequence[PlainKey], known: Floats
) -> CallRows:
    method, outcomes = calls[0].method, [call.outcome for call in calls]
    if settings.problem_type.has_outcome_column:
        column = _column(settings, "outcome", outcomes)
        fields = {"names": (), "values": np.empty((len(calls), 0)), "outcomes": column}
        is_empty = np.isnan(column) if isinstance(column, np.ndarray) else np.asarray(column.is_null())
    else:
        fields = _by_name(method, outcomes)
        is_empty = np.isnan(fields["values"]).all(axis=1)
    rows = _rows(
        calls,
        ids=pa.array([key if type(key) is str else None for key in keys], pa.string()),
        times=np.array([key if isinstance(key, float) else ABSENT for key in keys]),
        rounds=np.array([-key if type(key) is int else ABSENT for key in keys], np.float64),
        known=known,
        corrections=np.array([call.is_correction for call in calls]),
        named=np.zeros(fields["values"].shape, bool),
        **fields,
    )
    if is_empty.any():
        place = rows.place(int(is_empty.argmax()))
        raise InputError("the outcome is empty. Leave the round pending until it is known.", place=place)
    return rows


def _rows(calls: Sequence[PlainDecide | PlainObserve], **fields: Any) -> CallRows:
    streams = pa.array([calls[0].stream] * len(calls), pa.string())
    if any(call.series for call in calls):
        fields["series"] = pa.array([call.series or None for call in calls], pa.string())
    return CallRows(source=calls[0].method, lines=np.arange(len(calls)), streams=streams, **fields)


def _with_features(arms: dict[str, Any], features: list[dict[str, float | str]]) -> dict[str, Any]:
    """Each feature is a column after the arms, which is never offered."""
    names = list({name: None for each in features for name in each})
    cells = [(name, each.get(name, ABSENT)) for each in features for name in names]
    values = np.array([category_code(name, x) if isinstance(x, str) else x for name, x in cells])
    values = values.reshape(len(features), len(names))
    return {
        "names": (*arms["names"], *map(feature_column, names)),
        "values": np.hstack([arms["values"], values]),
        "named": np.hstack([arms["named"], np.zeros(values.shape, bool)]),
        "categories": {
            code: x for (_, x), code in zip(cells, values.ravel().tolist(), strict=True) if isinstance(x, str)
        },
    }


def _column(settings: Settings, role: str, values: list[Any]) -> Any:
    """Outcomes or decisions. Labels and names are spelled as they would be if read from a file."""
    read = text_readers(settings.problem).get(role)
    return read(pa.array(values, pa.string()))[0] if read else np.array(values, np.float64)


def _by_name(call: str, dicts: Sequence[dict[Any, Any]], takes_levels: bool = False) -> dict[str, Any]:
    """The names, values and any quantiles of rows."""
    with suppress(KeyError, TypeError, ValueError):
        if len(dicts) > 1 and len(dicts[0]) > 1 and len(set(map(len, dicts))) == 1:
            matrix = np.array(list(map(itemgetter(*dicts[0]), dicts)))
            names = tuple(text(call, "a name", name) for name in dicts[0])
            if matrix.dtype.kind in "fi" and matrix.ndim == 2 and len(set(names)) == len(names):
                return {
                    "names": names,
                    "values": np.where(np.isnan(matrix), ABSENT, matrix.astype(np.float64)),
                }
    plain = [numbers_by_name(call, each, takes_levels) for each in dicts]
    names = tuple({name: None for each in plain for name in each})
    levels = sorted(
        {level for each in plain for x in each.values() if type(x) is dict for level in x} - {POINT}
    )
    cells = [
        [x.get(level, ABSENT) if type(x) is dict else ABSENT if level else x for level in (POINT, *levels)]
        for each in plain
        for name in names
        for x in [each.get(name, ABSENT)]
    ]
    cube = np.array(cells, np.float64).reshape(len(plain), len(names), 1 + len(levels))
    return {
        "names": names,
        "values": cube[..., 0],
        "levels": tuple(levels),
        "quantiles": cube[..., 1:] if levels else None,
    }
