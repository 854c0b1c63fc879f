"""A bandit's features, which are numbers or categories; and the columns that would be arms by accident."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from saol_es.inputs.cells import Cells
from saol_es.inputs.faults import Fault, Faults
from saol_es.inputs.names import folded
from saol_es.inputs.request import Request
from saol_es.inputs.rows import Rows, is_there
from saol_es.inputs.values.arrays import Column
from saol_es.inputs.values.mixed import distinct_texts_of, floats_of, spread
from saol_es.inputs.values.numbers import NOT_A_NUMBER, NumberReader
from saol_es.inputs.values.texts import read_names, read_texts
from saol_es.model.events import ABSENT, Bools, Floats
from saol_es.model.limits import MAX_MAGNITUDE
from saol_es.model.names import FEATURE_MARK, category_code, is_feature
from saol_es.model.options import Option

_NO_FEATURE = Fault("is neither a number nor text.")
_TOO_LARGE = Fault(f"is not a finite number within ±{MAX_MAGNITUDE:g}.")
NO_ARM = (
    "would make this column an arm. If it describes the request, name it in ",
    Option("features"),
    ', or nest it in an object "features". Else leave it out with ',
    Option("ignore"),
    ", or name all the arms with ",
    Option("columns"),
    ".",
)


class FeatureReader:
    """Reads one batch's features. Text is a category, unless it spells a number in a source with no types."""

    def __init__(self, numbers: NumberReader, *, has_types: bool) -> None:
        self._numbers, self._has_types = numbers, has_types
        self.categories: dict[float, str] = {}

    def read(self, name: str, column: Column) -> tuple[Floats, Faults]:
        return floats_of(
            column, lambda array: self._read(name.removeprefix(FEATURE_MARK), array), _NO_FEATURE
        )

    def _read(self, feature: str, array: pa.Array) -> tuple[Floats, Faults]:
        if array.type != pa.string():
            return self._as_numbers(array)
        codes, texts, faults = distinct_texts_of(array, read_texts if self._has_types else read_names)
        if self._has_types or not len(texts):
            values, unread = np.empty(len(texts)), dict.fromkeys(range(len(texts)), NOT_A_NUMBER)
        else:
            values, unread = self._as_numbers(texts)
        values = np.append(values, ABSENT)
        for at in [at for at, fault in unread.items() if fault is NOT_A_NUMBER]:
            del unread[at]
            values[at] = code = category_code(feature, text := texts[at].as_py())
            self.categories[code] = text
        return values[codes], spread(unread, codes) | faults

    def _as_numbers(self, array: pa.Array) -> tuple[Floats, Faults]:
        values, faults = self._numbers.read(array, takes_truth=True)
        too_large = np.flatnonzero(abs(values) > MAX_MAGNITUDE).tolist()
        return values, faults | dict.fromkeys(too_large, _TOO_LARGE)


def accidental_arms(cells: Cells, rows: Rows, request: Request) -> Iterator[tuple[str, Bools]]:
    """Each new column, with the rows in which its number is unlikely to be an arm's loss.

    Only a simulation knows every arm's loss. A feed is none, nor a row with one reward or with arms on offer.
    """
    if request.problem != "bandit" or request.chosen is not None:
        return
    arms = [at for at, name in enumerate(rows.names) if not is_feature(name)]
    strangers = [
        at for at in arms if rows.names[at] in cells.values and folded(rows.names[at]) not in request.experts
    ]
    has_loss = ~np.isnan(rows.values[:, arms])
    is_real = request.is_feed | (
        np.zeros(len(rows), bool) if rows.outcomes is None else is_there(rows.outcomes)
    )
    if strangers and cells.names_of is not None:
        for row in np.flatnonzero(~is_real & has_loss.any(axis=1) & ~has_loss.all(axis=1)).tolist():
            lacking = (rows.names[at] for at, has in zip(arms, has_loss[row], strict=True) if not has)
            is_real[row] = not set(cells.names_of(row)).isdisjoint(lacking)
    for at in strangers:
        yield rows.names[at], is_real & ~np.isnan(rows.values[:, at])
