"""Sums and scripts made small, as data.js unpacks them."""

import base64
import gzip
from typing import Any

import numpy as np

from saol_es.model.events import Floats
from saol_es.model.sum_tables import SumTable
from saol_es.replay.report.slots import Grain
from saol_es.replay.report.sums import KEYS_PER_SLOT, Slots

# Weights are shown to four digits, and the bits beyond these would only take room.
_WEIGHT_BITS = 20


def packed(slots: Slots, grain: Grain) -> dict[str, Any]:
    ends = {"first": slots.firsts, "last": slots.lasts}
    ends |= {f"{end}Offset": grain.offsets(positions) for end, positions in ends.items()}
    issued = slots.tables["issued"]
    return {
        "slots": _encoded(ends),
        "tables": {name: _encoded(_columns(table, issued)) for name, table in slots.tables.items()},
        "names": {name: table.names for name, table in slots.tables.items()},
    }


def _columns(table: SumTable, issued: SumTable) -> dict[str, Floats]:
    slots, streams = np.divmod(table.groups, KEYS_PER_SLOT)
    columns = {"slot": slots, "stream": streams, "name": 1.0 * table.places} | table.columns
    if "our_loss" in columns:
        # Beside a forecaster that shared every round of a group, it only repeats the issued loss.
        shared_all = table["rounds"] == issued["rounds"][issued.groups.searchsorted(table.groups)]
        columns["our_loss"] = np.where(shared_all, np.nan, table["our_loss"])
    for field in columns.keys() & {"weight", "offset"}:
        fractions, exponents = np.frexp(columns[field])
        columns[field] = np.ldexp(np.ldexp(fractions, _WEIGHT_BITS).round(), exponents - _WEIGHT_BITS)
    return columns


def _encoded(columns: dict[str, Floats]) -> dict[str, str]:
    """The first bytes of a column's numbers, then their second bytes, and so on, which compresses well."""
    return {
        name: compressed(np.ascontiguousarray(numbers, "<f8").view(np.uint8).reshape(-1, 8).T.tobytes())
        for name, numbers in columns.items()
    }


def compressed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()
