"""The settings of a log: fixed by its first write, and part of its hashes."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Self

import msgpack
from attrs import asdict, fields_dict, frozen

from saol_es.errors import ConflictError, InputError
from saol_es.events import PAIRED, PLAIN, Layout

_SECONDS_PER_UNIT = {"s": 1, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}


@frozen(kw_only=True)
class Settings:
    """Everything that the reducer's arithmetic depends on. Make one with `choose`."""

    problem: str = "forecast"
    loss: str = "square"
    meta: str = "coin-betting"
    learner: str = "default"
    seed: int = 0
    together: int = 1
    delay: int = 0
    delay_microseconds: int = 0
    max_pending: int = 4_096
    bounds: tuple[float, float] | None = None
    quantile: float = 0.5
    offset: bool = True
    revision: int = 1

    @property
    def layout(self) -> Layout:
        return PAIRED if self.problem in ("experts", "bandit", "convex") else PLAIN

    @classmethod
    def choose(cls, **options: Any) -> Self:
        """Check the options that a user gave, and fill in the rest. None means not given."""
        return cls(**_normalised(options))

    def require(self, **options: Any) -> None:
        """Refuse options that contradict these settings."""
        for name, value in _normalised(options).items():
            if value != getattr(self, name):
                raise ConflictError(
                    f"the log has {name} {getattr(self, name)}, not {value}. Settings are fixed by the first "
                    "write: leave the option out, or make a new log with `saol replay --save`."
                )

    def to_bytes(self) -> bytes:
        return bytes(msgpack.packb(dict(sorted(asdict(self).items()))))

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        return cls(**msgpack.unpackb(packed, use_list=False))


def _normalised(options: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - fields_dict(Settings).keys():
        raise InputError(f"{name} is not a setting.")
    if "delay" in given:
        given["delay"], given["delay_microseconds"] = _delay(given["delay"])
    return given


def _delay(delay: int | str | timedelta) -> tuple[int, int]:
    """A delay as rounds and microseconds, of which one is 0."""
    if isinstance(delay, timedelta):
        return 0, delay // timedelta(microseconds=1)
    match = re.fullmatch(r"(\d+)\s*(s|min|h|d|w)?", str(delay).strip())
    if not match:
        raise InputError(
            f"delay {delay!r} is neither a number of rounds nor a span like 90s, 15min, 2h or 3d."
        )
    count, unit = int(match[1]), match[2]
    return (0, count * _SECONDS_PER_UNIT[unit] * 1_000_000) if unit else (count, 0)
