"""Columns such as gam-lo-80 and gam-q0.9, which are an expert's quantiles and no experts of their own."""

import numpy as np
from attrs import evolve

from saol_es.inputs.faults import quoted
from saol_es.inputs.names import folded, quantile_named
from saol_es.inputs.request import Request
from saol_es.inputs.rows import LongRows, Rows
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT


def quantile_columns(names: tuple[str, ...], request: Request) -> dict[int, tuple[str, float]]:
    """By position, the expert and the level of each column of quantiles."""
    found = {
        at: named for at, name in enumerate(names) if request.is_forecast and (named := quantile_named(name))
    }
    if not found:
        return found
    own = request.experts | set(map(folded, request.chosen or ()))
    found = {at: named for at, named in found.items() if folded(names[at]) not in own}
    # With nothing else under that name, "ensemble-median" is simply what an expert is called.
    with_others = {expert for at, (expert, _) in found.items() if not names[at].lower().endswith("median")}
    return {
        at: (expert, level)
        for at, (expert, level) in found.items()
        if expert in with_others or (expert in names and names[at].lower().endswith("-median"))
    }


def with_quantiles(rows: Rows, request: Request) -> Rows:
    found = {} if isinstance(rows, LongRows) else quantile_columns(rows.names, request)
    if not found:
        return rows
    owners = [found[at][0] if at in found else name for at, name in enumerate(rows.names)]
    experts = {name: place for place, name in enumerate(dict.fromkeys(owners))}
    levels = sorted({level for _, level in found.values()})
    # By expert, the point forecast and then each level.
    cube = np.full((len(experts), 1 + len(levels), len(rows)), ABSENT)
    named = None if rows.named is None else np.zeros((len(rows), len(experts)), np.bool_)
    for at, (owner, column) in enumerate(zip(owners, rows.values.T, strict=True)):
        cells = cube[experts[owner], 1 + levels.index(found[at][1]) if at in found else 0]
        if len(clashes := np.flatnonzero(abs(cells - column) > 0)) and not request.is_feed:
            raise InputError(
                f"{rows.place(clashes[0], rows.names[at])}: another column gives that quantile of "
                f"{quoted(owner)} too, and they differ. Leave one out with --ignore."
            )
        np.copyto(cells, column, where=np.isnan(cells))
        if named is not None and rows.named is not None:
            named[:, experts[owner]] |= rows.named[:, at]
    return evolve(
        rows,
        names=tuple(experts),
        values=cube[:, 0].T,
        levels=tuple(levels),
        quantiles=cube[:, 1:].transpose(2, 0, 1),
        named=named,
    )
