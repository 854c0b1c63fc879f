"""Ids, streams and labels: the same text, whichever format and type they came in."""

import re
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saol_es.inputs.faults import Fault, Faults, faults_where
from saol_es.inputs.values.arrays import Column, from_texts, is_present, matches, only_where, to_floats, view
from saol_es.model.events import Bools
from saol_es.model.limits import MAX_NAME_BYTES

EXACT_INTEGERS = 2**53
# A dash is not among these, since accounting formats write it for zero. ENTSO-E writes n/e.
MISSING = frozenset({"", "na", "n/a", "#n/a", "#na", "<na>", "nan", "nat", "n/e", "null", "none", "\\n"})
TRUTH = {"true": 1.0, "false": 0.0}

_NOT_A_NAME = Fault(f"is not text within the limit of {MAX_NAME_BYTES:,} bytes, or has a NUL character.")
_ROUNDED = Fault("is a float too large to have kept all its digits. Write it as text or as an integer.")
# "none" is a likely name for a class.
_MISSING_LABEL = "(?i)^(" + "|".join(sorted(word for word in MISSING - {"none"} if "\\" not in word)) + ")$"


def name_fault(name: str) -> Fault | None:
    is_text = name.isprintable() or not re.search("[\0\ud800-\udfff]", name)
    return None if is_text and len(name.encode()) <= MAX_NAME_BYTES else _NOT_A_NAME


def _spelt(value: Any) -> str | None:
    """What has no text, such as a list, is spelt as a NUL, which no parser takes."""
    if type(value).__name__ in ("NoneType", "NAType", "NaTType"):
        return None
    match value:
        case bool() | np.bool_():
            return str(value).lower()
        case float() | np.floating():
            # pandas turns a column of integers into floats as soon as one is missing.
            return None if value != value else f"{value:.0f}" if value.is_integer() else repr(float(value))
        case Decimal() if "." in f"{value:f}":
            return f"{value:f}".rstrip("0").rstrip(".")  # Its last zeros come from its type.
        case list() | tuple() | set() | dict() | np.ndarray():
            return "\0"
    with suppress(ValueError):
        # A period stands for its start.
        text = value if isinstance(value, bytes) else str(getattr(value, "start_time", value)).encode()
        return text.decode()
    return "\0"


def as_text(column: Column) -> pa.StringArray:
    if isinstance(column, list):
        return pa.array(list(map(_spelt, column)), pa.string())
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        return as_text(column.to_pylist())
    return column.cast(pa.string())


def texts_apart(column: Column) -> tuple[pa.StringArray, Column]:
    """The cells that are text, and those that are not. Each of the two is null in the rows of the other."""
    if isinstance(column, list):
        texts = as_text([cell if isinstance(cell, str | bytes) else None for cell in column])
        return texts, [None if isinstance(cell, str | bytes) else cell for cell in column]
    nothing = pa.nulls(len(column), pa.string())
    is_text = pa.types.is_string(column.type) or pa.types.is_dictionary(column.type)
    return (as_text(column), nothing) if is_text else (nothing, column)


def read_texts(column: Column) -> tuple[pa.StringArray, Faults]:
    """Text as it was written, with the empty text as null."""
    faults = Faults()
    if isinstance(column, list) or pa.types.is_floating(column.type):
        cells = column if isinstance(column, list) else column.to_pylist()
        faults = faults_where([isinstance(x, float) and abs(x) >= EXACT_INTEGERS for x in cells], _ROUNDED)
        column = [0 if isinstance(x, float) and x == 0 else x for x in cells]  # A name has no minus zero.
    texts = as_text(column)
    if texts.null_count == len(texts):
        return texts, faults
    offsets = view(texts, np.int32, extra=1)
    sizes = np.diff(offsets) * is_present(texts)
    faults |= faults_where(sizes > MAX_NAME_BYTES, _NOT_A_NAME)
    if sizes.any() and not np.frombuffer(texts.buffers()[2], np.uint8)[offsets[0] : offsets[-1]].all():
        faults |= faults_where(matches(texts, r"\x00"), _NOT_A_NAME)
    return (texts if sizes.all() else only_where(texts, sizes > 0)), faults


def read_names(column: Column) -> tuple[pa.StringArray, Faults]:
    """Text that names a column or a class, so that it can be missing and spaces do not count."""
    texts, faults = read_texts(column)
    texts = pc.utf8_trim_whitespace(texts)
    return only_where(texts, is_present(texts) & ~matches(texts, _MISSING_LABEL)), faults


def read_labels(column: Column, missing: Collection[str] = ()) -> tuple[pa.StringArray, Faults]:
    """Names of classes, among which 1 and 1.0 are one, and so are true, True and TRUE."""
    names, faults = read_names(column)
    encoded = names.dictionary_encode()
    labels = pc.replace_substring_regex(encoded.dictionary, r"^(-?\d+)\.0+$", r"\1")
    for word in TRUTH:
        labels = pc.replace_substring_regex(labels, f"(?i)^{word}$", word)
    labels = only_where(labels, to_floats(pc.is_in(labels, from_texts(missing))) == 0)
    return labels.take(encoded.indices), faults


def read_flags(column: Column) -> tuple[Bools, Faults]:
    words, _ = read_labels(column)
    is_other = is_present(words) & ~matches(words, "^(true|false)$")
    return matches(words, "^true$"), faults_where(is_other, Fault("is neither true nor false."))
