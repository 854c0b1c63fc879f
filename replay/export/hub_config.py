"""What a hubverse hub accepts, from its `hub-config/tasks.json`."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import product
from math import inf
from pathlib import Path
from typing import Any

import pyarrow as pa
from attrs import field, frozen

from saol_es.display.view import listed
from saol_es.model.errors import InputError
from saol_es.model.options import Option
from saol_es.storage import Location

DATE = r"\d{4}-\d\d-\d\d"
_CONFIG = Path("hub-config", "tasks.json")
_ISSUE_COLUMNS = ("reference_date", "origin_date", "forecast_date")
_TIME_COLUMNS = ("target_end_date", "target_date")
_STEPS = {"day": timedelta(days=1), "week": timedelta(weeks=1)}
_TYPES = {"character": pa.string(), "double": pa.float64(), "integer": pa.int32()}

# What a forecast is for: a text, or None, in each of a hub's columns.
Key = dict[str, str | None]


@frozen(eq=False)
class Task:
    """What is asked of the quantiles of one target, or of a few."""

    levels: Sequence[float]
    required_levels: Sequence[float] = ()
    is_required: bool = False
    is_whole: bool = False
    least: float = -inf
    most: float = inf
    # By column, the values that may appear and those that must.
    allowed: Mapping[str, set[str | None]] = field(factory=dict)
    required: Mapping[str, set[str | None]] = field(factory=dict)
    # The length of one step of its horizon.
    step: timedelta | None = None


def config_above(out: Location) -> Path | None:
    """The configuration of the hub that a file is written into, if it is."""
    return next(
        (folder / _CONFIG for folder in Path(out).absolute().parents if (folder / _CONFIG).is_file()), None
    )


class Hub:
    def __init__(self, location: Location, file_name: str) -> None:
        """`location` is a hub's folder or its tasks.json. A file's name starts with that of its round."""
        self.path = Path(location) / _CONFIG if Path(location).is_dir() else Path(location)
        try:
            config = json.loads(self.path.read_bytes())
            rounds = [one for one in config["rounds"] if file_name.startswith(_round_ids(one))]
            asked = [task for one in rounds or config["rounds"] for task in one["model_tasks"]]
            self.schema = _schema(config, dict.fromkeys(name for task in asked for name in task["task_ids"]))
            self._tasks = [_task(task) for task in asked if "quantile" in task["output_type"]]
            self._issue_columns = {*_ISSUE_COLUMNS, *(one["round_id"] for one in config["rounds"])}
        except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
            raise InputError(f"{self.path} is not a hub's tasks.json ({error!r}).") from None
        if not rounds and re.match(DATE, file_name):
            raise InputError(f"the hub has no round that {file_name} is named for.", place=str(self.path))

    def place(self, known: Key, issued: datetime | None, time: datetime | None) -> tuple[Key, Task]:
        """Find a round's task from the columns that its log knows, and fill in the other columns."""
        known = dict.fromkeys(self._issue_columns, text_of(issued)) | known
        known = (dict.fromkeys(_TIME_COLUMNS, text_of(time)) if time else {}) | known
        fitting, causes = [], []
        for task in self._tasks:
            implied = {name: next(iter(values)) for name, values in task.allowed.items() if len(values) == 1}
            if issued and time and task.step:
                implied["horizon"] = _text((time.date() - issued.date()) / task.step)
            key = implied | known
            wrong = [
                f"it takes no {name} {key[name]!r}" if name in key else f"the log does not say its {name}"
                for name, values in task.allowed.items()
                if key.get(name, "") not in values
            ]
            fitting += [] if wrong else [({name: key[name] for name in task.allowed}, task)]
            causes.append(wrong)
        if len(fitting) != 1:
            nearest = min(causes, key=len, default=["it takes no quantiles"])
            raise InputError(
                f"the forecast issued on {text_of(issued)} for {text_of(time)} does not fit the hub: "
                f"{', and '.join(nearest) or 'the log does not say which of its targets it is for'}.",
                place=str(self.path),
            )
        return fitting[0]

    def require_complete(self, written: Mapping[Task, list[Key]]) -> None:
        """As a hub checks it: every required value must be there beside each choice in the other columns."""
        for task in self._tasks:
            keys = written.get(task, [])
            if len({tuple(key.values()) for key in keys}) < len(keys):
                raise InputError(
                    "the hub's columns do not tell all these rounds apart. Choose among them with ",
                    *(Option("stream"), "."),
                )
            # A file has one date of issue, and the target's date follows from that and a horizon.
            implied = self._issue_columns.union(_TIME_COLUMNS if "horizon" in task.allowed else ())
            columns = [name for name in task.allowed if name not in implied and task.allowed[name] != {None}]
            given = {tuple(key[name] for name in columns) for key in keys}
            required = tuple(frozenset(task.required[name]) for name in columns)
            grids = {tuple(some | {one} for some, one in zip(required, row, strict=True)) for row in given}
            for grid in grids | ({required} if task.is_required else set()):
                if lacking := set(product(*grid)) - given:
                    row = dict(zip(columns, min(lacking), strict=True))
                    raise InputError(f"the hub requires a forecast with {listed(row)}, and no round is that.")


