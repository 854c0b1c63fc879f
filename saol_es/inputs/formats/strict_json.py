"""Decoding one JSON record within the stated limits, with a plain cause for each refusal."""

import json
import re
from collections import Counter
from typing import Any

import numpy as np

from saol_es.inputs.faults import RecordError, quoted
from saol_es.inputs.formats.lines import TOO_LONG, undecodable
from saol_es.inputs.request import Request
from saol_es.model.limits import MAX_LINE_BYTES, MAX_NESTING

_ADVICE = "Write each record as one object on one line."
_STRINGS = re.compile(r'"(?:[^"\\]++|\\.)*+"?')


def load_record(line: bytes, request: Request) -> dict[str, Any]:
    if len(line) > MAX_LINE_BYTES:
        raise RecordError(TOO_LONG)
    try:
        text = line.decode(request.dialect.codec)
    except UnicodeError:
        raise RecordError(*undecodable(request)) from None
    if text.count("{") + text.count("[") > MAX_NESTING and _depth(text) > MAX_NESTING:
        raise RecordError(f"it is nested deeper than the limit of {MAX_NESTING} levels.")
    try:
        record = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise RecordError(
            f"it is not valid JSON ({error.msg.removesuffix(' at')} at character {error.pos + 1}). {_ADVICE}"
        ) from None
    if not isinstance(record, dict):
        raise RecordError(f"it is {quoted(record)}, not a JSON object. {_ADVICE}")
    return record


def _depth(text: str) -> int:
    codes = np.frombuffer(_STRINGS.sub("", text).encode(errors="replace"), np.uint8)
    steps = np.isin(codes, list(b"{[")).astype(int) - np.isin(codes, list(b"}]"))
    return int(np.cumsum(steps).max(initial=0))


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        ((twice, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise RecordError(f"it has the key {quoted(twice)} twice.")
    return record


def _integer(digits: str) -> int | float | str:
    # As Arrow does, keep the sign of zero. Python refuses to convert very long integers.
    return -0.0 if digits == "-0" else int(digits) if len(digits) < 20 else digits


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_int=_integer)
