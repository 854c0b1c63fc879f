"""Checking that each series and category in a stream's events has its name, which lies outside the chain."""

from collections.abc import Mapping

import numpy as np

from saol_es.history import stream_prefix
from saol_es.model.errors import DamagedLogError
from saol_es.model.events import Events, Layout
from saol_es.model.names import FEATURE_MARK, LEAST_CATEGORY, category_code, is_feature, series_key


class UsedTexts(dict[str | None, set[float]]):
    """By feature, the numbers that stand for texts in some events. The keys of series are under None."""

    def add(self, layout: Layout, events: Events) -> None:
        if layout.is_extended:
            self.setdefault(None, set()).update(np.unique(layout.series(events.records)).tolist())
        for column, values in zip(events.columns, layout.feedback(events.records).T, strict=False):
            if is_feature(column):
                codes = np.unique(values[values >= LEAST_CATEGORY]).tolist()
                self.setdefault(column.removeprefix(FEATURE_MARK), set()).update(codes)

    def require_named(self, stream: str, names: Mapping[float, str]) -> None:
        for feature, keys in self.items():
            for key in keys:
                text = names.get(key, "")
                if key != (series_key(text) if feature is None else category_code(feature, text)):
                    what = "a series" if feature is None else f'a category of "{feature}"'
                    raise DamagedLogError(
                        f"{stream_prefix(stream)}the name of {what} is missing or changed. "
                        "Restore the log from a backup."
                    )
