"""Ids, streams and labels: the same text, whichever format and type they came in."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saol_es.inputs.faults import Fault, Faults
from saol_es.inputs.values.arrays import is_present, matches, only_where, to_floats, view
from saol_es.inputs.values.numbers import MISSING, TRUTH
from saol_es.model.events import Floats
from saol_es.model.limits import MAX_NAME_BYTES

EXACT_INTEGERS = 2**53

_TOO_LONG = Fault(f"is longer than the limit of {MAX_NAME_BYTES:,} bytes.")
_HAS_NUL = Fault("has a NUL character.")
_ROUNDED = Fault("is a float too large to have kept all its digits. Write it as text or as an integer.")
# "none" is a likely name for a class.
_MISSING_LABEL = "(?i)^(" + "|".join(sorted(word for word in MISSING - {"none"} if "\\" not in word)) + ")$"


def name_fault(name: str) -> Fault | None:
    try:
        size = len(name.encode())
    except UnicodeEncodeError:
        return Fault("is not valid Unicode.")
    return _TOO_LONG if size > MAX_NAME_BYTES else _HAS_NUL if "\0" in name else None


def read_texts(array: pa.Array) -> tuple[pa.StringArray, Faults]:
    """Text as it was written, with the empty text as null."""
    if array.null_count == len(array):
        return pa.nulls(len(array), pa.string()), {}
    if pa.types.is_floating(array.type):
        return _from_floats(to_floats(array))
    texts = _from_decimals(array) if pa.types.is_decimal(array.type) else array.cast(pa.string())
    offsets = view(texts, np.int32, extra=1)
    sizes = np.diff(offsets) * is_present(texts)
    faults = dict.fromkeys(np.flatnonzero(sizes > MAX_NAME_BYTES).tolist(), _TOO_LONG)
    if sizes.any() and not np.frombuffer(texts.buffers()[2], np.uint8)[offsets[0] : offsets[-1]].all():
        faults |= dict.fromkeys(pc.indices_nonzero(pc.match_substring(texts, "\0")).to_pylist(), _HAS_NUL)
    return (texts if sizes.all() else only_where(texts, sizes > 0)), faults


def _from_decimals(array: pa.Array) -> pa.StringArray:
    """A decimal's trailing zeros come from its type, and not from its value."""
    texts = [None if value is None else f"{value:f}" for value in array.to_pylist()]
    return pa.array(
        [text.rstrip("0").rstrip(".") if text and "." in text else text for text in texts], pa.string()
    )


def _from_floats(floats: Floats) -> tuple[pa.StringArray, Faults]:
    """pandas turns a column of integers into floats as soon as one is missing."""
    texts = [
        None if value != value else str(int(value)) if value.is_integer() else repr(value)
        for value in floats.tolist()
    ]
    rounded = np.flatnonzero(np.abs(floats) >= EXACT_INTEGERS)
    return pa.array(texts, pa.string()), dict.fromkeys(rounded.tolist(), _ROUNDED)


def read_names(array: pa.Array) -> tuple[pa.StringArray, Faults]:
    """Text that names a column or a class, so that it can be missing and spaces do not count."""
    texts, faults = read_texts(array)
    texts = pc.utf8_trim_whitespace(texts)
    return only_where(texts, is_present(texts) & ~matches(texts, _MISSING_LABEL)), faults


def read_labels(array: pa.Array) -> tuple[pa.StringArray, Faults]:
    """Names of classes, among which 1 and 1.0 are one, and so are true, True and TRUE."""
    names, faults = read_names(array)
    encoded = names.dictionary_encode()
    labels = pc.replace_substring_regex(encoded.dictionary, r"^(-?\d+)\.0+$", r"\1")
    for word in TRUTH:
        labels = pc.replace_substring_regex(labels, f"(?i)^{word}$", word)
    return labels.take(encoded.indices), faults


def read_flags(array: pa.Array) -> tuple[Floats, Faults]:
    """True as 1, false as 0, and nothing as ABSENT."""
    words, _ = read_labels(array)
    flags = to_floats(pc.match_substring_regex(words, "^true$"))
    others = to_floats(pc.match_substring_regex(words, "^(true|false)$")) == 0
    return flags, dict.fromkeys(np.flatnonzero(others).tolist(), Fault("is neither true nor false."))
