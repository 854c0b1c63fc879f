"""What is wrong with a record or a cell, and how messages quote it."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from attrs import field, frozen
from numpy.typing import ArrayLike, NDArray

from saol_es.inputs.values.arrays import Column, codes_of
from saol_es.model.errors import InputError
from saol_es.model.events import ABSENT, Floats
from saol_es.model.names import FEATURE_MARK
from saol_es.model.options import Phrase, as_phrase

_SHOWN_CHARACTERS = 60


class RecordError(InputError):
    """A record or header that cannot be used. Its `parts` lack the place, which the caller knows."""


@frozen
class Fault:
    # The rest of a sentence that begins with the cell's value.
    parts: Phrase = field(converter=as_phrase)
    # An ambiguity is a fault of the whole source: setting its records aside would lose good data.
    is_ambiguity: bool = False


# By row.
Faults = dict[int, Fault]


def faults_where(is_faulty: ArrayLike, fault: Fault) -> Faults:
    return dict.fromkeys(np.flatnonzero(is_faulty).tolist(), fault)


def read_distinct(
    texts: Column, read: Callable[[list[str]], Sequence[Any]], absent: object = ABSENT
) -> tuple[Floats, Faults]:
    """Read each text of a column once. For each, `read` gives a value or a Fault."""
    codes, distinct = codes_of(texts)
    found = [*read(distinct.to_pylist()), absent]
    values = np.array([absent if isinstance(one, Fault) else one for one in found], np.float64)
    return values[codes], spread({at: one for at, one in enumerate(found) if isinstance(one, Fault)}, codes)


def spread(faults: Faults, codes: NDArray[Any]) -> Faults:
    """The faults of the rows, from those of their distinct values and each row's position among them."""
    rows = np.flatnonzero(np.isin(codes, list(faults))).tolist() if faults else []
    return {row: faults[int(codes[row])] for row in rows}


def quoted(value: object) -> str:
    """A value for a message: short, on one line, and with control characters escaped."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    if isinstance(value, bool | float):
        return json.dumps(value)
    text = str(value).removeprefix(FEATURE_MARK)
    if len(text) > _SHOWN_CHARACTERS:
        text = text[:_SHOWN_CHARACTERS] + "..."
    return '"' + "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text) + '"'


def listed(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more
