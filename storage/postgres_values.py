"""Arrays in PostgreSQL's binary form. psycopg would inspect every member, and copy each payload twice."""

from collections.abc import Callable, Sequence
from struct import Struct
from typing import Any, NamedTuple

# Dimensions, a flag that the server ignores, the members' type, their count, and the first index.
_HEADER = Struct("!5i").pack
_LENGTH = Struct("!i").pack
_NULL = _LENGTH(-1)
_TYPES: dict[str, tuple[int, Callable[[Any], bytes] | None]] = {
    "bytea": (17, None),
    "bigint": (20, Struct("!q").pack),
    "text": (25, str.encode),
    "uuid": (2950, None),
}


class Packed(NamedTuple):
    """A value as it goes on the wire."""

    data: bytes


def packed_array(kind: str, members: Sequence[Any]) -> Packed:
    oid, encode = _TYPES[kind]
    parts = [_HEADER(1, 0, oid, len(members), 1)]
    for member in map(encode, members) if encode else members:
        parts += (_NULL,) if member is None else (_LENGTH(len(member)), member)
    return Packed(b"".join(parts))
