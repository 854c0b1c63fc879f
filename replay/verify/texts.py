"""Checking that each series and category in a stream's events has its name, which lies outside the chain."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from saol_es.history import stream_prefix
from saol_es.model.errors import DamagedLogError
from saol_es.model.events import Events, Layout
from saol_es.model.names import FEATURE_MARK, LEAST_CATEGORY, category_code, is_feature, series_key


class UsedTexts:
    """The numbers that stand for texts in some events."""

    def __init__(self) -> None:
        # By feature. The keys of series are under None.
        self.keys: dict[str | None, set[float]] = defaultdict(set)

    def add(self, layout: Layout, events: Events) -> None:
        if layout.is_extended:
            self.keys[None].update(layout.series(events.records).tolist())
        for column, values in zip(events.columns, layout.feedback(events.records).T, strict=False):
            if is_feature(column):
                codes = np.unique(values[values >= LEAST_CATEGORY]).tolist()
                self.keys[column.removeprefix(FEATURE_MARK)].update(codes)

    def require_named(self, stream: str, names: Mapping[float, str]) -> None:
        for feature, keys in self.keys.items():
            for key in keys:
                text = names.get(key, "")
                if key != (series_key(text) if feature is None else category_code(feature, text)):
                    what = "a series" if feature is None else f'a category of "{feature}"'
                    raise DamagedLogError(
                        f"{stream_prefix(stream)}the name of {what} is missing or changed. "
                        "Restore the log from a backup."
                    )
