"""The columns that say what a row is about, whose few texts are each read once: series, models and levels."""

import re
from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from saol_es.inputs.faults import Fault, Faults, read_distinct, spread
from saol_es.inputs.values.arrays import (
    Column,
    from_numpy,
    is_present,
    joined,
    only_where,
    to_floats,
)
from saol_es.inputs.values.ranks import first_rows, joint_ranks
from saol_es.inputs.values.texts import MISSING, read_texts
from saol_es.model.events import ABSENT, Floats
from saol_es.model.setting_values import rounded_level

_NOT_A_LEVEL = Fault("is not a quantile's level. Write it between 0 and 1, like 0.05, or as median or mean.")


def read_keys(
    column: Column, tidy: Callable[[pa.StringArray], pa.StringArray] | None = None
) -> tuple[pa.DictionaryArray, Faults]:
    """A column that came with a dictionary keeps it, unless reading changes its texts."""
    if isinstance(column, list):
        texts, faults = read_texts(column)
        return read_keys(texts, tidy)[0], faults
    keys = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    texts, faults = read_texts(keys.dictionary)
    texts, faults = (
        read_texts(tidy(texts))[0] if tidy else texts,
        spread(faults, to_floats(keys.indices)) if faults else {},
    )
    return keys if texts.equals(keys.dictionary) else texts.dictionary_encode().take(keys.indices), faults


def read_models(column: Column) -> tuple[pa.DictionaryArray, Faults]:
    return read_keys(column, lambda texts: pc.utf8_trim_whitespace(pc.utf8_normalize(texts, "NFC")))


def read_horizons(column: Column) -> tuple[pa.DictionaryArray, Faults]:
    """Some teams of a hub write the horizon 1 as 1.0."""
    return read_keys(column, lambda texts: pc.replace_substring_regex(texts, r"^\s+|(\.0)?\s*$", ""))


def joined_keys(columns: Sequence[pa.DictionaryArray]) -> pa.DictionaryArray:
    """Names like "north/beer", from one column or several. No two rows get one name unless they agree."""
    if len(columns) == 1:
        return columns[0]
    joint, count = joint_ranks(columns, len(columns[0]))
    firsts = from_numpy(first_rows(joint, count))
    parts = [column.take(firsts).dictionary_decode() for column in columns]
    escaped = [pc.replace_substring_regex(part, r"[\\/]", r"\\\0") for part in parts]
    names = only_where(joined(escaped, "/", null_handling="replace"), is_present(pc.coalesce(*parts)))
    return names.dictionary_encode().take(from_numpy(joint))


def stream_parts(name: str) -> list[str]:
    """The texts from which `joined_keys` made a name."""
    return [re.sub(r"(?s)\\(.)", r"\1", part) for part in re.findall(r"(?s)((?:[^\\/]|\\.)*)/", f"{name}/")]


def read_levels(column: Column) -> tuple[Floats, Faults]:
    """Each row's level, which is ABSENT for a point forecast."""
    return read_distinct(
        read_keys(column)[0], lambda texts: [read_level(one.strip().lower()) or _NOT_A_LEVEL for one in texts]
    )


def read_level(text: str) -> float | None:
    """The level that some lower-case text names: ABSENT for a point forecast, and None if it names none."""
    if text in MISSING or text in ("mean", "point"):
        return ABSENT
    try:
        level = 0.5 if text == "median" else float(text.removeprefix("q").replace(",", "."))
    except ValueError:
        return None
    return rounded_level(level) if 0 < rounded_level(level) < 1 else None
