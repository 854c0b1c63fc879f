"""A row of events as kernels see it (`model.events` defines the layouts), and what a pending round keeps.

A rule reads the same names from both: `time`, `issued`, `outcome`, and those of the columns.
"""

from typing import Any

from saol_es.model.events import ABSENT
from saol_es.reducer.arrays import copy_into
from saol_es.reducer.compiler.lanes import where
from saol_es.reducer.compiler.structs import (
    Shape,
    Struct,
    array,
    every_first,
    number,
    part,
    per_column,
    per_quantile,
)
from saol_es.reducer.portable import is_present


class Extended(Struct):
    """Reads the fields that an extended layout adds."""

    def series(self: Any) -> float:
        """The key of the round's series, or 0."""
        key: float = self.extras[0] if len(self.extras) else 0.0
        return where(is_present(key), key, 0.0)

    def local_time(self: Any) -> float:
        """The round's time on the clock of the log's zone."""
        offset: float = self.extras[1] if len(self.extras) else 0.0
        return float(self.time + where(is_present(offset), offset, 0.0))


def _extras(shape: Shape) -> int:
    return shape.extras


class Record(Extended):
    kind = number()
    round = number()
    time = number()
    issued = number()
    known = number()
    due = number()
    decision = number()
    foreign = number()
    outcome = number()
    extras = array(number(), _extras)

    def issue_moment(self) -> float:
        return where(is_present(self.issued), self.issued, self.time)


class Kept(Extended):
    """Format 1 leaves `due` and `issued` at 0, and no format fills the spare cell."""

    due = number()
    issued = number()
    time = number()
    spare = number()
    foreign = number()
    outcome = number()
    extras = array(number(), _extras)


class PlainBody(Struct):
    """A body is what follows the fields that all records have."""

    quantiles = array(number(ABSENT), per_quantile)
    context = array(number(ABSENT), per_column)

    def keep(self, source: Any) -> None:
        """Copy what learning may read, and nothing that tells a whole round from its two halves."""
        copy_into(self.context, source.context)


class ExpertForecast(Struct):
    point = number(ABSENT)
    quantiles = array(number(ABSENT), per_quantile)


class ExpertQuantilesBody(Struct):
    quantiles = array(number(ABSENT), per_quantile)
    context = every_first(part(ExpertForecast).size, per_column)
    experts = array(part(ExpertForecast), per_column)

    def keep(self, source: Any) -> None:
        for kept, given in zip(self.experts, source.experts):
            kept.point = given.point
            copy_into(kept.quantiles, given.quantiles)


class Pair(Struct):
    share = number(ABSENT)
    feedback = number(ABSENT)


class PairedBody(Struct):
    propensity = number()
    pairs = array(part(Pair), per_column)

    def keep(self: Any, source: Any) -> None:
        self.foreign, self.propensity = source.foreign, source.propensity
        for pair, given in zip(self.pairs, source.pairs):
            pair.share, pair.feedback = where(is_present(given.share), 1.0, ABSENT), given.feedback


# Fields are laid out from the last base to the first.
class PlainRecord(PlainBody, Record): ...


class ExpertQuantilesRecord(ExpertQuantilesBody, Record): ...


class PairedRecord(PairedBody, Record): ...


class KeptPlain(PlainBody, Kept): ...


class KeptExpertQuantiles(ExpertQuantilesBody, Kept): ...


class KeptPaired(PairedBody, Kept): ...


KEPT_FORMS: dict[type[Record], type[Kept]] = {
    PlainRecord: KeptPlain,
    ExpertQuantilesRecord: KeptExpertQuantiles,
    PairedRecord: KeptPaired,
}
