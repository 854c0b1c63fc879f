"""What is wrong with a record or a cell, and how messages quote it."""

import json
from collections.abc import Iterable

import numpy as np
from attrs import field, frozen
from numpy.typing import ArrayLike

from saol_es.model.names import FEATURE_MARK
from saol_es.model.options import Option, Phrase, as_phrase, spelled

_SHOWN_CHARACTERS = 60


class RecordError(ValueError):
    """A record or header that cannot be used. Its `parts` lack the place, which the caller knows."""

    def __init__(self, *parts: str | Option) -> None:
        super().__init__(spelled(parts))
        self.parts = parts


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