def text_of(moment: datetime | None) -> str | None:
    """Midnight is written as a date."""
    return re.sub(r"T00:00:00[+-].*", "", moment.isoformat()) if moment else None


def _text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _values(entry: Mapping[str, Any], kinds: Iterable[str] = ("required", "optional")) -> list[Any]:
    return [value for kind in kinds for value in entry.get(kind) or () if value not in (None, "NA")]


def _round_ids(hub_round: Mapping[str, Any]) -> tuple[str, ...]:
    name, tasks = hub_round["round_id"], hub_round["model_tasks"]
    if not hub_round["round_id_from_variable"]:
        return (f"{name}-",)
    return tuple(f"{value}-" for task in tasks for value in _values(task["task_ids"][name]))


def _task(task: Mapping[str, Any]) -> Task:
    quantile, columns = task["output_type"]["quantile"], task["task_ids"].items()
    levels, value = quantile["output_type_id"], quantile["value"]
    return Task(
        levels=[float(level) for level in _values(levels)],
        required_levels=[float(level) for level in _values(levels, ["required"])],
        is_required=quantile.get("is_required", bool(levels.get("required"))),
        is_whole=value["type"] == "integer",
        least=float(value.get("minimum", -inf)),
        most=float(value.get("maximum", inf)),
        allowed={name: {*map(_text, _values(entry))} or {None} for name, entry in columns},
        required={name: {*map(_text, _values(entry, ["required"]))} for name, entry in columns},
        step=_STEPS.get((task.get("target_metadata") or [{}])[0].get("time_unit")),
    )


def _schema(config: Mapping[str, Any], columns: Iterable[str]) -> pa.Schema:
    """A hub gives each column the simplest type that holds its values in all rounds and kinds of output."""
    tasks = [task for one in config["rounds"] for task in one["model_tasks"]]
    outputs = [output for task in tasks for output in task["output_type"].values()]
    ids = [value for output in outputs for value in _values(output.get("output_type_id") or {})]
    has_named_samples = any(
        one.get("output_type_id_params", {}).get("type") == "character" for one in outputs
    )
    is_text = has_named_samples or any(isinstance(value, str) for value in ids)
    id_type = _TYPES.get(config.get("output_type_id_datatype", ""), pa.string() if is_text else pa.float64())
    types = {
        name: _type_of([value for task in tasks for value in _values(task["task_ids"].get(name, {}))])
        for name in columns
    }
    is_whole = all(output["value"]["type"] == "integer" for output in outputs)
    value_type = pa.int32() if is_whole else pa.float64()
    return pa.schema(types | {"output_type": pa.string(), "output_type_id": id_type, "value": value_type})


def _type_of(values: list[Any]) -> pa.DataType:
    kinds = {type(value) for value in values}
    if kinds and kinds <= {int, float}:
        return pa.int32() if kinds == {int} else pa.float64()
    return pa.date32() if kinds and all(re.fullmatch(DATE, str(value)) for value in values) else pa.string()
