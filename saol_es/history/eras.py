"""A log's settings over its life. Each change begins an era, whose hash is chained to the one before."""

import hashlib
from collections.abc import Mapping
from copy import copy
from typing import Any

import msgpack
from attrs import field, frozen

from saol_es.model.errors import DamagedLogError
from saol_es.model.settings import Settings

# These follow from other settings, and mean nothing to a user by themselves.
_UNSHOWN = ("assumes_timing", "learner_revision", "loss_revision")


@frozen
class Era:
    """Settings, and since when. A stream moves to the newest era with its next event."""

    number: int
    settings: Settings
    # That of the first era is the log's genesis.
    hash: bytes
    # The zone whose calendar applies when earlier events are learned from again.
    zone: str = "UTC"
    # The events and rounds that each stream had lost to pruning, which the new rule cannot learn from.
    starts: Mapping[str, tuple[int, int]] = field(factory=dict, eq=False)
    # When it was recorded, in microseconds; 0 for the first. Like any commit time, it is outside the hashes.
    committed: int = 0

    def as_stored(self) -> tuple[Any, ...]:
        return self.settings.to_bytes(), self.zone, sorted(self.starts.items()), self.committed

    def combined(self, hashes: Mapping[str, bytes]) -> str:
        """One hash for the whole log in this era, from one for each stream: its head, or its state's."""
        return hashlib.sha256(msgpack.packb([self.hash, sorted(hashes.items())])).hexdigest()


def first_era(packed_settings: bytes) -> Era:
    return Era(0, Settings.from_bytes(packed_settings), hashlib.sha256(packed_settings).digest())


def chained(packed_settings: bytes, changes: Any) -> tuple[Era, ...]:
    """The eras of a log, from its first settings and each change as it is stored."""
    eras = [first_era(packed_settings)]
    for packed, zone, starts, committed in changes:
        link = hashlib.sha256(msgpack.packb([eras[-1].hash, packed, zone, starts])).digest()
        eras.append(Era(len(eras), Settings.from_bytes(packed), link, zone, dict(starts), committed))
        if eras[-1].settings.problem != eras[0].settings.problem:
            raise DamagedLogError("the log's changes of settings are damaged. Restore it from a backup.")
    return tuple(eras)


def with_levels(settings: Settings, levels: tuple[float, ...], of_experts: bool) -> Settings:
    """Settings to read records by. No rule runs under them, so the limit on levels is not checked."""
    wider = copy(settings)
    object.__setattr__(wider, "quantiles", levels)
    object.__setattr__(wider, "expert_quantiles", of_experts)
    return wider


def differences(old: Settings, new: Settings) -> dict[str, tuple[Any, Any]]:
    """The old and the new value of each option that differs, as users spell them."""
    before, after = (
        each.options() | {"delay": "assumed"} if each.assumes_timing else each.options()
        for each in (old, new)
    )
    return {
        name: (before[name], value)
        for name, value in after.items()
        if value != before[name] and name not in _UNSHOWN
    }
