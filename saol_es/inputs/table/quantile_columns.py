"""Columns such as gam-lo-80, which are an expert's quantiles; and a model that is scored and not mixed in."""

from collections.abc import Mapping

import numpy as np
from attrs import evolve

from saol_es.inputs.columns.layouts import POINT, Bound
from saol_es.inputs.faults import quoted
from saol_es.inputs.names import folded
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Rows
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT
from saol_es.model.options import Option


def with_quantiles(rows: Rows, bounds: Mapping[str, Bound], request: Request) -> Rows:
    if bounds.keys().isdisjoint(rows.names):
        return rows
    parts = [bounds.get(name, (name, POINT)) for name in rows.names]
    # In a long table, all of a row is its model's.
    owners = [expert if rows.models is None else rows.names[0] for expert, _ in parts]
    experts = {name: place for place, name in enumerate(dict.fromkeys(owners))}
    levels = sorted({POINT, *(level or POINT for _, level in parts)})
    cube = np.full((len(experts), len(levels), len(rows)), ABSENT)
    named = None if rows.named is None else np.zeros((len(rows), len(experts)), np.bool_)
    for at, (owner, column) in enumerate(zip(owners, rows.values.T, strict=True)):
        cells = cube[experts[owner], levels.index(parts[at][1] or POINT)]
        if len(clashes := np.flatnonzero(abs(cells - column) > 0)) and not request.is_feed:
            raise InputError(
                f"another column gives that quantile of {quoted(owner)} too, and they differ.",
                place=rows.place(clashes[0], rows.names[at]),
                choices=[[Option("ignore", [*request.roles.ignore, rows.names[at]])]],
            )
        np.copyto(cells, column, where=np.isnan(cells))
        if named is not None and rows.named is not None:
            named[:, experts[owner]] |= rows.named[:, at]
    quantiles = cube[:, 1:].transpose(2, 0, 1) if levels[1:] else None
    return evolve(
        rows,
        names=tuple(experts),
        values=cube[:, 0].T,
        levels=tuple(levels[1:]),
        quantiles=quantiles,
        named=named,
    )


def with_foreign_decision(rows: Rows) -> Rows:
    """Take the model that is named as the decision out of the experts. Its point is else its median."""
    is_kept = np.array([folded(name) != folded(rows.roles.decision or "") for name in rows.names], np.bool_)
    if is_kept.all():
        return rows
    at, quantiles = int(is_kept.argmin()), rows.quantiles
    decisions = rows.values[:, at] if rows.decisions is None else rows.decisions
    if quantiles is not None and 0.5 in rows.levels:
        decisions = np.where(np.isnan(decisions), quantiles[:, at, rows.levels.index(0.5)], decisions)
    return evolve(
        rows,
        names=rows.names[:at] + rows.names[at + 1 :],
        values=rows.values[:, is_kept],
        quantiles=None if quantiles is None else quantiles[:, is_kept],
        named=None if rows.named is None else rows.named[:, is_kept],
        decisions=decisions,
    )
