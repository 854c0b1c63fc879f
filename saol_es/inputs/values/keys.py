"""The columns that say what a row is about: its stream, and in a long table its model and level."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saol_es.inputs.faults import Fault, Faults
from saol_es.inputs.values.arrays import Column, coded, from_numpy, from_texts, joined
from saol_es.inputs.values.mixed import distinct_texts_of, spread
from saol_es.inputs.values.numbers import MISSING
from saol_es.inputs.values.ranks import joint_ranks
from saol_es.inputs.values.texts import read_texts
from saol_es.model.events import ABSENT, Bools, Floats
from saol_es.model.setting_values import rounded_level

_POINTS = MISSING | {"mean", "point"}
_NOT_A_LEVEL = Fault("is not a quantile's level. Write it between 0 and 1, like 0.05, or as median or mean.")


def read_streams(columns: Sequence[tuple[str, Column]]) -> tuple[pa.DictionaryArray, list[Faults]]:
    """Names like "north/beer", from one column or several. No two rows get one name unless they agree."""
    # Some teams of a hub write the horizon 1 as 1.0.
    readers = [
        _read_horizons if len(columns) > 1 and name == "horizon" else read_texts for name, _ in columns
    ]
    codes, texts, faults = zip(*map(distinct_texts_of, (cells for _, cells in columns), readers), strict=True)
    if len(columns) == 1:
        return coded(codes[0], texts[0]), list(faults)
    joint, count = joint_ranks(codes, len(codes[0]))
    examples = np.zeros(count, np.int64)
    examples[joint] = np.arange(len(joint))
    parts = [
        _escaped(own).take(from_numpy(at[examples], at[examples] >= 0))
        for at, own in zip(codes, texts, strict=True)
    ]
    names = joined(parts, "/", null_handling="replace")
    return coded(np.where(np.max(codes, axis=0) < 0, -1, joint), names), list(faults)


def _read_horizons(array: pa.Array) -> tuple[pa.StringArray, Faults]:
    texts, faults = read_texts(array)
    whole = [(text or "").strip().removesuffix(".0") for text in texts.to_pylist()]
    return read_texts(from_texts(whole))[0], faults


def _escaped(texts: pa.StringArray) -> pa.StringArray:
    return pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), "/", "\\/")


def stream_parts(name: str) -> list[str]:
    """The texts from which `read_streams` made a name of several columns."""
    parts, characters = [""], iter(name)
    for character in characters:
        if character == "/":
            parts.append("")
        else:
            parts[-1] += next(characters, "") if character == "\\" else character
    return parts


def read_models(column: Column) -> tuple[pa.DictionaryArray, Faults]:
    codes, texts, faults = distinct_texts_of(column, _read_trimmed)
    return coded(codes, texts), faults


def _read_trimmed(array: pa.Array) -> tuple[pa.StringArray, Faults]:
    texts, faults = read_texts(array)
    return read_texts(pc.utf8_trim_whitespace(pc.utf8_normalize(texts, "NFC")))[0], faults


def read_levels(column: Column) -> tuple[Floats, Faults]:
    """Each row's level, which is ABSENT for a point forecast."""
    if isinstance(column, pa.Array) and column.type == pa.float32():
        column = column.cast(pa.string())  # Its shortest spelling is the level that was meant.
    codes, texts, _ = distinct_texts_of(column, read_texts)
    levels = [read_level(text.strip().lower()) for text in texts.to_pylist()]
    faults = {code: _NOT_A_LEVEL for code, level in enumerate(levels) if level is None}
    return np.array([*(level or ABSENT for level in levels), ABSENT])[codes], spread(faults, codes)


def read_level(text: str) -> float | None:
    """The level that some lower-case text names: ABSENT for a point forecast, and None if it names none."""
    if text in _POINTS:
        return ABSENT
    try:
        level = 0.5 if text == "median" else float(text.removeprefix("q").replace(",", "."))
    except ValueError:
        return None
    return rounded_level(level) if 0 < rounded_level(level) < 1 else None


def is_of_kind(column: Column, kinds: Sequence[str]) -> Bools:
    codes, texts, _ = distinct_texts_of(column, read_texts)
    return np.array([*(text.strip().lower() in kinds for text in texts.to_pylist()), False])[codes]
