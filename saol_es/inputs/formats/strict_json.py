"""Decoding one JSON record within the stated limits, with a plain cause for each refusal."""

import json
import re
from itertools import accumulate
from statistics import mode
from typing import Any

from saol_es.inputs.faults import RecordError, quoted
from saol_es.inputs.formats.lines import TOO_LONG, undecodable
from saol_es.inputs.request import Request
from saol_es.model.limits import MAX_LINE_BYTES, MAX_NESTING

# A bracket, or a string, within which brackets do not count.
_BRACKETS = re.compile(r'([][{}])|"(?:[^"\\]++|\\.)*+"?')
_STEPS = {"[": 1, "{": 1, "]": -1, "}": -1, "": 0}


def load_record(line: bytes, request: Request) -> Any:
    if len(line) > MAX_LINE_BYTES:
        raise RecordError(TOO_LONG)
    try:
        text = line.decode(request.dialect.codec)
        brackets = _BRACKETS.findall(text) if text.count("{") + text.count("[") > MAX_NESTING else ()
        if brackets and max(accumulate(map(_STEPS.__getitem__, brackets))) > MAX_NESTING:
            raise RecordError(f"it is nested deeper than the limit of {MAX_NESTING} levels.")
        return _DECODER.decode(text)
    except UnicodeError:
        raise RecordError(*undecodable(request)) from None
    except json.JSONDecodeError as error:
        raise RecordError(
            f"it is not valid JSON ({error.msg.removesuffix(' at')} at character {error.pos + 1}). "
            "Write each record as one object on one line."
        ) from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise RecordError(f"it has the key {quoted(mode(key for key, _ in pairs))} twice.")
    return record


def _integer(digits: str) -> int | float | str:
    # As Arrow does, keep the sign of zero. Python refuses to convert very long integers.
    return -0.0 if digits == "-0" else int(digits) if len(digits) < 20 else digits


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_int=_integer)
