"""Sums and scripts made small, as data.js unpacks them."""

import base64
import gzip
import json
from typing import Any

import numpy as np

from saol_es.model.sum_tables import SumTable
from saol_es.replay.report.slots import Grain
from saol_es.replay.report.sums import KEYS_PER_SLOT, Slots


def packed(slots: Slots, grain: Grain) -> dict[str, Any]:
    ends = {
        "first": [*map(grain.text, slots.firsts.tolist())],
        "last": [*map(grain.text, slots.lasts.tolist())],
    }
    return {
        "slots": compressed(json.dumps(ends | {"groups": grain.groups(slots.firsts)}).encode()),
        "tables": {name: _packed_table(table, len(slots.firsts)) for name, table in slots.tables.items()},
    }


def _packed_table(table: SumTable, slots: int) -> dict[str, Any]:
    """Its columns are each slot's first row; each row's stream, and place among the names; and the fields."""
    first_rows = table.groups.searchsorted(KEYS_PER_SLOT * np.arange(slots + 1))
    # Weights are shown to four digits, and the bits beyond a short float's would only take room.
    fields = [sums.astype("f4") if field == "weight" else sums for field, sums in table.columns.items()]
    columns = [first_rows, table.groups % KEYS_PER_SLOT, table.places, *fields]
    return {
        "names": table.names,
        "fields": list(table.columns),
        "columns": [compressed(column.astype("<f8").tobytes()) for column in columns],
    }


def compressed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 4, mtime=0)).decode()
